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

class LineCombiner {
 public:
  struct alignas(line_bytes) Line {
    std::byte bytes[line_bytes];
  };
  struct Tag {
    uintptr_t address;
    uint64_t present;  ///< A bit for each byte that has arrived; 0 in a free slot.
  };
  struct Slot {
    Tag& tag;
    Line& line;
  };

  static constexpr size_t slot_count = 2048;

  /// The slot of the line at `address`. The caller adds bytes and their bits; if that completes the
  /// line, it streams it and clears the bits.
  [[gnu::always_inline]] Slot slot_for(uintptr_t address) {
    // Fibonacci hashing spreads evenly spaced addresses evenly, whatever their spacing.
    const size_t index = (address * 0x9E3779B97F4A7C15) >> (64 - std::countr_zero(slot_count));
    Tag& tag = tags_[index];
    if (tag.present != 0 && tag.address != address) [[unlikely]] {
      evict(index);
    }
    tag.address = address;
    used_ = true;
    return {tag, lines_[index]};
  }

  /// Writes all that still waits.
  void flush() {
    if (used_) flush_all();
  }

 private:
  // Enough evicted lines to cover the time that one takes to come from memory.
  static constexpr size_t queue_length = 16;

  void evict(size_t index);
  void write_queued(size_t place);
  void flush_all();

  Line lines_[slot_count];
  Line queued_lines_[queue_length];
  Tag tags_[slot_count] = {};
  Tag queued_tags_[queue_length] = {};
  size_t evictions_ = 0;
  bool used_ = false;
};

}  // namespace restride::cpu
