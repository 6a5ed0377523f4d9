// A gather for shapes that fill no block of vectors: short axes on both sides, steps, flips and
// broadcasts. Any small box of the loops, a *cell*, is a fixed permutation of bytes. So it is
// compiled while planning, into a few loads and table look-ups for each vector that it writes:
//
//     source       a0 b0 c0 a1 | b1 c1 a2 b2 | c2 a3 b3 c3
//     step 1       a0 a1 .  .
//     step 2       .  .  a2 .
//     step 3       .  .  .  a3     and store
//
// The gather then runs that program on each cell of a strip.
//
// A long row of pixels, or of any other short *period*, needs only one vector's steps. That vector
// takes whole periods, and *slides* along the row. The cell is the row, and its own program is left
// with the end:
//
//     source       a0 b0 c0 a1 b1 c1 a2 b2 c2 a3 b3 c3
//     slide 1      c0 b0 a0 .
//     slide 2               c1 b1 a1 .
#pragma once

#include <cstdint>
#include <span>

#include "cpu/method.h"

namespace restride::cpu {

class ShufflePlan {
 public:
  /// For units of `unit` bytes at the points of these loops, innermost in the destination first.
  /// The vector's lanes divide every stride.
  ShufflePlan(std::span<const Loop> loops, int64_t unit, ShuffleVector vector, bool slides);

  /// False if a side has no run that holds a vector, or a slide has no long row.
  bool is_possible() const { return run_lanes_ != 0; }
  /// Without its tables. Its steps are estimated from those of so many vectors.
  GatherShape shape(int64_t samples) const;
  GatherShape build(Arena& arena) const;

 private:
  using Loops = SmallVector<Loop, 8>;

  struct Slide {
    int64_t lanes = 0;  // That are not spare.
    int64_t count = 0;
    int64_t src_step = 0;
    size_t steps = 0;
  };

  void choose_cell();
  void choose_slide();
  void grow_along_dst(int64_t wanted_bytes);
  bool find_src_run(bool may_grow);
  int64_t vectors() const;
  size_t compile_vector(int64_t vector, ShuffleStep* steps) const;
  size_t compile(int64_t first, int64_t lanes, ShuffleStep* steps, Reach* loaded = nullptr) const;

  int64_t vector_bytes_;
  int64_t lane_bytes_;
  Loops loops_;  // Their points are lanes.
  Loops cell_;
  // As the cell, but src_stride is the step within a run of the source, and 0 from run to run.
  Loops within_run_;
  Reach run_;              // Of the source.
  int64_t run_lanes_ = 0;  // Of the destination.
  Slide slide_;
};

}  // namespace restride::cpu
