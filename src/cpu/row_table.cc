#include "cpu/row_table.h"

#include <algorithm>

namespace restride::cpu {

void list_rows(const Tiling& tiling, size_t first_loop, const Loop& inner, int64_t first,
               int64_t count, int64_t* offsets) {
  const size_t end = tiling.banding.row_loops;
  const int64_t extent = inner.extent;
  const int64_t stride = inner.src_stride;
  int64_t indices[max_rank + 1];
  int64_t start = first % extent;
  int64_t base = 0;
  first /= extent;
  for (size_t k = first_loop + 1; k < end; ++k) {
    const Loop& loop = tiling.loops[k];
    indices[k] = first % loop.extent;
    first /= loop.extent;
    base += indices[k] * loop.src_stride;
  }
  for (; count > 0; start = 0) {
    const int64_t length = std::min(count, extent - start);
    const int64_t offset = base + start * stride;
#pragma GCC unroll 4
    for (int64_t i = 0; i < length; ++i) offsets[i] = offset + i * stride;
    offsets += length;
    count -= length;
    for (size_t k = first_loop + 1; k < end; ++k) {
      const Loop& loop = tiling.loops[k];
      if (++indices[k] < loop.extent) {
        base += loop.src_stride;
        break;
      }
      base -= (loop.extent - 1) * loop.src_stride;
      indices[k] = 0;
    }
  }
}

void RowTable::build(const Tiling& tiling, int64_t part) {
  tiling_ = &tiling;
  part_ = part;
  const Banding& banding = tiling.banding;
  const Loop inner =
      banding.pieces == 0 ? Loop(tiling.loops[0]) : Loop{banding.pieces, banding.unit, 0};
  const int64_t start = part * banding.part_rows;
  const int64_t first = std::max<int64_t>(0, start - banding.band_rows);
  const int64_t end = std::min(banding.rows, start + banding.part_rows) + banding.band_rows;
  int64_t* const offsets = offsets_ + line_bytes - (start - first);
  list_rows(tiling, 0, inner, first, end - first, offsets);  // It wraps to row 0.
  for (int64_t r = banding.rows; r < end; ++r) {
    offsets[r - first] += banding.successor * banding.column_step;
  }
}

}  // namespace restride::cpu
