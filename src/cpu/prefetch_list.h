// The address ranges that a Prefetcher works through.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/kernels/prefetch.h"
#include "cpu/schedule.h"

namespace restride::cpu {

/// Ranges past its capacity are dropped: runs that many are too short to gain from it.
class PrefetchList {
 public:
  void clear() { count_ = 0; }

  void add(const void* begin, int64_t bytes) {
    const auto address = reinterpret_cast<uintptr_t>(begin);
    if (count_ < capacity) ranges_[count_++] = {address, address + bytes};
  }
  /// Each side of a panel, in the order of its addresses.
  void add_src(const Panel& panel);
  void add_dst(const Panel& panel);

  Prefetcher prefetcher() const { return {ranges_, ranges_ + count_}; }

 private:
  static constexpr size_t capacity = 512;

  template <class Order>
  void add_side(const Panel& panel, const void* start, int64_t element_size, int64_t Loop::*side,
                Order loop_at);

  size_t count_ = 0;
  AddressRange ranges_[capacity];
};

}  // namespace restride::cpu
