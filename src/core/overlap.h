// Finds overlap among many regions without testing every pair.
//
// Regions whose address ranges are apart cannot overlap, nor can those whose addresses are apart
// modulo some number. The blocks of one matrix are apart either in range (its rows) or modulo the
// row's stride (its columns), so splitting the set by both in turn takes about n log n. What no
// split separates is tested in pairs, or painted on a canvas where the pairs are many.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "core/region.h"

namespace restride {

/// A search starts with max_overlap_steps for its pair tests, earns this many at each region, and
/// never holds more than it started with. So its work is linear, and it gives up as soon on a large
/// batch as on a small one.
inline constexpr int64_t overlap_steps_per_region = 1024;

struct Collision {
  size_t first;
  size_t second;
  Overlap overlap;  ///< `yes`, or `undecided` where the budget ran out.
};

/// Some two of the regions that share a byte.
std::optional<Collision> find_collision(std::span<const Region> regions);

/// For each of regions[written_count...], whether it may share a byte with one of the first
/// `written_count`. Undecided counts as true.
std::vector<bool> find_overwritten(std::span<const Region> regions, size_t written_count);

}  // namespace restride
