// Tables of offsets, for kernels to look up in place of nested loops.
#pragma once

#include <cassert>
#include <cstdint>
#include <span>

#include "plan/loops.h"

namespace restride::cpu {

/// The offsets of all points of some loops, the first loop fastest.
class Offsets {
 public:
  explicit Offsets(std::span<int64_t> storage, int64_t origin = 0) : values_(storage) {
    values_[0] = origin;
  }

  void add_loop(int64_t extent, int64_t stride) {
    const int64_t inner = count_;
    count_ *= extent;
    assert(count_ <= std::ssize(values_));
    if (inner == 1) {
      for (int64_t i = 1; i < extent; ++i) values_[i] = values_[0] + i * stride;
    } else {
      for (int64_t i = inner; i < count_; ++i) values_[i] = values_[i - inner] + stride;
    }
  }

  /// For where the parts of a loop start. The last overlaps the one before it.
  void add_parts(int64_t extent, int64_t part, int64_t stride) {
    const int64_t inner = count_;
    add_loop((extent + part - 1) / part, part * stride);
    const int64_t overlap = count_ / inner * part - extent;
    for (int64_t i = count_ - inner; i < count_; ++i) values_[i] -= overlap * stride;
  }

  const int64_t* data() const { return values_.data(); }

 private:
  std::span<int64_t> values_;
  int64_t count_ = 1;
};

/// The offset of one point.
inline int64_t offset_of(std::span<const Loop> loops, int64_t Loop::*side, int64_t point) {
  int64_t offset = 0;
  for (const Loop& loop : loops) {
    if (point < loop.extent) return offset + point * (loop.*side);
    offset += point % loop.extent * (loop.*side);
    point /= loop.extent;
  }
  return offset;
}

/// The offsets from point `first` on, of loops that may have very many.
inline void list_offsets(std::span<const Loop> loops, int64_t Loop::*side, int64_t first,
                         std::span<int64_t> offsets) {
  const int64_t extent = loops[0].extent;
  const int64_t stride = loops[0].*side;
  // The second loop steps without a division.
  const Loop second = loops.size() > 1 ? loops[1] : Loop{1, 0, 0};
  int64_t outer = first / extent;
  int64_t base = 0;
  for (int64_t start = first % extent, left = 0; !offsets.empty(); start = 0, ++outer, --left) {
    if (left == 0) {
      base = offset_of(loops.subspan(1), side, outer);
      left = second.extent - outer % second.extent;
    } else {
      base += second.*side;
    }
    const int64_t length = std::min(std::ssize(offsets), extent - start);
    for (int64_t i = 0; i < length; ++i) offsets[i] = base + (start + i) * stride;
    offsets = offsets.subspan(length);
  }
}

}  // namespace restride::cpu
