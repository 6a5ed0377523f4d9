#include "cpu/job.h"

#include <algorithm>
#include <bit>

#include "core/scaling.h"

namespace restride::cpu {
namespace {

// Bands of single elements can convert their rows first, so without the destination's values. That
// takes a call for each row that does not touch the one before.
bool converts_rows(const Tiling& tiling) {
  if (tiling.method != Method::bands || tiling.banding.pieces != 0) return false;
  const int64_t columns = panel_columns(tiling, 0);
  return columns >= 8 || tiling.loops[0].src_stride == columns * tiling.src.size;
}

}  // namespace

bool Job::suits_direct() const {
  if (!schedule.has_direct()) return true;
  const Batch& batch = schedule.batch();
  for (size_t item = 0; item < batch.items.size(); ++item) {
    const Tiling* const tiling = schedule.tiling(batch.items[item].recipe);
    if (tiling == nullptr || !tiling->is_direct) continue;
    const Output::Request wanted = request(item, tiling->src, tiling->dst);
    if (wanted.needs_stages() && (wanted.beta != 0.0 || !converts_rows(*tiling))) return false;
  }
  return true;
}

int64_t Job::shift_of(const Panel& panel) {
  if (!is_in_phase(panel)) return 0;
  return bytes_to_line(panel.dst) >> std::countr_zero<uint64_t>(panel.tiling->banding.unit);
}

RowRange Job::rows_of(const Panel& panel) {
  const Banding& banding = panel.tiling->banding;
  const int64_t first = panel.part * banding.part_rows;
  const int64_t shift = shift_of(panel);
  return {first + shift, std::min(banding.rows, first + banding.part_rows) + shift};
}

bool Job::numbers_are_aligned(const Panel& panel) {
  auto offsets = reinterpret_cast<uintptr_t>(panel.dst);
  for (const TiledLoop& loop : panel.tiling->loops) offsets |= loop.dst_stride;
  return (offsets & (size_of(part_of(panel.tiling->dst.dtype)) - 1)) == 0;
}

}  // namespace restride::cpu
