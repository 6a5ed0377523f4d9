// How the CPU cuts one recipe into pieces that the memory system likes.
//
// Memory is fast only in runs of several cache lines, so the unit of work is a *panel*: a box of
// the loops that has long runs in the source and the destination. While one panel moves, the next
// are prefetched into L2.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/caches.h"
#include "cpu/kernels/kernels.h"
#include "plan/batch.h"

namespace restride::cpu {

/// What a loop is to the gather; see GatherShape.
enum class Role : uint8_t { plane, unit, row, column };

struct TiledLoop : Loop {
  int64_t panel = 1;  ///< Its extent in a whole panel,
  int64_t tile = 1;   ///< and in a whole tile.
  int64_t staged_stride = 0;
  Role role = Role::plane;
};

enum class GatherKind : uint8_t { strided, transposing, periodic };

enum class Method : uint8_t {
  /// The source's rows are long, so Output reads them where they are.
  rows,
  /// The panel goes through L1 in strips along one loop. A gather puts each such *tile* in the
  /// destination's order in a staging buffer, and Output takes its runs from there to memory.
  strips,
  /// A transpose with long columns needs no staging; see band_mover.h.
  bands,
};

/// What tilings are made for.
struct Target {
  const Kernels* kernels;
  CachePolicy policy;
  /// Allows tilings that take short runs of the source straight to the destination. They are slow
  /// or unable where values go through stages; see Job::suits_direct.
  bool direct;
};

/// For Method::bands. A panel has all rows of its columns, and moves in `parts`, first to last.
struct Banding {
  // These bound a thread's tables.
  static constexpr int64_t most_columns = 2048;
  static constexpr int64_t most_part_rows = 4096;
  static constexpr int64_t most_part_bands = 256;

  int64_t parts = 1;
  int64_t part_rows = 0;
  int64_t rows = 0;
  int64_t band_rows = 0;
  int64_t unit = 0;  ///< The bytes of a row in one column of the destination.
  /// If the innermost loop is contiguous on both sides, the number of units in it, and otherwise 0.
  int64_t pieces = 0;
  int64_t column_step = 0;  ///< The bytes between columns in the source.
  int64_t width = 0;        ///< As in Bands.
  /// Column c is followed in the destination by column c + successor, along loops[row_loops]. 0 if
  /// there is a gap.
  int64_t successor = 0;
  size_t row_loops = 0;   ///< The first so many loops make the rows.
  size_t plane_loop = 0;  ///< The panel repeats along this loop, unless it is 0.
  bool aligned = false;   ///< Columns are whole lines long, and whole lines apart.
};

using LoopOrder = SmallVector<uint8_t, 8>;

struct Tiling {
  /// Expects a recipe that is not empty.
  Tiling(const Recipe& recipe, const Target& target);

  /// Opaque records have become bytes.
  Element src;
  Element dst;
  SmallVector<TiledLoop, 4> loops;  ///< Innermost in the destination first.
  LoopOrder by_src;                 ///< Innermost in the source first.
  LoopOrder walk;                   ///< The loops that step from panel to panel, fastest first.
  Method method = Method::strips;
  bool is_direct = false;       ///< It needs Target::direct.
  bool is_small = false;        ///< See small_items.h.
  bool reads_in_order = false;  ///< Its rows are so long that each is prefetched on its own.
  bool may_stream = false;
  GatherKind gather = GatherKind::strided;
  size_t strip_loop = 0;       ///< The only loop whose tile may be less than its panel.
  size_t run_loops = 1;        ///< The first so many loops make one evenly spaced destination run.
  int64_t run_length = 1;      ///< Its elements, in a whole tile.
  int64_t panel_count = 1;     ///< Each part of a banded panel counts as one.
  int64_t panel_elements = 0;  ///< In a whole one.
  /// How far ahead of an even pace through the panel, in the order of addresses, its reads may be.
  int64_t read_depth = 0;
  int64_t dst_reach = 0;  ///< The bytes from the destination's first to past its last.
  int64_t staged_bytes = 0;
  int64_t table_entries = 0;  ///< The most offsets that a TileTables needs.
  Banding banding;
};

/// The extent of loop k in a panel. Bit k of `short_loops` is set in the last panel along a loop
/// that panels do not divide.
inline int64_t panel_extent(const Tiling& tiling, size_t k, uint64_t short_loops) {
  const TiledLoop& loop = tiling.loops[k];
  return (short_loops >> k & 1) != 0 ? loop.extent % loop.panel : loop.panel;
}

inline int64_t panel_columns(const Tiling& tiling, uint64_t short_loops) {
  int64_t columns = 1;
  for (size_t k = tiling.banding.row_loops; k < tiling.loops.size(); ++k) {
    if (tiling.loops[k].role == Role::column) columns *= panel_extent(tiling, k, short_loops);
  }
  return columns;
}

}  // namespace restride::cpu
