// Every copy is a nest of loops. Normalising gives equal copies equal nests, with as few and as
// long loops as there can be.
#pragma once

#include <cstdint>
#include <cstdlib>

#include "restride/layout.h"
#include "restride/small_vector.h"

namespace restride {

inline int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// A key that sorts strides from the shortest to the longest, and those of broadcasts last.
inline uint64_t stride_key(int64_t stride) { return static_cast<uint64_t>(std::abs(stride) - 1); }

/// Strides are in bytes.
struct Loop {
  bool operator==(const Loop&) const = default;

  int64_t extent;
  int64_t src_stride;
  int64_t dst_stride;
};

/// Outermost first.
using LoopNest = SmallVector<Loop, 4>;

struct NormalisedCopy {
  /// Ordered by falling destination stride, none of them negative, with no extent of 1. One element
  /// has no loops, and an empty tensor has the single loop {0, 0, 0}.
  LoopNest loops;
  /// The bytes from element (0, 0, ...) to the element where the loops start.
  int64_t src_offset = 0;
  int64_t dst_offset = 0;
};

/// Expects checked layouts of one shape: the source is already permuted or broadcast.
NormalisedCopy normalise(const Layout& src, const Layout& dst);

/// Joins neighbouring loops that act as one, which gives kernels longer runs.
LoopNest fuse_loops(const LoopNest& nest);

}  // namespace restride
