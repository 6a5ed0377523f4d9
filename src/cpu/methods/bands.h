// Moves a Matrix with no buffer: one loop takes a line for each column from registers to memory.
//
// A streaming store must fill a whole aligned line, and columns seldom start one. But where they
// are whole lines long, all are equally far from a line's start, and the rows are shifted by that
// much. The last band, the *seam*, then runs on into the column that follows in the destination:
//
//     column c                        its successor
//     | head | band 0 | band 1 | tail | head | band 0 | ...
//                              '--- the seam -'
//
// In a deck of matrices, one more line *links* each to the one before it. Only a head or a tail
// with no such neighbour is *loose*, and waits at a joint.
//
// Where columns are not whole lines long, each line is *relayed*: it waits in a ring, from which
// the column's lines are cut at its own offset. The tiles then go down, and each hands the ring on
// to the next. One that cannot gathers a band more than it has, to finish its last lines.
//
// Rows at strides that are powers of two push each other out of L1 before a block has come back for
// the rest of their lines. `stacks` is the same method with kernels that read each line at once.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "cpu/methods/matrix.h"

namespace restride::cpu {

class Bands final : public Candidate {
 public:
  Bands(const Problem& problem, const Matrix& matrix, const Size& size, bool in_stacks);

  bool fits_buffer() const {
    const Cut& cut = matrix_.row_cut();
    const int64_t rows = std::min(lap_rows_ - cut.size + cut.longest(), cut.extent);
    const int64_t lines = rows / line_rows_ + 2;
    return (buffered_columns() + 1) * ring_pitch + lines * line_bytes <=
           Workspace::buffer_bytes - Band::scratch_bytes(in_stacks_);
  }

  Traffic traffic(const Problem& problem) const override;
  std::string describe() const override { return matrix_.describe(strip_rows(), strip_columns_); }
  int64_t dst_alignment() const override { return streams_ && !relays_ ? matrix_.dst_unit : 1; }
  const Candidate* prepare(const Problem& problem, Arena& arena) override;
  int64_t footprint(const Tile& tile, Workspace& workspace) const override;
  void run(const Tile& tile, Workspace& workspace) const override;

 private:
  class Pass;

  int64_t strip_rows() const {
    if (in_stacks_) return std::min(matrix_.row_cut().longest(), Band::stack_rows);
    return strip_columns_ < matrix_.column_cut().usual() ? matrix_.row_cut().longest() : line_rows_;
  }
  int64_t buffered_columns() const {
    const int64_t longest = matrix_.widest_tile();
    return relays_ ? longest : std::clamp(succession_.distance, block_columns_, longest);
  }
  bool hands_on(const Tile& tile, const Matrix::Place& place) const {
    return tile.is_followed && place.rows.end < matrix_.rows() && place.rows.end % lap_rows_ != 0;
  }
  Range gathered_rows(const Tile& tile, const Matrix::Place& place) const;

  Matrix matrix_;
  int64_t line_rows_;
  int64_t block_columns_;
  Succession succession_;
  bool converts_;
  bool streams_;
  bool relays_;
  bool in_stacks_;
  int64_t strip_columns_;
  int64_t lap_rows_;  // Those of the whole tiles that use one ring.
  const BandKernels* plain_kernels_;
  const BandKernels* scaling_kernels_;
  // For what passes through the buffer.
  Writer copy_;
  Writer accumulate_;
  const int64_t* buffer_offsets_ = nullptr;
  const int64_t* link_rows_ = nullptr;  // Null unless there is a deck.
};

}  // namespace restride::cpu
