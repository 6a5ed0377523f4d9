#include "cpu/prefetch_list.h"

#include <algorithm>

namespace restride::cpu {

template <class Order>
void PrefetchList::add_side(const Panel& panel, const void* start, int64_t element_size,
                            int64_t Loop::*side, Order loop_at) {
  if (count_ == capacity) return;
  const size_t first = count_;
  add(start, element_size);
  for (size_t i = 0; i < panel.tiling->loops.size(); ++i) {
    const size_t k = loop_at(i);
    const int64_t extent = panel_extent(*panel.tiling, k, panel.short_loops);
    const int64_t stride = panel.tiling->loops[k].*side;
    const size_t inner = count_ - first;
    AddressRange& range = ranges_[first];
    if (inner == 1 && static_cast<uint64_t>(std::abs(stride)) < range.end - range.begin + line_bytes) {
      (stride < 0 ? range.begin : range.end) += (extent - 1) * stride;  // It skips no whole line.
    } else if (stride != 0) {
      const size_t total = std::min<size_t>(capacity, first + inner * extent);
      for (size_t at = count_; at < total; ++at) {
        ranges_[at] = {ranges_[at - inner].begin + stride, ranges_[at - inner].end + stride};
      }
      count_ = total;
    }
  }
}

void PrefetchList::add_src(const Panel& panel) {
  add_side(panel, panel.src, panel.tiling->src.size, &Loop::src_stride,
           [&panel](size_t i) { return panel.tiling->by_src[i]; });
}

void PrefetchList::add_dst(const Panel& panel) {
  add_side(panel, panel.dst, panel.tiling->dst.size, &Loop::dst_stride, [](size_t i) { return i; });
}

}  // namespace restride::cpu
