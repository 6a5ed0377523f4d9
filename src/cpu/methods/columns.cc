// Moves a Matrix through the buffer, a strip at a time. Its columns are cut where lines of the
// destination end, so joints are left only at their two ends. If all columns are equally far from
// the start of a line, the cuts are shifted by that much. If not, a strip also gathers the rows
// that finish each column's last line:
//
//                 strip 0         strip 1
//     column 0    |  :      :     |:      :       :        : starts a line
//     column 1    |     :      :  |   :      :       :
//                 '-- written by 0 ---'
#include <bit>

#include "cpu/methods/matrix.h"
#include "cpu/methods/offsets.h"
#include "cpu/methods/strip.h"
#include "cpu/methods/table.h"

namespace restride::cpu {
namespace {

class Columns final : public Candidate {
 public:
  Columns(const Problem& problem, const Matrix& matrix, const Size& size);

  bool fits_buffer() const { return pitch_ * most_columns() <= Workspace::buffer_bytes; }

  Traffic traffic(const Problem& problem) const override;
  std::string describe() const override { return matrix_.describe(strip_rows_, strip_columns_); }
  const Candidate* prepare(const Problem& problem, Arena& arena) override;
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

Columns::Columns(const Problem& problem, const Matrix& matrix, const Size& size)
    : kernels_(problem.kernels),
      matrix_(matrix),
      unit_length_(matrix.src_unit / problem.nest.src.size),
      line_rows_(divide_up(line_bytes, matrix.dst_unit)),
      in_phase_(matrix.is_in_phase()) {
  // The last strip may have half as many rows, and must still hold a line after a shift.
  const int64_t least_rows = std::max(4 * line_rows_, size.run_bytes / matrix.dst_unit);
  const int64_t width = std::clamp<int64_t>(size.strip_bytes / least_rows, 16, line_bytes);
  strip_columns_ = std::bit_floor<uint64_t>(divide_up(width, matrix.src_unit));
  const int64_t rows =
      size.strip_bytes / (std::min(strip_columns_, matrix.columns()) * matrix.src_unit);
  strip_rows_ =
      std::min(std::max(rows, least_rows), Matrix::most_tile_rows / 2) / line_rows_ * line_rows_;
  pitch_ =
      buffer_pitch((std::min(matrix.rows(), strip_rows_ * 3 / 2) + line_rows_) * matrix.src_unit);
  matrix_.cut(size, strip_rows_, strip_columns_);
  tile_count_ = matrix_.tile_count();
}

const Candidate* Columns::prepare(const Problem& problem, Arena& arena) {
  if (problem.is_shared_by_dst()) matrix_.go_down();
  Offsets offsets(arena.array<int64_t>(most_columns()));
  offsets.add_loop(most_columns(), pitch_);
  buffer_offsets_ = offsets.data();
  matrix_.prepare(0, arena);
  return this;
}

Columns::Rows Columns::rows_for(const Tile& tile, const std::byte* dst, Range rows) const {
  const int64_t skew = bytes_to_line(dst);
  const bool shifts = in_phase_ && (skew & (matrix_.dst_unit - 1)) == 0;
  const int64_t shift = shifts ? skew >> std::countr_zero<uint64_t>(matrix_.dst_unit) : 0;
  if (rows.first > 0) rows.first += shift;
  if (rows.end == matrix_.rows()) return {rows, rows};
  rows.end += shift;
  return {rows, {rows.first, rows.end + (tile.streams && !shifts ? line_rows_ : 0)}};
}

int64_t Columns::footprint(const Tile& tile, Workspace& workspace) const {
  const Matrix::Place place = matrix_.place_of(tile);
  const Range rows = rows_for(tile, place.dst, place.rows).gathered;
  matrix_.fetch(place, rows, place.columns, workspace);
  matrix_.fetch_dst(place, rows, tile.streams, workspace);
  return rows.size() * place.columns.size() * (matrix_.src_unit + matrix_.dst_unit);
}

GatherShape Columns::shape_for(int64_t rows, int64_t columns) const {
  return {.kind = GatherShape::Kind::transposing,
          .unit = matrix_.src_unit,
          .rows = rows,
          .columns = columns,
          .planes = 1,
          .column_dst = buffer_offsets_,
          .plane_src = &no_offset,
          .plane_dst = &no_offset,
          .src_step = matrix_.row_step(),
          .dst_step = pitch_};
}

void Columns::run(const Tile& tile, Workspace& workspace) const {
  const Matrix::Place place = matrix_.place_of(tile);
  const Range all = rows_for(tile, place.dst, place.rows).gathered;
  const int64_t* const row_src = matrix_.list_rows(all, workspace).data();
  const Matrix::Starts starts = matrix_.list_columns(place, workspace);
  const Cut down(place.rows.size(), strip_rows_);
  const int64_t width = place.columns.size();
  const int64_t lead = matrix_.lead_columns(place, place.columns.first, strip_columns_);
  for (int64_t i = 0; i < down.count; ++i) {
    const auto [written, gathered] = rows_for(
        tile, place.dst, {place.rows.first + down.start(i), place.rows.first + down.start(i + 1)});
    GatherShape shape = shape_for(gathered.size(), 0);
    shape.row_src = row_src + (gathered.first - all.first);
    Gather gather = nullptr;
    for (int64_t column = 0; column < width; column += shape.columns) {
      int64_t columns = column == 0 ? lead : strip_columns_;
      if (2 * (width - column - columns) < strip_columns_) columns = width - column;
      if (columns != shape.columns) {
        shape.columns = columns;
        gather = kernels_.gather_for(shape).gather;
      }
      gather(shape, place.src + (place.columns.first + column) * matrix_.src_unit, workspace.buffer,
             workspace.prefetcher);
      workspace.write({.src = workspace.buffer,
                       .dst = starts.base + written.first * matrix_.dst_unit,
                       .length = written.size() * unit_length_,
                       .dst_step = workspace.epilogue.request().dst.size,
                       .count = shape.columns,
                       .src_offsets = buffer_offsets_,
                       .dst_offsets = starts.offsets + column,
                       .starts_at_line = written.first > 0,
                       .ends_at_line = written.end < matrix_.rows()},
                      tile.streams);
    }
  }
}

Traffic Columns::traffic(const Problem& problem) const {
  const int64_t rows = std::min(strip_rows_, matrix_.row_cut().usual());
  const int64_t columns = std::min(strip_columns_, matrix_.column_cut().usual());
  const int64_t overlap = problem.streams && !in_phase_ && rows < matrix_.rows() ? line_rows_ : 0;
  Traffic traffic = matrix_.traffic(problem.tuning.machine, rows, columns, overlap);
  const GatherKernel kernel = kernels_.gather_for(shape_for(rows + overlap, columns));
  traffic.shuffles = traffic.strips * kernel.shuffles;
  traffic.moves = traffic.strips * kernel.moves;
  traffic.starts = traffic.strips * kernel.starts;
  traffic.written_runs = traffic.dst.strip_runs;
  traffic.buffered_lines = traffic.written_runs * (rows + overlap) * matrix_.src_unit / line_bytes;
  traffic.lost_joints = traffic.joints * matrix_.lost_share();
  return traffic;
}

Offer plan_columns(const Problem& problem, const Size& size, Arena& arena) {
  const Matrix matrix(problem.nest, 1, arena);
  if (const char* const refusal = matrix.refusal(problem.tuning)) return refusal;
  auto* const columns = arena.make<Columns>(problem, matrix, size);
  return columns->fits_buffer() ? Offer(columns) : "a strip would not fit the buffer";
}

}  // namespace

const Method columns_method = {
    "columns", "transposed into a buffer, and written in parts that end where cache lines do", true,
    plan_columns};

}  // namespace restride::cpu
