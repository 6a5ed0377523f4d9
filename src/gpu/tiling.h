// Chooses a recipe's strategy, and the box of its loops that one team of threads moves.
#pragma once

#include <cstdint>

#include "gpu/kernel/tables.h"
#include "plan/batch.h"
#include "restride/options.h"

namespace restride::gpu {

struct TiledLoop : Loop {
  /// True if the last tile along this loop is shorter than the others.
  bool is_ragged() const { return extent % tile != 0; }
  int64_t tile_count() const { return (extent - 1) / tile + 1; }

  int64_t tile;  ///< The steps in one tile.
};

/// Indices of loops, from the one with the shortest stride.
using LoopOrder = SmallVector<uint8_t, 8>;

struct Tiling {
  LoopOrder src_order() const;
  LoopOrder dst_order() const;
  /// The elements in a whole tile.
  int64_t volume() const;
  int64_t tile_count() const;

  /// In the order of the recipe's. At most two are ragged.
  SmallVector<TiledLoop, 4> loops;
  int src_size;
  int dst_size;
  Strategy strategy;   ///< Never automatic.
  const char* reason;  ///< Why that one.
  int team = THREADS;
  /// For a threadtile that transposes: loops[0] is SLOTS neighbours in the source.
  bool crossed = false;
};

/// The elements in one wide access, which is the same for all of a batch's items.
int lanes_for(const Batch& batch);

/// Expects a recipe that is not empty.
Tiling choose_tiling(const Recipe& recipe, Strategy wanted, int lanes);

}  // namespace restride::gpu
