// Moves a Matrix through the buffer, a strip at a time. Its columns are cut where lines of the
// destination end, so joints are left only at their two ends. If all columns are equally far from
// the start of a line, the cuts are shifted by that much. If not, a strip also gathers the rows
// that finish each column's last line:
//
//                 strip 0         strip 1
//     column 0    |  :      :     |:      :       :        : starts a line
//     column 1    |     :      :  |   :      :       :
//                 '-- written by 0 ---'
#pragma once

#include "cpu/methods/matrix.h"

namespace restride::cpu {

class Columns final : public Candidate {
 public:
  /// Why a recipe is no Matrix that is worth cutting; null if it is one.
  static const char* refusal(const Matrix& matrix, const Tuning& tuning);

  Columns(const Problem& problem, const Matrix& matrix, const Size& size);

  bool fits_buffer() const { return pitch_ * most_columns() <= Workspace::buffer_bytes; }

  Traffic traffic(const Problem& problem) const override;
  std::string describe() const override { return matrix_.describe(strip_rows_, strip_columns_); }
  void prepare(const Problem& problem, Arena& arena) override;
  int64_t footprint(const Tile& tile, Workspace& workspace) const override;
  void run(const Tile& tile, Workspace& workspace) const override;

 private:
  // The rows that are written, and those that are gathered, in place of some between two cuts.
  struct Rows {
    Range written;
    Range gathered;
  };

  int64_t most_columns() const { return strip_columns_ * 3 / 2; }
  Rows rows_for(const Tile& tile, const std::byte* dst, Range rows) const;
  GatherShape shape_for(int64_t rows, int64_t columns) const;

  const Kernels& kernels_;
  Matrix matrix_;
  int64_t unit_length_;
  int64_t line_rows_;  // So many rows cover a line.
  bool in_phase_;
  int64_t strip_rows_;
  int64_t strip_columns_;
  int64_t pitch_;  // Of the columns in the buffer.
  const int64_t* buffer_offsets_ = nullptr;
};

}  // namespace restride::cpu
