// The bytes that a strided tensor covers, and the exact test of whether two such sets share one.
//
// The test solves a bounded linear Diophantine equation, which is hard in general. Views of real
// arrays take a handful of steps; a budget stops the contrived ones.
#pragma once

#include <cstdint>

#include "restride/layout.h"
#include "restride/small_vector.h"

namespace restride {

struct Step {
  int64_t extent;
  int64_t stride;  ///< In bytes, not negative.
};

/// The bytes begin + i * steps[0].stride + j * steps[1].stride + ... + [0, width).
struct Region {
  /// One past the last byte.
  uint64_t end() const;

  uint64_t begin = 0;
  int64_t width = 0;
  SmallVector<Step, 4> steps;
};

/// The bytes of a checked view. If it has none, a region of width 0.
Region region_of(const View& view);

/// Modulo `modulus`, the region's addresses lie within so many bytes from its `begin`.
uint64_t width_modulo(const Region& region, uint64_t modulus);

enum class Overlap : uint8_t { no, yes, undecided };

/// The most steps that one exact test takes before it answers `undecided`.
inline constexpr int64_t max_overlap_steps = int64_t{1} << 20;

/// Whether a byte lies in both. Subtracts the steps taken from `budget`, and stops at 0.
Overlap overlap(const Region& a, const Region& b, int64_t& budget);

/// Whether two elements of the region share a byte.
Overlap self_overlap(const Region& region);

}  // namespace restride
