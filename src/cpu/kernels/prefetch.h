// Keeps reads from memory flowing while a kernel computes or writes.
//
// A tile's source is many short runs, which the hardware's prefetcher does not foresee, and a burst
// of prefetches stalls just as the loads would. So the runs that come next are queued here, and
// every kernel asks for one more line each time round its loop.
#pragma once

#include <cstdint>

namespace restride::cpu {

inline constexpr int64_t line_bytes = 64;

struct AddressRange {
  uintptr_t begin;
  uintptr_t end;
};

/// Small enough that a kernel keeps a copy in registers, and stores it back at its end.
class Prefetcher {
 public:
  Prefetcher() = default;
  Prefetcher(const AddressRange* first, const AddressRange* last) : next_(first), last_(last) {}

  /// Asks for the next line, if there is one.
  [[gnu::always_inline]] void step() {
    if (line_ >= end_) [[unlikely]] {
      if (next_ == last_) return;
      line_ = next_->begin & -line_bytes;
      end_ = next_->end;
      ++next_;
    }
    __builtin_prefetch(reinterpret_cast<const void*>(line_));
    line_ += line_bytes;
  }

  [[gnu::always_inline]] void step(int64_t lines) {
    for (; lines > 0 && !done(); --lines) step();
  }

  /// Asks for all that is left.
  [[gnu::always_inline]] void finish() {
    while (!done()) step();
  }

 private:
  bool done() const { return line_ >= end_ && next_ == last_; }

  uintptr_t line_ = 0;
  uintptr_t end_ = 0;
  const AddressRange* next_ = nullptr;
  const AddressRange* last_ = nullptr;
};

}  // namespace restride::cpu
