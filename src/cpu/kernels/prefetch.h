// Keeps reads from memory flowing while a kernel computes or writes.
//
// What a tile needs is many short runs, which the hardware's prefetcher does not foresee, and a
// burst of prefetches stalls just as the loads would. So the runs that come next are queued, and
// every kernel reports its progress here, which asks for their lines at an even pace.
#pragma once

#include <algorithm>
#include <cstdint>

namespace restride::cpu {

inline constexpr int64_t line_bytes = 64;
inline constexpr int64_t page_bytes = 4096;

/// The bytes from `address` to the next start of a line, which may be 0.
[[gnu::always_inline]] inline int64_t bytes_to_line(const void* address) {
  return static_cast<int64_t>(-reinterpret_cast<uintptr_t>(address) % line_bytes);
}

/// All at once, so for a few lines only. The address need not be valid.
inline void prefetch_bytes(const void* address, int64_t bytes) {
  const auto start = reinterpret_cast<uintptr_t>(address);
  for (uintptr_t at = start & -line_bytes; at < start + bytes; at += line_bytes) {
    __builtin_prefetch(reinterpret_cast<const void*>(at));
  }
}

/// What is fetched next, four lines in each *step*. Mostly four runs side by side, into L2: it can
/// wait for several times as many lines as L1, and memory serves several sequences faster than one.
/// But one run that a kernel is about to read in order is fetched in order, into L1, which the
/// hardware's prefetcher then joins in on.
struct Strands {
  static constexpr int count = 4;

  /// Sets one run to be fetched in order, and returns its steps.
  int64_t set_in_order(uintptr_t start, uintptr_t end) {
    starts[0] = start & -line_bytes;
    starts[1] = 0;
    bytes = static_cast<int64_t>(end - starts[0]);
    return (bytes + count * line_bytes - 1) / (count * line_bytes);
  }

  /// Sets one run to be fetched as four, and returns its steps.
  int64_t set_cut(uintptr_t start, uintptr_t end) {
    start &= -line_bytes;
    const auto lines = static_cast<int64_t>((end - start + line_bytes - 1) / line_bytes);
    const int64_t each = (lines + count - 1) / count;
    for (int k = 0; k < count; ++k)
      starts[k] = start + std::min(k * each, lines - each) * line_bytes;
    bytes = each * line_bytes;
    return each;
  }

  uintptr_t starts[count];  ///< For one run in order, the second is 0.
  int64_t bytes;
};

/// Small enough that a kernel keeps a copy in registers, and stores it back at its end.
class Prefetcher {
 public:
  Prefetcher() = default;
  explicit Prefetcher(const Strands* queue) : next_(queue) {}

  /// Spreads `steps`, which the queue holds, over the next `bytes` of progress.
  void pace(int64_t steps, int64_t bytes) {
    steps_ = steps;
    bytes_per_step_ = steps == 0 ? never : bytes / steps;
    bytes_to_step_ = steps == 0 ? never : 0;
  }

  [[gnu::always_inline]] void advance(int64_t bytes) {
    for (bytes_to_step_ -= bytes; bytes_to_step_ < 0;) step();
  }

  /// Takes the steps that are left.
  void finish() {
    while (steps_ > 0) step();
  }

  const Strands* position() const { return next_; }
  void relocate(const Strands* position) { next_ = position; }

 private:
  static constexpr int64_t never = INT64_MAX;

  [[gnu::always_inline]] void step() {
    if (next_->starts[1] == 0) {
      const uintptr_t start = next_->starts[0] + at_;
      for (int k = 0; k < Strands::count; ++k) {
        __builtin_prefetch(reinterpret_cast<const void*>(start + k * line_bytes));
      }
      at_ += Strands::count * line_bytes;
    } else {
      for (const uintptr_t start : next_->starts) {
        __builtin_prefetch(reinterpret_cast<const char*>(start) + at_, 0, 2);
      }
      at_ += line_bytes;
    }
    if (at_ >= next_->bytes) [[unlikely]] {
      at_ = 0;
      ++next_;
    }
    bytes_to_step_ += bytes_per_step_;
    if (--steps_ == 0) [[unlikely]] {
      bytes_to_step_ = never;
      asm("");  // A branch that is never taken costs less than a select.
    }
  }

  const Strands* next_ = nullptr;
  int64_t at_ = 0;
  int64_t steps_ = 0;
  int64_t bytes_to_step_ = never;
  int64_t bytes_per_step_ = never;
};

}  // namespace restride::cpu
