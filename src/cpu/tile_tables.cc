#include "cpu/tile_tables.h"

#include "cpu/offsets.h"

namespace restride::cpu {
namespace {

class TableBuilder {
 public:
  TableBuilder(const TileKind& kind, int64_t* storage)
      : kind_(kind), tiling_(*kind.tiling), free_(storage) {}

  void build_gather(TileTables& tables, const Kernels& kernels) {
    int64_t TiledLoop::*const out = kind_.staged ? &TiledLoop::staged_stride : &Loop::dst_stride;
    GatherShape& shape = tables.shape;
    const TiledLoop& inner = tiling_.loops[0];
    shape.unit = tiling_.src.size * (inner.role == Role::unit ? inner.extent : 1);
    const Offsets planes = offsets_of(Role::plane, &Loop::src_stride);
    shape.planes = planes.count();
    shape.plane_src = planes.begin();
    shape.plane_dst = offsets_of(Role::plane, out).begin();
    if (tiling_.gather == GatherKind::strided) {
      size_t k = 0;
      while (tiling_.loops[k].role != Role::row) ++k;
      shape.rows = extent(k);
      shape.src_step = tiling_.loops[k].src_stride;
      shape.dst_step = tiling_.loops[k].*out;
      tables.gather = kernels.strided_gather(shape.unit);
      return;
    }
    const Offsets rows = offsets_of(Role::row, &Loop::src_stride);
    shape.rows = rows.count();
    shape.row_src = rows.begin();
    shape.src_step = rows.step();
    const Offsets columns = offsets_of(Role::column, out);
    shape.columns = columns.count();
    shape.column_dst = columns.begin();
    shape.dst_step = columns.step();
    tables.gather = tiling_.gather == GatherKind::periodic ? kernels.periodic_gather(shape)
                                                           : kernels.transposing_gather(shape);
  }

  void build_runs(TileTables& tables) {
    tables.run_length = 1;
    for (size_t k = 0; k < tiling_.run_loops; ++k) tables.run_length *= extent(k);
    const Offsets src = run_offsets(kind_.staged ? &TiledLoop::staged_stride : &Loop::src_stride);
    tables.run_count = src.count();
    tables.run_src = src.begin();
    tables.run_dst = run_offsets(&Loop::dst_stride).begin();
  }

 private:
  int64_t extent(size_t k) const {
    return k == tiling_.strip_loop ? kind_.strip_extent
                                   : panel_extent(tiling_, k, kind_.short_loops);
  }

  // Columns are numbered in the source's order, and planes go in that order too.
  Offsets offsets_of(Role role, int64_t TiledLoop::*stride) {
    Offsets offsets(free_);
    for (size_t i = 0; i < tiling_.loops.size(); ++i) {
      const size_t k = role == Role::row ? i : tiling_.by_src[i];
      if (tiling_.loops[k].role == role) offsets.add_loop(extent(k), tiling_.loops[k].*stride);
    }
    free_ = offsets.end();
    return offsets;
  }

  Offsets run_offsets(int64_t TiledLoop::*stride) {
    Offsets offsets(free_);
    for (size_t k = tiling_.run_loops; k < tiling_.loops.size(); ++k) {
      offsets.add_loop(extent(k), tiling_.loops[k].*stride);
    }
    free_ = offsets.end();
    return offsets;
  }

  const TileKind& kind_;
  const Tiling& tiling_;
  int64_t* free_;
};

}  // namespace

void build_tables(const TileKind& kind, const Kernels& kernels, int64_t* storage,
                  TileTables& tables) {
  TableBuilder builder(kind, storage);
  const bool rows = kind.tiling->method == Method::rows;
  tables.gather = nullptr;
  if (!rows) builder.build_gather(tables, kernels);
  if (rows || kind.staged) builder.build_runs(tables);
}

void TileTableCache::reset(int64_t entries) {
  kinds_ = {};
  if (entries <= entries_) return;
  storage_ = std::make_unique_for_overwrite<int64_t[]>(size * entries);
  entries_ = entries;
}

void TileTableCache::find_or_build(const TileKind& kind, const Kernels& kernels) {
  for (size_t i = 0; i < size; ++i) {
    if (kinds_[i] == kind) {
      last_ = i;
      return;
    }
  }
  last_ = victim_++ % size;
  kinds_[last_] = kind;
  build_tables(kind, kernels, storage_.get() + last_ * entries_, tables_[last_]);
}

}  // namespace restride::cpu
