// Walks the panels some way ahead of the kernels, and has their lines prefetched in time.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/job.h"
#include "cpu/kernels/prefetch.h"

namespace restride::cpu {

/// The runs of memory that wait to be prefetched. Those that do not fit are dropped: runs that many
/// are too short to gain from it.
class StrandQueue {
 public:
  /// The most runs that add() takes at once.
  static constexpr int64_t most_runs = 1024;

  void clear() {
    count_ = 0;
    prefetcher = Prefetcher(strands_);
  }
  /// Makes room for both sides of a panel, if it can.
  bool reserve_panel();
  /// Adds runs of `bytes` at base + offsets[i], and returns the steps that they take.
  int64_t add(uintptr_t base, const int64_t* offsets, int64_t count, int64_t bytes, bool in_order);

  Prefetcher prefetcher;
  int64_t offsets[most_runs];  ///< For callers of add().

 private:
  static constexpr size_t side_room = most_runs / Strands::count + Strands::count;
  static constexpr size_t panel_room = 3 * side_room;
  static constexpr size_t capacity = 2 * panel_room;

  size_t count_ = 0;
  Strands strands_[capacity];
};

class Lookahead {
 public:
  Lookahead(const Job& job, Position from, Position to, StrandQueue& queue);

  /// The panel to move now, or one with no tiling after the last.
  const Panel& next();
  /// The one after it.
  const Panel& peek() const { return entry(current_ + 1).panel; }
  /// Sets the pace for the current panel, whose kernels will report `bytes` of progress.
  Prefetcher& prefetcher(int64_t bytes) {
    queue_.prefetcher.pace(quota_, bytes);
    return queue_.prefetcher;
  }

 private:
  struct Entry {
    Panel panel;
    // Totals from the first panel through this one.
    int64_t bytes;
    int64_t steps;
  };
  static constexpr size_t depth = 32;

  Entry& entry(size_t index) { return entries_[index % depth]; }
  const Entry& entry(size_t index) const { return entries_[index % depth]; }
  void push(bool prefetch);
  int64_t steps_until(int64_t position) const;
  int64_t queue_src(const Panel& panel);
  int64_t queue_dst(const Panel& panel, bool fetch);
  int64_t queue_box(const Panel& panel, const void* start, int64_t bytes, size_t first_loop,
                    int64_t Loop::*side, bool fetch);

  const Job& job_;
  PanelWalk walk_;
  StrandQueue& queue_;
  size_t current_ = 0;  // Entry 0 stands before the first panel.
  size_t last_ = 0;
  int64_t steps_taken_ = 0;
  int64_t quota_ = 0;
  int64_t distance_;
  union {
    Entry entries_[depth];  // Left uninitialised: a call may move only a few bytes.
  };
};

}  // namespace restride::cpu
