// How the CPU cuts one recipe into pieces that the memory system likes.
//
// Memory is fast only in runs of several cache lines, so the unit of work is a *panel*: a box of
// the loops that has long runs in both the source and the destination. While one panel moves, the
// next is prefetched. A panel moves as one or more *tiles*: a gather puts a tile in destination
// order in a staging buffer, and Output takes its runs from there to memory.
#pragma once

#include <cstddef>
#include <cstdint>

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

enum class Method : uint8_t {
  /// The source's rows are long, so Output reads them where they are.
  rows,
  /// The panel waits in L2, and goes through L1 in strips along one loop.
  strips,
  /// The source's runs are many and far apart, and would evict each other from the cache. So each
  /// is read only once, a slice of rows at a time, into a tile as large as the panel. Between the
  /// slices, the tile before is written.
  slices,
};

using LoopOrder = SmallVector<uint8_t, 8>;

struct Tiling {
  /// Expects a recipe that is not empty.
  explicit Tiling(const Recipe& recipe);

  /// Opaque records have become bytes.
  Element src;
  Element dst;
  SmallVector<TiledLoop, 4> loops;  ///< Innermost in the destination first.
  LoopOrder by_src;                 ///< Innermost in the source first.
  LoopOrder walk;                   ///< The loops that step from panel to panel, fastest first.
  Method method = Method::strips;
  bool transposes = false;  ///< Which kind of gather.
  size_t strip_loop = 0;    ///< The only loop whose tile may be less than its panel.
  size_t run_loops = 1;     ///< The first so many loops make one evenly spaced destination run.
  int64_t run_length = 1;   ///< Its elements, in a whole tile.
  int64_t panel_count = 1;
  int64_t staged_bytes = 0;
  int64_t table_entries = 0;  ///< The most offsets that a TileTables needs.
};

/// The extent of loop k in a panel. Bit k of `short_loops` is set in the last panel along a loop
/// that panels do not divide.
inline int64_t panel_extent(const Tiling& tiling, size_t k, uint64_t short_loops) {
  const TiledLoop& loop = tiling.loops[k];
  return (short_loops >> k & 1) != 0 ? loop.extent % loop.panel : loop.panel;
}

}  // namespace restride::cpu
