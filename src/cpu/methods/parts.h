// Cutting an extent into parts.
#pragma once

#include <algorithm>
#include <cstdint>

#include "plan/loops.h"

namespace restride::cpu {

inline int64_t divide_nearest(int64_t a, int64_t b) { return (a + b / 2) / b; }

/// About `wanted`, such that the parts of `extent` come out nearly equal.
inline int64_t even_part(int64_t extent, int64_t wanted, int64_t multiple_of) {
  // Equal parts keep the pace of prefetching even, and need no tables for a short one.
  constexpr int tries = 4;
  const int64_t near = wanted / multiple_of * multiple_of;
  for (int64_t part = near; part > near - tries * multiple_of && 4 * part >= 3 * wanted;
       part -= multiple_of) {
    if (extent % part == 0) return part;
  }
  const int64_t parts = std::max<int64_t>(1, divide_nearest(extent, wanted));
  return std::min(extent, divide_up(divide_up(extent, parts), multiple_of) * multiple_of);
}

}  // namespace restride::cpu
