// Makes whole cache lines out of the ends of runs, so that all of a destination can be streamed.
//
// A streaming store of part of a line is very slow, and an ordinary one first reads the line from
// memory. But runs start and end anywhere: buffers are seldom aligned to a line, and strides are
// often odd. Where one run ends inside a line and another starts there is a *joint*. Whichever side
// comes first waits here, and when the other comes the two are put next to each other:
//
//     | the last 64 bytes of one run | the first 64 of the next |
//                        '------ the line ------'
//
// Those that wait in vain get ordinary stores, when there is no more room or the work ends.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "cpu/memory/line.h"

namespace restride::cpu {

class Joints {
 public:
  /// So many can wait.
  static constexpr int64_t capacity = 1024;

  enum class Side : uint8_t { before, after };

  struct Meeting {
    alignas(line_bytes) std::byte sides[2 * line_bytes];
    std::byte* joint = nullptr;
  };
  /// A line is streamed only so many meetings later. By then the stores of its sides have left the
  /// core's queue, and loading it does not wait for them and all the streaming stores before them.
  static constexpr size_t delay = 16;

  /// The share that will wait in vain, if so many would wait at once.
  static double lost_share(double waiting) {
    return std::min(1.0, waiting * waiting / (capacity * capacity));
  }

  Joints() { forget(); }

  /// Names the tensor that is being written. Nothing will meet its two ends.
  void set_bounds(const std::byte* start, const std::byte* end) {
    start_ = start;
    end_ = end;
  }
  bool is_bound(const std::byte* joint) const { return joint == start_ || joint == end_; }

  /// The oldest, whose line the caller streams before it uses it again.
  Meeting& next_meeting() { return meetings_[meeting_count_++ % delay]; }

  /// If a side waits at this joint, it leaves, and its bytes last until the next wait(). Else null.
  const std::byte* take(const std::byte* joint) {
    Index* link = &buckets_[hash(joint)];
    while (*link != none && entries_[*link].joint != joint) link = &entries_[*link].next;
    const Index index = *link;
    if (index == none) return nullptr;
    *link = entries_[index].next;
    entries_[index] = {nullptr, std::exchange(free_, index), {}};
    return lines_[index].bytes;
  }

  /// Returns where to store the 64 bytes on one side of a joint.
  std::byte* wait(std::byte* joint, Side side) {
    if (free_ == none) [[unlikely]] {
      flush();
    }
    const Index index = std::exchange(free_, entries_[free_].next);
    entries_[index] = {joint, std::exchange(buckets_[hash(joint)], index), side};
    used_ = true;
    return lines_[index].bytes;
  }

  /// Writes all the sides that wait.
  void flush();

 private:
  using Index = uint16_t;
  static constexpr Index none = capacity;
  static constexpr size_t bucket_count = 4 * capacity;

  struct Entry {
    std::byte* joint;  // Null in a free one.
    Index next;        // In its bucket, or among the free ones, whose last used comes first.
    Side side;
  };

  // Fibonacci hashing spreads evenly spaced addresses evenly, whatever their spacing.
  static size_t hash(const std::byte* joint) {
    return reinterpret_cast<uintptr_t>(joint) * 0x9E3779B97F4A7C15 >>
           (64 - std::countr_zero(bucket_count));
  }
  void forget();

  Meeting meetings_[delay];
  Line lines_[capacity];
  Entry entries_[capacity];
  Index buckets_[bucket_count];
  Index free_ = none;
  size_t meeting_count_ = 0;
  bool used_ = false;
  const std::byte* start_ = nullptr;
  const std::byte* end_ = nullptr;
};

}  // namespace restride::cpu
