// A box of a recipe's loops, as all steps of planning a launch see it.
#pragma once

#include <cstdint>

#include "plan/loops.h"

namespace restride::gpu {

/// Indices of loops.
using LoopOrder = SmallVector<uint8_t, 8>;

struct Box {
  int64_t volume() const;
  /// The bytes between the lowest point and the highest, on one side.
  int64_t span(int64_t Loop::*side) const;
  /// Both from the shortest stride. Broadcast loops come last, since they read nothing new.
  LoopOrder src_order() const;
  LoopOrder dst_order() const;
  /// True if going in the destination's order would read the source in runs shorter than a line.
  bool transposes(int64_t point_bytes) const;

  SmallVector<Loop, 8> loops;  ///< Innermost in the destination first. There is one at least.
  int64_t src_offset = 0;      ///< From where the recipe's loops start.
  int64_t dst_offset = 0;
};

}  // namespace restride::gpu
