// A large transpose, seen as matrices. The rows are all the points of the loops that are contiguous
// in the destination, and the columns those of the loops that are contiguous in the source. So both
// can be cut wherever that suits the cache lines, whatever the extents of the loops.
#pragma once

#include <algorithm>
#include <bit>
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
  /// Those in both. Its size is 0 or less if there are none.
  Range operator&(Range other) const {
    return {std::max(first, other.first), std::min(end, other.end)};
  }

  int64_t first;
  int64_t end;
};

/// Which column follows which in the destination. The columns fall into groups of `period`, and
/// within a group, column c is followed by c + distance. So if the two are equal, none is.
struct Succession {
  int64_t distance;
  int64_t period;
};

class Matrix {
 public:
  /// These bound the tables of a tile.
  static constexpr int64_t most_tile_rows = 2048;
  static constexpr int64_t most_tile_columns = 1024;

  /// One tile of one matrix, or `depth` whole matrices of a deck.
  struct Place {
    const std::byte* src;  ///< Both are those of row 0 and column 0.
    std::byte* dst;
    Range rows;
    Range columns;
    int64_t depth = 1;
    bool starts_deck = true;
    bool ends_deck = true;
  };

  /// The i-th column of a tile starts at base + offsets[i], in the destination.
  struct Starts {
    std::byte* base;
    const int64_t* offsets;
  };

  /// An innermost loop that is contiguous on both sides is cut into `slices`, which count as rows.
  Matrix(const Nest& nest, int64_t slices, Arena& arena);

  /// Why it is not worth cutting; null if it is.
  const char* refusal(const Tuning& tuning) const;
  /// Tiles are multiples of so many rows and columns, but for the last ones.
  void cut(const Size& size, int64_t row_granule, int64_t column_granule);
  /// Matrices that follow each other on both sides are a *deck*: one run of columns in the
  /// destination. If they are not cut, a tile then takes as many of them as have so many bytes.
  void find_deck(int64_t tile_bytes);
  /// Then each tile is followed by the one below it, and not by the next in the source.
  void go_down() { goes_down_ = columns_.count > 1; }
  /// That also holds where a tile is as wide as the matrix, and no other matrix comes between.
  bool next_tile_is_below() const {
    return goes_down_ || (columns_.count == 1 && faster_loops_ == 0);
  }

  int64_t rows() const { return rows_.extent; }
  int64_t columns() const { return columns_.extent; }
  int64_t slices() const { return column_step / src_unit; }
  const Cut& row_cut() const { return rows_; }
  const Cut& column_cut() const { return columns_; }
  /// No tile has more.
  int64_t widest_tile() const {
    return columns_.longest() + (follows_src_lines_ ? line_bytes / column_step : 0);
  }
  int64_t tile_count() const {
    return count_ / deck_.extent * deck_.count * rows_.count * columns_.count;
  }
  /// Its matrices, or 1 if there is none.
  int64_t deck_length() const { return deck_.extent; }
  /// From one of them to the next.
  const Loop& deck_loop() const { return outer_loops_[0]; }
  /// True if all columns of a matrix are equally far from the start of a line, and that is a whole
  /// number of rows in each matrix if it is in the first.
  bool is_in_phase() const;
  Succession succession() const;
  /// The spacing of the rows in the source, or 0 if it is uneven.
  int64_t row_step() const { return row_loops_.size() == 1 ? row_loops_[0].src_stride : 0; }
  /// That of the first columns, in the destination.
  int64_t column_spacing() const { return column_loops_[0].dst_stride; }

  /// Lists the offsets of a small matrix once, for all its tiles. After the last row come up to a
  /// line's worth of the first ones again, `wrap` columns further on.
  void prepare(int64_t wrap, Arena& arena);
  /// The offsets of so many last rows of the last column of the matrix before, in a deck, and then
  /// of as many first rows.
  const int64_t* list_link(int64_t count, Arena& arena) const;

  Place place_of(const Tile& tile) const;
  /// The width of a first strip at this column, such that the others start lines of the source if
  /// that is possible and worth it. They have `strip_columns`.
  int64_t lead_columns(const Place& place, int64_t column, int64_t strip_columns) const {
    const int64_t lead = columns_to_line(place.src + column * column_step);
    return lead == 0               ? strip_columns
           : lead <= strip_columns ? lead
                                   : (lead - 1) % strip_columns + 1;
  }
  /// Their offsets, which last until the next tile's are listed.
  std::span<const int64_t> list_rows(Range rows, Workspace& workspace) const;
  Starts list_columns(const Place& place, Workspace& workspace) const;
  /// Adds a part of the tile's matrix, in the source, to the footprint.
  void fetch(const Place& place, Range rows, Range columns, Workspace& workspace) const;
  /// The same for some rows of the tile's columns, in the destination. Their lines are left where
  /// they are if the tile `streams`.
  void fetch_dst(const Place& place, Range rows, bool streams, Workspace& workspace) const;

  /// What does not depend on the kernels, for strips of this shape that gather `overlap` more rows.
  Traffic traffic(const Machine& machine, int64_t strip_rows, int64_t strip_columns,
                  int64_t overlap) const;
  /// The share of the joints at the columns' ends that will not meet.
  double lost_share() const;
  /// How so many rows, or columns, side by side crowd a cache.
  double row_crowding(const Cache& cache, int64_t rows) const;
  double column_crowding(const Cache& cache, int64_t columns) const;
  std::string describe(int64_t strip_rows, int64_t strip_columns) const;

  int64_t src_unit;  ///< The bytes of one row in one column.
  int64_t dst_unit;
  int64_t column_step;  ///< The bytes between columns in the source.

 private:
  /// The loops from one row of the source to the next, past its slices.
  std::span<const Loop> whole_row_loops() const { return row_loops_.subspan(slices() > 1 ? 1 : 0); }
  int64_t columns_to_line(const std::byte* src) const {
    const int64_t bytes = bytes_to_line(src);
    return follows_src_lines_ && bytes % 16 == 0 ? bytes >> std::countr_zero<uint64_t>(column_step)
                                                 : 0;
  }
  bool is_cut() const { return rows_.count * columns_.count > 1; }
  bool has_one_dst_run() const {
    return column_loops_.size() == 1 && column_spacing() == rows() * dst_unit;
  }
  bool keeps_tables() const;
  void write_rows(int64_t first, int64_t wrap, std::span<int64_t> offsets) const;

  std::span<const Loop> row_loops_;
  std::span<const Loop> column_loops_;
  std::span<const Loop> outer_loops_;  // From matrix to matrix, in the source's order.
  size_t faster_loops_ = 0;            // So many of those step before the rows do.
  int64_t count_ = 1;
  // From where the item's loops start to column 0.
  int64_t src_origin_ = 0;
  int64_t dst_origin_ = 0;
  Cut rows_;
  Cut columns_;
  Cut deck_;
  bool is_one_run_;  // True if each matrix is one in the source.
  // Then the cuts between columns are shifted to where lines of the source start.
  bool follows_src_lines_ = false;
  bool goes_down_ = false;
  int64_t wrap_ = 0;
  std::span<int64_t> row_table_;     // Empty unless the matrix is small.
  std::span<int64_t> column_table_;  // The same; but evenly spaced columns have one tile's.
};

}  // namespace restride::cpu
