// A large transpose, seen as matrices. The rows are all the points of the loops that are contiguous
// in the destination, and the columns those of the loops that are contiguous in the source. So both
// can be cut wherever that suits the cache lines, whatever the extents of the loops.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>

#include "cpu/method.h"
#include "cpu/methods/parts.h"

namespace restride::cpu {

/// Parts of one size, but for the last, which is between half and one and a half of that.
struct Cut {
  Cut() = default;
  Cut(int64_t extent, int64_t size)
      : extent(extent), size(size), count(std::max<int64_t>(1, divide_nearest(extent, size))) {}

  int64_t start(int64_t part) const { return part >= count ? extent : part * size; }
  int64_t usual() const { return count == 1 ? extent : size; }
  int64_t longest() const { return std::max(usual(), extent - start(count - 1)); }

  int64_t extent = 1;
  int64_t size = 1;
  int64_t count = 1;
};

/// The numbers [first, end).
struct Range {
  int64_t size() const { return end - first; }

  int64_t first;
  int64_t end;
};

class Matrix {
 public:
  /// These bound the tables of a tile.
  static constexpr int64_t most_tile_rows = 2048;
  static constexpr int64_t most_tile_columns = 1024;

  /// One tile of one matrix.
  struct Place {
    const std::byte* src;  ///< Of row 0, in the tile's first column.
    std::byte* dst;        ///< Of row 0 and column 0.
    Range rows;
    Range columns;
  };

  /// An innermost loop that is contiguous on both sides is cut into `slices`, which count as rows.
  Matrix(const Nest& nest, int64_t slices, Arena& arena);

  /// Why it is not worth cutting; null if it is.
  const char* refusal(const Tuning& tuning) const;
  /// Tiles are multiples of so many rows and columns, but for the last ones.
  void cut(const Size& size, int64_t row_granule, int64_t column_granule);

  int64_t rows() const { return rows_.extent; }
  int64_t columns() const { return columns_.extent; }
  const Cut& row_cut() const { return rows_; }
  const Cut& column_cut() const { return columns_; }
  int64_t tile_count() const { return count_ * rows_.count * columns_.count; }
  /// True if all columns of a matrix are equally far from the start of a line, and that is a whole
  /// number of rows in each matrix if it is in the first.
  bool is_in_phase() const;
  /// The distance from a column to the one that mostly follows it in the destination, or 0.
  int64_t successor() const;
  /// The spacing of the rows in the source, or 0 if it is uneven.
  int64_t row_step() const { return row_loops_.size() == 1 ? row_loops_[0].src_stride : 0; }

  Place place_of(const Tile& tile) const;
  /// Their offsets, in the workspace's tables. After the last row comes the first again.
  std::span<const int64_t> list_rows(Range rows, Workspace& workspace) const;
  std::span<const int64_t> list_columns(Range columns, Workspace& workspace) const;
  /// Adds these rows of the tile's source to the footprint.
  void fetch_rows(const Place& place, Range rows, Workspace& workspace) const;

  /// What does not depend on the kernels, for strips of this shape that gather `overlap` more rows.
  Traffic traffic(const Machine& machine, int64_t strip_rows, int64_t strip_columns,
                  int64_t overlap) const;
  /// The share of the joints at the columns' ends that will not meet. A column's start is written
  /// with its last rows if `starts_come_last`, and else with its first, after which it waits
  /// longer.
  double lost_share(bool starts_come_last) const;
  /// How so many rows side by side crowd a cache.
  double row_crowding(const Cache& cache, int64_t rows) const;
  std::string describe(int64_t strip_rows, int64_t strip_columns) const;

  int64_t src_unit;  ///< The bytes of one row in one column.
  int64_t dst_unit;
  int64_t column_step;  ///< The bytes between columns in the source.

 private:
  int64_t slices() const { return column_step / src_unit; }
  /// The loops from one row of the source to the next, past its slices.
  std::span<const Loop> whole_row_loops() const { return row_loops_.subspan(slices() > 1 ? 1 : 0); }

  std::span<const Loop> row_loops_;
  std::span<const Loop> column_loops_;
  std::span<const Loop> outer_loops_;  // From matrix to matrix, in the source's order.
  size_t faster_loops_ = 0;            // So many of those step before the rows do.
  int64_t count_ = 1;
  Cut rows_;
  Cut columns_;
};

}  // namespace restride::cpu
