// Describes a recipe's tiles in the kernel's terms: formats, walks and modes.
#pragma once

#include <vector>

#include "gpu/kernel/tables.h"
#include "gpu/tiling.h"

namespace restride::gpu {

/// Appends the digits that the geometry refers to.
Geometry make_geometry(const Recipe& recipe, const Tiling& tiling, std::vector<Digit>& digits);

/// The tiles of one item, with offsets from its start, and no item or geometry yet.
std::vector<Task> make_tasks(const Tiling& tiling, int lanes);

/// True if the offsets within a tile need more than 32 bits.
bool is_far(const Tiling& tiling);

}  // namespace restride::gpu
