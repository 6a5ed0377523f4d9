// Where the rows of a banded panel lie in the source.
#pragma once

#include <cstdint>

#include "cpu/tiling.h"

namespace restride::cpu {

class RowTable {
 public:
  void forget() { tiling_ = nullptr; }

  /// The result, at [r], is the offset of row part * part_rows + r. It also has the band before the
  /// part, if there is one, and the band after it. Past a column's last row come the first rows of
  /// the column that follows it in the destination.
  const int64_t* get(const Tiling& tiling, int64_t part) {
    if (&tiling != tiling_ || part != part_) build(tiling, part);
    return offsets_ + line_bytes;
  }

 private:
  void build(const Tiling& tiling, int64_t part);

  const Tiling* tiling_ = nullptr;
  int64_t part_ = 0;
  int64_t offsets_[line_bytes + Banding::most_part_rows + line_bytes];
};

/// Writes the offsets of `count` points of loops [first_loop, Banding::row_loops), from point
/// `first`. The innermost of them counts as `inner`.
void list_rows(const Tiling& tiling, size_t first_loop, const Loop& inner, int64_t first,
               int64_t count, int64_t* offsets);

}  // namespace restride::cpu
