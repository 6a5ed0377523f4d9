// Keeps reads from memory flowing while a kernel shuffles or writes.
//
// A tile is made of many short runs, which the hardware's prefetcher does not foresee, and a burst
// of prefetches stalls the core just as the loads would. So every kernel reports its progress here,
// from its inner loop, and the lines of the next tile are asked for at the same pace.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "cpu/memory/line.h"

namespace restride::cpu {

/// The cache that a line is fetched into, with the values that __builtin_prefetch takes.
/// `passing` is for a line that will not be read, and should displace as little as possible.
enum class Into : uint8_t { passing = 0, l2 = 2, l1 = 3 };

/// The address need not be valid.
template <Into cache = Into::l1>
[[gnu::always_inline]] inline void prefetch(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, static_cast<int>(cache));
}

[[gnu::always_inline]] inline void prefetch(uintptr_t address, Into cache) {
  cache == Into::l1   ? prefetch<Into::l1>(address)
  : cache == Into::l2 ? prefetch<Into::l2>(address)
                      : prefetch<Into::passing>(address);
}

template <int64_t Lines>
[[gnu::always_inline]] inline void prefetch_lines(const void* start) {
  const auto address = reinterpret_cast<uintptr_t>(start);
  for (int64_t line = 0; line < Lines; ++line) prefetch(address + line * line_bytes);
}

/// A shorter run is likely to be in L1, or else too short for any prefetcher to get up to speed.
inline constexpr int64_t long_run_bytes = 8 << 10;
/// How far ahead a loop over a long run asks for its own lines.
inline constexpr int64_t ahead_bytes = 16 * line_bytes;

/// For loops that touch each page early. Where pages are longer, some touches are in vain.
inline constexpr int64_t least_page = 4096;
/// The writer of rows that follow each other touches the page this far ahead.
inline constexpr int64_t translated_bytes = 2 * least_page;

/// For a loop over a long run, which is about to use the `Bytes` at `address`. A run that it goes
/// through several times as fast as others needs so many times their lead.
template <int64_t Bytes, int64_t Lead = ahead_bytes>
[[gnu::always_inline]] inline void prefetch_ahead(const std::byte* address, int64_t times = 1) {
  for (int64_t k = 0; k < Bytes; k += line_bytes) {
    prefetch(reinterpret_cast<uintptr_t>(address) + times * Lead + k);
  }
}

/// How one kind of core prefetches best.
struct Fetching {
  Into lines;
  /// For the one line that has a streamed page's address translated early, if that pays.
  std::optional<Into> pages = {};
  /// Unless 0, long runs are not fetched in order. They are put end to end until they have so many
  /// bytes, and that is fetched as four parts side by side.
  int32_t pooled_bytes = 0;
};

/// Four sequences of lines that are fetched side by side, a line of each in every *step*.
struct Sequences {
  static constexpr int count = 4;

  std::array<uintptr_t, count> starts;
  Into cache;
  int16_t stride;
  int32_t bytes;  ///< The length of each. 0 ends a list.
};

/// Small enough that a kernel keeps a copy in registers, and stores it back at its end.
class Prefetcher {
 public:
  /// One with nothing to fetch.
  Prefetcher() = default;
  /// Spreads a list of so many steps over the next `bytes` of progress.
  Prefetcher(const Sequences* list, int64_t steps, int64_t bytes) : next_(list) {
    if (steps == 0) return;
    credit_ = 0;
    bytes_per_step_ = std::max<int64_t>(1, bytes / steps);
  }

  [[gnu::always_inline]] void advance(int64_t bytes) {
    for (credit_ -= bytes; credit_ < 0; credit_ += bytes_per_step_) step();
  }

  /// Touches a page that it will reach soon, if it goes on in order.
  [[gnu::always_inline]] void translate_ahead() const {
    if (!is_idle()) prefetch(next_->starts[0] + at_ + translated_bytes + least_page);
  }

  bool is_idle() const { return bytes_per_step_ == never; }

  /// Takes the steps that are left.
  void finish() {
    while (!is_idle()) step();
  }

 private:
  static constexpr int64_t never = INT64_MAX;

  [[gnu::always_inline]] void step() {
    if (next_->cache == Into::l2) {
      for (const uintptr_t start : next_->starts) prefetch<Into::l2>(start + at_);
    } else {
      for (const uintptr_t start : next_->starts) prefetch<Into::l1>(start + at_);
    }
    at_ += next_->stride;
    if (at_ >= next_->bytes) [[unlikely]] {
      at_ = 0;
      if ((++next_)->bytes == 0) bytes_per_step_ = never;
    }
  }

  const Sequences* next_ = nullptr;
  int64_t at_ = 0;
  int64_t credit_ = never;  // The progress that may still be made before the next step.
  int64_t bytes_per_step_ = never;
};

}  // namespace restride::cpu
