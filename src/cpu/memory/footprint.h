// The memory that the next tiles will touch, as a list for the Prefetcher.
#pragma once

#include <array>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/memory/line.h"
#include "cpu/memory/prefetcher.h"
#include "restride/small_vector.h"

namespace restride::cpu {

/// One side of a loop.
struct Steps {
  int64_t count;
  int64_t stride;
};

/// The runs of bytes that some loops cover. A gap of less than `gap` does not end a run.
struct Cover {
  /// The loops go from the shortest stride to the longest.
  Cover(int64_t element_bytes, std::span<const Steps> loops, int64_t gap = line_bytes);

  int64_t start = 0;  ///< Of the first run, from where the loops start.
  int64_t bytes;      ///< Of each run.
  int64_t runs = 1;
  std::span<const Steps> outer;  ///< The loops that step from run to run.
};

class Footprint {
 public:
  /// Of Sequences. What does not fit is left out: so many runs are too short to gain from it.
  static constexpr size_t capacity = 2048;

  void clear(int64_t page_bytes, Fetching fetching) {
    fetching_ = fetching;
    page_bytes_ = page_bytes;
    count_ = 0;
    steps_ = 0;
    pool_.clear();
    pool_bytes_ = 0;
  }

  /// While this is false, add() does nothing.
  bool fetches_lines = true;

  /// Adds one run of bytes that will be read, or written with ordinary stores.
  void add(const std::byte* start, int64_t bytes) {
    if (!fetches_lines) return;
    const Run run{reinterpret_cast<uintptr_t>(start) & -line_bytes, bytes_into_line(start) + bytes};
    fetching_.pooled_bytes != 0 && bytes >= page_bytes_ ? pool(run) : push_in_order(run);
  }
  /// Adds such a run at base + offsets[i], for each i below `count`.
  void add(const std::byte* base, const int64_t* offsets, int64_t count, int64_t bytes);
  void add(const std::byte* base, const Cover& cover);
  /// Adds two runs of equal length, which are fetched side by side.
  void add_abreast(const std::byte* one, const std::byte* other, int64_t bytes) {
    if (!fetches_lines) return;
    const auto a = reinterpret_cast<uintptr_t>(one), b = reinterpret_cast<uintptr_t>(other);
    push<2 * line_bytes>({a, a + line_bytes, b, b + line_bytes}, bytes);
  }

  /// For runs that will be streamed, whose lines must stay where they are. A line of each page is
  /// asked for at once, so that the walks of the page table overlap each other and come early.
  void touch_pages(const std::byte* start, int64_t bytes) const;
  void touch_pages(const std::byte* base, const Cover& cover);

  /// All that was added.
  std::span<const Sequences> sequences() {
    if (!pool_.empty()) push_pool();
    return {list_, count_};
  }

  /// Fetches all of it during so many bytes of progress. Valid until the next clear().
  Prefetcher prefetcher(int64_t progress) {
    list_[sequences().size()].bytes = 0;
    return {list_, steps_, progress};
  }

 private:
  struct Run {
    uintptr_t first;  // It starts a line.
    int64_t bytes;
  };

  std::span<const int64_t> list_runs(const Cover& cover);
  void pool(Run run);
  Run pooled_from(int64_t at) const;
  void push_pool();
  void push_in_order(Run run) {
    const auto [first, bytes] = run;
    push<Sequences::count * line_bytes>(
        {first, first + line_bytes, first + 2 * line_bytes, first + 3 * line_bytes}, bytes);
  }
  template <int16_t Stride>
  void push(const std::array<uintptr_t, Sequences::count>& starts, int64_t bytes) {
    assert(bytes > 0 && bytes <= INT32_MAX);
    if (count_ == capacity) return;
    list_[count_++] = {starts, fetching_.lines, Stride, static_cast<int32_t>(bytes)};
    steps_ += (static_cast<uint64_t>(bytes) + Stride - 1) / Stride;
  }

  Fetching fetching_ = {};
  int64_t page_bytes_ = 0;
  size_t count_ = 0;
  int64_t steps_ = 0;
  SmallVector<Run, 32> pool_;
  int64_t pool_bytes_ = 0;
  Sequences list_[capacity + 1];
  int64_t offsets_[Sequences::count * capacity];
};

}  // namespace restride::cpu
