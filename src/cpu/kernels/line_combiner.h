// Joins the ends of runs into whole cache lines, so that all of a destination can be streamed.
//
// A streaming store of part of a line is very slow, and an ordinary one first reads the line from
// memory. But runs start and end anywhere: buffers are seldom aligned to a line, and strides are
// often odd. The rest of such a line nearly always arrives soon, with a neighbouring tile. So parts
// wait here, in a cache of lines, until their line is whole. The few that never find their
// neighbour are written with ordinary stores, once their line has been prefetched.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "cpu/kernels/prefetch.h"

namespace restride::cpu {

struct alignas(line_bytes) Line {
  std::byte bytes[line_bytes];
};

class LineCombiner {
 public:
  /// Names the tensor that is being written. Its first and last lines would wait in vain, so their
  /// parts are stored at once.
  void set_bounds(const std::byte* start, int64_t bytes) {
    first_line_ = reinterpret_cast<uintptr_t>(start) & -line_bytes;
    last_line_ = reinterpret_cast<uintptr_t>(start + bytes - 1) & -line_bytes;
  }
  bool is_at_bound(uintptr_t address) const {
    return address == first_line_ || address == last_line_;
  }

  /// Returns where the line at `address` waits, for the caller to store its bytes [first, last). A
  /// line's worth on both sides may be overwritten. The caller has streamed `whole` before.
  [[gnu::always_inline]] std::byte* add(uintptr_t address, int64_t first, int64_t last) {
    // Fibonacci hashing spreads evenly spaced addresses evenly, whatever their spacing.
    const size_t index = (address * 0x9E3779B97F4A7C15) >> (64 - std::countr_zero(slot_count));
    Tag& tag = tags_[index];
    if (tag.present != 0 && tag.address != address) [[unlikely]] {
      evict(index);
    }
    const uint64_t present = tag.present | (~uint64_t{0} >> (line_bytes - (last - first))) << first;
    const bool completes = present == ~uint64_t{0};
    tag = {address, completes ? 0 : present};
    used_ = true;
    whole = completes ? line_of(index).bytes : nullptr;
    whole_dst = reinterpret_cast<std::byte*>(address);
    return line_of(index).bytes;
  }

  /// Writes all that still waits, but for `whole`.
  void flush() {
    whole = nullptr;
    if (used_) flush_all();
  }

  /// The line that the last part completed, if it did. It is streamed only when the next part
  /// arrives: by then its stores have left the core's queue, and loading it does not wait for them.
  const std::byte* whole = nullptr;
  std::byte* whole_dst = nullptr;

 private:
  struct Tag {
    uintptr_t address;
    uint64_t present;  // A bit for each byte that has arrived; 0 in a free slot.
  };

  static constexpr size_t slot_count = 2048;
  // Enough evicted lines to cover the time that one takes to come from memory.
  static constexpr size_t queue_length = 16;

  Line& line_of(size_t index) { return lines_[2 * index + 1]; }
  void evict(size_t index);
  void write_queued(size_t place);
  void flush_all();

  Line lines_[2 * slot_count + 1];
  Line queued_lines_[queue_length];
  Tag tags_[slot_count] = {};
  Tag queued_tags_[queue_length] = {};
  uintptr_t first_line_ = 0;
  uintptr_t last_line_ = 0;
  size_t evictions_ = 0;
  bool used_ = false;
};

}  // namespace restride::cpu
