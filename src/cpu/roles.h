// Decides what each loop of a tile is to the gather, and so which kind of gather moves it.
#pragma once

#include <cstdint>

#include "cpu/tiling.h"

namespace restride::cpu {

struct GatherSize {
  int64_t rows = 1;
  int64_t columns = 1;
};

/// Expects a tiling with its tiles, and its unit if it has one. Sets the other loops' roles, and
/// Tiling::gather.
GatherSize assign_roles(Tiling& tiling);

}  // namespace restride::cpu
