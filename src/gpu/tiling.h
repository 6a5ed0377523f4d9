// Cuts a part into tiles, and gives each thread its slots in one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "gpu/parts.h"

namespace restride::gpu {

/// The part's first tile. Those at its far edges may be smaller. Offsets in it fit in 31 bits.
Box tile_of(const Part& part, const Setting& setting);

/// A thread's slots lie along one loop, `step` points apart. So the threads cover that many points
/// of this loop, and the whole of the others.
struct Spread {
  size_t loop;
  int64_t step;
};

/// For patches: fills as many of the slots as it can, and keeps the runs in memory long.
Spread spread_patches(const Part& part, const Box& tile);
/// For one side of a staged tile, if a group can cover it in that side's order.
std::optional<Spread> spread_staged(const Box& tile, const LoopOrder& order, int size,
                                    const Sizes& sizes);

}  // namespace restride::gpu
