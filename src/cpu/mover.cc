#include "cpu/mover.h"

#include <algorithm>

#include "core/scaling.h"

namespace restride::cpu {
namespace {

// A shorter run is mostly ends of lines, and gains nothing from streaming.
constexpr int64_t least_streamed_run_bytes = 256;
// About what memory delivers during its own latency, twice over.
constexpr int64_t slice_bytes = 4 << 10;

ElementRuns runs_of(const TileTables& tables, const std::byte* src, std::byte* dst, int64_t from,
                    int64_t to) {
  return {.src = src,
          .dst = dst,
          .length = tables.run_length,
          .dst_step = tables.kind.tiling->loops[0].dst_stride,
          .count = to - from,
          .src_offsets = tables.run_src + from,
          .dst_offsets = tables.run_dst + from,
          .staged = tables.kind.staged};
}

// Whole blocks of rows: the tallest has 32 bytes of each column.
int64_t rows_per_slice(const GatherShape& shape) {
  const int64_t block = std::max<int64_t>(4, 32 / shape.unit);
  const int64_t blocks = std::max<int64_t>(1, slice_bytes / (block * shape.columns * shape.unit));
  return std::min(shape.rows, blocks * block);
}

}  // namespace

Mover::Mover(const Schedule& schedule, Buffers buffers, const RunOptions& options,
             CachePolicy policy, Workspace& workspace)
    : schedule_(schedule),
      buffers_(buffers),
      options_(options),
      policy_(policy),
      workspace_(workspace),
      kernels_(kernels()),
      output_(workspace.outputs) {}

void Mover::move(Position from, Position to) {
  PanelWalk walk(schedule_, buffers_, from, to);
  size_t item = SIZE_MAX;
  for (Panel panel = walk.next(); panel.tiling != nullptr;) {
    const Panel next = walk.next();
    if (panel.item != item) start_item(item = panel.item, *panel.tiling);
    if (panel.tiling->method == Method::slices) {
      move_slices(panel, next);
    } else {
      move_strips(panel, next);
    }
    panel = next;
  }
}

void Mover::finish() {
  Prefetcher idle;
  drain(idle);
  if (!policy_.stream) return;
  workspace_.scratch.combiner.flush();
  kernels_.fence();
}

bool Mover::streams(const Panel& panel) const {
  if (!policy_.stream || options_.beta[panel.item] != 0.0) return false;
  const Tiling& tiling = *panel.tiling;
  if (tiling.loops[0].dst_stride != tiling.dst.size) return false;
  if (tiling.run_length * tiling.dst.size < least_streamed_run_bytes) return false;
  if (options_.alpha[panel.item] == 1.0) return true;
  // A writer that scales needs the numbers to line up with its vectors.
  auto offsets = reinterpret_cast<uintptr_t>(panel.dst);
  for (const TiledLoop& loop : tiling.loops) offsets |= loop.dst_stride;
  return (offsets & (size_of(part_of(tiling.dst.dtype)) - 1)) == 0;
}

void Mover::start_item(size_t item, const Tiling& tiling) {
  if (output_ == waiting_.output) output_ = &workspace_.outputs[output_ == workspace_.outputs];
  Element src = tiling.src;
  src.conjugated ^= options_.conj && is_complex(src.dtype);
  output_->prepare(kernels_, {src, tiling.dst, options_.alpha[item], options_.beta[item]});
}

Prefetcher Mover::prefetch_panel(const Panel& panel) {
  if (!policy_.prefetch || panel.tiling == nullptr || panel.tiling->method == Method::slices) {
    return {};
  }
  PrefetchList& list = workspace_.prefetch;
  list.clear();
  list.add_src(panel);
  if (!streams(panel)) list.add_dst(panel);
  return list.prefetcher();
}

void Mover::move_strips(const Panel& panel, const Panel& next) {
  const Tiling& tiling = *panel.tiling;
  Prefetcher prefetcher = prefetch_panel(next);
  drain(prefetcher);

  const bool stream = streams(panel);
  const bool gathers = tiling.method != Method::rows;
  const bool staged = gathers && (stream || !output_->is_plain());
  const TiledLoop& loop = tiling.loops[tiling.strip_loop];
  const int64_t extent = panel_extent(tiling, tiling.strip_loop, panel.short_loops);
  for (int64_t start = 0; start < extent; start += loop.tile) {
    const TileKind kind{&tiling, panel.short_loops, std::min(loop.tile, extent - start), staged};
    const TileTables& tables = workspace_.tables.get(kind, kernels_);
    const std::byte* src = panel.src + start * loop.src_stride;
    std::byte* const dst = panel.dst + start * loop.dst_stride;
    if (gathers) {
      std::byte* const gathered = staged ? workspace_.staging(0) : dst;
      tables.gather(tables.shape, src, gathered, prefetcher);
      if (!staged) continue;
      src = gathered;
    }
    output_->write(runs_of(tables, src, dst, 0, tables.run_count), stream, prefetcher,
                   workspace_.scratch);
  }
  prefetcher.finish();
}

void Mover::move_slices(const Panel& panel, const Panel& next) {
  const Tiling& tiling = *panel.tiling;
  const int64_t strip_extent = panel_extent(tiling, tiling.strip_loop, panel.short_loops);
  const TileTables& tables =
      workspace_.tables.get({&tiling, panel.short_loops, strip_extent, true}, kernels_);
  const GatherShape& whole = tables.shape;
  std::byte* const staging = workspace_.staging(waiting_.staging == workspace_.staging(0));

  GatherShape slice = whole;
  slice.rows = rows_per_slice(whole);
  slice.planes = 1;
  const Gather gather = kernels_.transposing_gather(slice);
  const int64_t slices_per_plane = (whole.rows + slice.rows - 1) / slice.rows;
  const int64_t slices = slices_per_plane * whole.planes;
  const int64_t runs = waiting_.tables == nullptr ? 0 : waiting_.tables->run_count;
  const int64_t runs_per_slice = (runs + slices - 1) / slices;

  // The last slice of a plane overlaps the one before it.
  int64_t plane = 0;
  int64_t row = 0;
  PrefetchList& list = workspace_.prefetch;
  while (plane < whole.planes) {
    slice.plane_src = whole.plane_src + plane;
    slice.plane_dst = whole.plane_dst + plane;
    slice.row_src = whole.row_src + row;
    std::byte* const slice_dst = staging + row * whole.unit;
    const bool ends_plane = row + slice.rows == whole.rows;
    plane += ends_plane ? 1 : 0;
    row = ends_plane ? 0 : std::min(row + slice.rows, whole.rows - slice.rows);
    const int64_t write_up_to = std::min(runs, waiting_.written + runs_per_slice);

    list.clear();
    if (policy_.prefetch && (plane < whole.planes || next.tiling == &tiling)) {
      const std::byte* const src =
          plane < whole.planes ? panel.src + whole.plane_src[plane] : next.src;
      for (int64_t r = row; r < row + slice.rows; ++r) {
        list.add(src + whole.row_src[r], whole.columns * whole.unit);
      }
      list_waiting_dst(write_up_to, std::min(runs, write_up_to + runs_per_slice));
    }
    Prefetcher prefetcher = list.prefetcher();
    gather(slice, panel.src, slice_dst, prefetcher);
    write_waiting(write_up_to, prefetcher);
    prefetcher.finish();
  }
  waiting_ = {&tables, staging, panel.dst, output_, streams(panel), 0};
}

void Mover::list_waiting_dst(int64_t from, int64_t to) {
  if (waiting_.stream) return;
  for (int64_t run = from; run < to; ++run) {
    const TileTables& tables = *waiting_.tables;
    workspace_.prefetch.add(waiting_.dst + tables.run_dst[run],
                            tables.run_length * tables.kind.tiling->dst.size);
  }
}

void Mover::write_waiting(int64_t up_to, Prefetcher& prefetcher) {
  if (up_to == waiting_.written) return;
  waiting_.output->write(
      runs_of(*waiting_.tables, waiting_.staging, waiting_.dst, waiting_.written, up_to),
      waiting_.stream, prefetcher, workspace_.scratch);
  waiting_.written = up_to;
}

void Mover::drain(Prefetcher& prefetcher) {
  if (waiting_.tables == nullptr) return;
  write_waiting(waiting_.tables->run_count, prefetcher);
  waiting_ = {};
}

}  // namespace restride::cpu
