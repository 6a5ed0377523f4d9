// Tables of offsets, for kernels to look up in place of nested loops.
#pragma once

#include <cstdint>

namespace restride::cpu {

/// The offsets of all points of some loops, the first loop fastest.
class Offsets {
 public:
  explicit Offsets(int64_t* storage) : values_(storage) { values_[0] = 0; }

  void add_loop(int64_t extent, int64_t stride) {
    if (extent == 1) return;
    const int64_t inner = count_;
    if (inner == 1) {
      for (int64_t i = 1; i < extent; ++i) values_[i] = i * stride;
    } else {
      for (int64_t i = inner; i < inner * extent; ++i) values_[i] = values_[i - inner] + stride;
    }
    step_ = inner == 1 ? stride : 0;
    count_ = inner * extent;
  }

  int64_t* begin() const { return values_; }
  int64_t* end() const { return values_ + count_; }
  int64_t count() const { return count_; }
  /// The spacing of the offsets of a single loop, and otherwise 0.
  int64_t step() const { return step_; }

 private:
  int64_t* values_;
  int64_t count_ = 1;
  int64_t step_ = 0;
};

}  // namespace restride::cpu
