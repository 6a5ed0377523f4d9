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
  explicit Offsets(std::span<int64_t> storage) : values_(storage) { values_[0] = 0; }

  void add_loop(int64_t extent, int64_t stride) {
    const int64_t inner = count_;
    count_ *= extent;
    assert(count_ <= std::ssize(values_));
    if (inner == 1) {
      for (int64_t i = 1; i < extent; ++i) values_[i] = i * stride;
    } else {
      for (int64_t i = inner; i < count_; ++i) values_[i] = values_[i - inner] + stride;
    }
  }

  const int64_t* data() const { return values_.data(); }

 private:
  std::span<int64_t> values_;
  int64_t count_ = 1;
};

/// The same for some points only, from point `first` on, of loops that may have very many.
inline void list_offsets(std::span<const Loop> loops, int64_t Loop::*side, int64_t first,
                         std::span<int64_t> offsets) {
  const int64_t extent = loops[0].extent;
  const int64_t stride = loops[0].*side;
  int64_t outer = first / extent;
  for (int64_t start = first % extent; !offsets.empty(); start = 0, ++outer) {
    int64_t base = start * stride;
    int64_t index = outer;
    for (size_t k = 1; k < loops.size(); ++k) {
      const bool is_last = k + 1 == loops.size();
      base += (is_last ? index : index % loops[k].extent) * (loops[k].*side);
      if (!is_last) index /= loops[k].extent;
    }
    const int64_t length = std::min(std::ssize(offsets), extent - start);
    for (int64_t i = 0; i < length; ++i) offsets[i] = base + i * stride;
    offsets = offsets.subspan(length);
  }
}

}  // namespace restride::cpu
