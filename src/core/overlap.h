// Finds overlap among many regions without testing every pair.
//
// Regions whose address ranges are apart cannot overlap, nor can those whose addresses are apart
// modulo some number. The blocks of one matrix are apart either in range (its rows) or modulo the
// row's stride (its columns), so splitting the set by both in turn takes about n log n. Only what
// no split separates is tested in pairs.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "core/region.h"

namespace restride {

/// All pair tests of one search take at most max_overlap_steps, plus this many for each region.
inline constexpr int64_t overlap_steps_per_region = 4096;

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
