// Moves a stretch of a schedule's panels on one thread, so that reading, reordering and writing
// all go on at once.
#pragma once

#include "cpu/caches.h"
#include "cpu/schedule.h"
#include "cpu/workspace.h"
#include "restride/options.h"

namespace restride::cpu {

class Mover {
 public:
  Mover(const Schedule& schedule, Buffers buffers, const RunOptions& options, CachePolicy policy,
        Workspace& workspace);

  /// Some of the bytes may be held back until finish().
  void move(Position from, Position to);
  /// Writes all that waits, and makes it visible to other threads.
  void finish();

 private:
  // A staged tile, of which the first `written` runs have been written.
  struct Waiting {
    const TileTables* tables = nullptr;
    const std::byte* staging = nullptr;
    std::byte* dst = nullptr;
    const Output* output = nullptr;
    bool stream = false;
    int64_t written = 0;
  };

  bool streams(const Panel& panel) const;
  void start_item(size_t item, const Tiling& tiling);
  Prefetcher prefetch_panel(const Panel& panel);
  void move_strips(const Panel& panel, const Panel& next);
  void move_slices(const Panel& panel, const Panel& next);
  void list_waiting_dst(int64_t from, int64_t to);
  void write_waiting(int64_t up_to, Prefetcher& prefetcher);
  void drain(Prefetcher& prefetcher);

  const Schedule& schedule_;
  Buffers buffers_;
  const RunOptions& options_;
  CachePolicy policy_;
  Workspace& workspace_;
  const Kernels& kernels_;
  Output* output_;  // The current item's.
  Waiting waiting_;
};

}  // namespace restride::cpu
