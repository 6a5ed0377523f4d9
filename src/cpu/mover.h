// Moves a stretch of a schedule's panels on one thread, so that reading, reordering and writing
// all go on at once.
#pragma once

#include "cpu/band_mover.h"
#include "cpu/job.h"
#include "cpu/lookahead.h"
#include "cpu/workspace.h"

namespace restride::cpu {

class Mover {
 public:
  Mover(const Job& job, Workspace& workspace);

  /// Some of the bytes may be held back until finish().
  void move(Position from, Position to);
  /// Writes all that waits, and makes it visible to other threads.
  void finish();

 private:
  void move_small_items(ItemRange range);
  int64_t queue_small_item(size_t index, Strands (&strands)[2]) const;
  void move_panels(Position from, Position to);
  void move_tiles(const Panel& panel, bool stream, Lookahead& lookahead);

  const Job& job_;
  Workspace& workspace_;
  const Kernels& kernels_;
  BandMover bands_;
};

}  // namespace restride::cpu
