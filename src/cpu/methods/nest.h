// A recipe's loops as the methods see them, and boxes within them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "cpu/memory/footprint.h"
#include "plan/batch.h"

namespace restride::cpu {

/// Indices of loops.
using LoopOrder = SmallVector<uint8_t, 8>;
/// An extent for each loop.
using Box = SmallVector<int64_t, 8>;

using Extents = std::span<const int64_t>;

/// The bytes of an opaque record are one loop more. Lists that are made during a run have room for
/// so many, since nothing may allocate after the first write.
inline constexpr size_t most_loops = max_rank + 1;
using StepList = SmallVector<Steps, most_loops>;

struct Nest {
  /// Expects a recipe that is not empty.
  explicit Nest(const Recipe& recipe);

  Box whole() const;
  /// The length of the source's runs, and of the gap after each. With one run, that is 0.
  struct SourceRuns {
    int64_t bytes;
    int64_t gap;
  };
  SourceRuns src_runs() const;
  /// True if the innermost loop neither runs along the source nor repeats one element.
  bool is_gathered() const { return loops[0].src_stride != 0 && loops[0].src_stride != src.size; }
  /// The elements of the innermost loop if that is contiguous on both sides, and otherwise 1.
  int64_t unit_length() const;
  int64_t src_unit_bytes() const { return unit_length() * src.size; }
  int64_t dst_unit_bytes() const { return unit_length() * dst.size; }
  /// The first so many loops make one contiguous run of the destination.
  size_t dense_loops() const;
  /// If both sides are one run of equal slabs, each of which is reordered only within itself, the
  /// bytes of a slab. Else 0.
  int64_t slab_bytes() const;
  /// True if two to four planes, in runs of so many bytes or more, become the channels of pixels.
  bool merges_planes_of(int64_t bytes) const;
  /// True for up to two loops over rows of a few vectors, which one gather moves with no table.
  bool has_stepped_rows() const;
  /// True if the source is read along many short rows of words, with a step.
  bool has_spaced_rows() const;
  /// The first broadcast loop that repeats enough to be worth gathering only once, or else 0.
  size_t repeating_loop() const;

  /// Opaque records have become bytes.
  Element src;
  Element dst;
  int64_t count;
  SmallVector<Loop, 8> loops;  ///< Innermost in the destination first. There is one at least.
  LoopOrder by_src;            ///< Innermost in the source first, and broadcast ones last.
};

/// The bytes that each element of the source takes in a cache, with the gap after it.
int64_t src_pitch(std::span<const Loop> loops, int64_t size);

int64_t volume_of(Extents box);

/// Values are made an element at a time, so where they are streamed a line must not divide one.
bool has_aligned_dst_strides(std::span<const Loop> loops, int64_t size);

/// The lines that a run touches on average, since it may start anywhere.
inline double lines_of(double bytes) { return bytes / line_bytes + 0.75; }

}  // namespace restride::cpu
