// A quick hash of a few words, for tables that compare their keys anyway.
#pragma once

#include <bit>
#include <cstdint>

namespace restride {

class Hash {
 public:
  void add(uint64_t word) {
    state_ = (std::rotl(state_, 23) ^ word) * 0x9E3779B97F4A7C15;  // 2^64 over the golden ratio.
  }
  /// The bits that depend on the most of those added.
  uint32_t value() const { return state_ >> 32; }

 private:
  uint64_t state_ = 0;
};

}  // namespace restride
