#include "cpu/bundles.h"

#include <algorithm>

namespace restride::cpu {

size_t move_streak(const Job& job, const Choice& choice, size_t item, size_t end,
                   Workspace& workspace) {
  static_assert(2 * BareGather::most_bundled * BareGather::most_planes <= Workspace::table_entries);
  const BareGather& bare = choice.bare;
  const GatherShape& one = *bare.shape;
  const int64_t planes = one.planes;
  int64_t* const plane_src = workspace.tables;
  int64_t* const plane_dst = plane_src + bare.bundled * planes;
  GatherShape shape = one;
  shape.plane_src = plane_src;
  shape.plane_dst = plane_dst;
  shape.planes_are_even = false;
  Prefetcher idle;

  const bool passes_l2 = job.batch.src_bytes + job.batch.dst_bytes > job.tuning.machine.l2.bytes;
  const Item* const items = job.batch.items.data();
  const uint32_t recipe = items[item].recipe;
  while (item < end && items[item].recipe == recipe) {
    const std::byte* const src = job.src_of(item);
    std::byte* const dst = job.dst_of(item);
    const size_t stop = std::min(item + bare.bundled, end);
    int64_t count = 0;
    for (; item < stop && items[item].recipe == recipe; ++item) {
      if (passes_l2 && item + bare.bundled < end)
        job.prefetch_if_far(item + bare.bundled, choice.early_bytes);
      const int64_t from = job.src_of(item) - src;
      const int64_t to = job.dst_of(item) - dst;
      for (int64_t p = 0; p < planes; ++p, ++count) {
        plane_src[count] = from + one.plane_src[p];
        plane_dst[count] = to + one.plane_dst[p];
      }
    }
    shape.planes = count;
    bare.gather(shape, src, dst, idle);
  }
  return item;
}

}  // namespace restride::cpu
