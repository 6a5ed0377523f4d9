#include "cpu/lookahead.h"

#include <algorithm>

#include "cpu/parts.h"
#include "cpu/row_table.h"

namespace restride::cpu {
namespace {

// Lines are asked for so many bytes early. What is read in order has to stay in L1 meanwhile.
constexpr int64_t lead_bytes = 16 << 10;
constexpr int64_t in_order_lead_bytes = 4 << 10;

// A miss in the TLB stalls the core, but several that come together are served together.
void touch_pages(uintptr_t start, int64_t bytes) {
  for (int64_t at = page_bytes - 1; at < bytes; at += page_bytes) {
    __builtin_prefetch(reinterpret_cast<const void*>(start + at), 0, 2);
  }
}

}  // namespace

bool StrandQueue::reserve_panel() {
  if (count_ + panel_room <= capacity) return true;
  const Strands* const first = prefetcher.position();
  const Strands* const end = strands_ + count_;
  if (static_cast<size_t>(end - first) > capacity - panel_room) return false;
  count_ = std::copy(first, end, strands_) - strands_;
  prefetcher.relocate(strands_);
  return true;
}

int64_t StrandQueue::add(uintptr_t base, const int64_t* offsets, int64_t count, int64_t bytes,
                         bool in_order) {
  const size_t limit = count_ + side_room;
  int64_t steps = 0;
  int64_t i = 0;
  for (; !in_order && bytes < 2 * page_bytes && i + Strands::count <= count; i += Strands::count) {
    Strands& strands = strands_[count_++];
    uintptr_t skews = 0;
    for (int k = 0; k < Strands::count; ++k) {
      strands.starts[k] = base + offsets[i + k];
      skews |= strands.starts[k];
    }
    strands.bytes = bytes + static_cast<int64_t>(skews % line_bytes);
    steps += divide_up(strands.bytes, line_bytes);
  }
  for (; i < count && count_ < limit; ++i) {
    uintptr_t start = base + offsets[i];
    const uintptr_t end = start + bytes;
    if (in_order) {
      steps += strands_[count_++].set_in_order(start, end);
      continue;
    }
    for (start &= -line_bytes; end - start >= 2 * page_bytes && count_ + 1 < limit;
         start += page_bytes) {
      steps += strands_[count_++].set_cut(start, start + page_bytes);
    }
    steps += strands_[count_++].set_cut(start, end);
  }
  return steps;
}

Lookahead::Lookahead(const Job& job, Position from, Position to, StrandQueue& queue)
    : job_(job),
      walk_(job.schedule, job.buffers, from, to),
      queue_(queue),
      distance_(job.schedule.read_depth() == 0 ? in_order_lead_bytes
                                               : job.schedule.read_depth() + lead_bytes) {
  queue.clear();
  entries_[0].bytes = entries_[0].steps = 0;
  push(false);
}

const Panel& Lookahead::next() {
  queue_.prefetcher.finish();
  const Entry& current = entry(++current_);
  if (current.panel.tiling == nullptr) return current.panel;
  if (!job_.policy().prefetch) {
    push(false);
    return current.panel;
  }

  if (last_ == current_) push(queue_.reserve_panel());
  while (entry(last_).bytes - current.bytes < distance_ && last_ - current_ < depth - 1 &&
         entry(last_).panel.tiling != nullptr && queue_.reserve_panel()) {
    push(true);
  }
  quota_ = steps_until(current.bytes + distance_) - steps_taken_;
  steps_taken_ += quota_;
  return current.panel;
}

// The steps that are queued for the first so many bytes.
int64_t Lookahead::steps_until(int64_t position) const {
  size_t index = last_;
  if (entry(index).bytes <= position) return entry(index).steps;
  while (entry(index - 1).bytes > position) --index;
  const Entry& from = entry(index - 1);
  const Entry& to = entry(index);
  return from.steps + (to.steps - from.steps) * (position - from.bytes) / (to.bytes - from.bytes);
}

void Lookahead::push(bool prefetch) {
  const Entry& before = entry(last_);
  Entry& added = entry(++last_);
  walk_.next(added.panel);
  const Panel& panel = added.panel;
  added.bytes = before.bytes;
  added.steps = before.steps;
  if (panel.tiling == nullptr) return;
  added.bytes += panel.tiling->panel_elements * panel.tiling->src.size;
  if (!prefetch) return;
  added.steps += queue_src(panel);
  const bool streams = job_.streams(panel);
  if (streams && (panel.later_loops == 0 || panel.last_loops == ~uint64_t{0})) {
    // The two lines that are never whole.
    prefetch_bytes(panel.item_dst, 1);
    prefetch_bytes(panel.item_dst + panel.tiling->dst_reach - 1, 1);
  }
  if (!streams || panel.tiling->banding.parts == 1) added.steps += queue_dst(panel, !streams);
}

int64_t Lookahead::queue_src(const Panel& panel) {
  const Tiling& tiling = *panel.tiling;
  const Banding& banding = tiling.banding;
  if (banding.parts == 1)
    return queue_box(panel, panel.src, tiling.src.size, 0, &Loop::src_stride, true);

  // Rows that touch make one run: the pieces of a unit, and the steps of a loop that continues the
  // columns.
  const auto [first_row, end_row] = job_.rows_of(panel);
  size_t k = banding.pieces == 0 ? 0 : 1;
  int64_t rows_per_run = std::max<int64_t>(1, banding.pieces);
  int64_t bytes = panel_columns(tiling, panel.short_loops) * banding.column_step;
  for (; k + 1 < banding.row_loops && tiling.loops[k].src_stride == bytes &&
         rows_per_run * tiling.loops[k].extent <= banding.part_rows;
       ++k) {
    rows_per_run *= tiling.loops[k].extent;
    bytes *= tiling.loops[k].extent;
  }
  const Loop& loop = tiling.loops[k];
  const int64_t first = first_row / rows_per_run;
  const int64_t count = (end_row - 1) / rows_per_run + 1 - first;
  const auto base = reinterpret_cast<uintptr_t>(panel.src);
  if (loop.src_stride != bytes) {
    const int64_t listed = std::min(StrandQueue::most_runs, count);
    list_rows(tiling, k, loop, first, listed, queue_.offsets);
    return queue_.add(base, queue_.offsets, listed, bytes, false);
  }
  // One long run, or two if the loop starts again.
  const int64_t before = std::min(count, loop.extent - first % loop.extent);
  list_rows(tiling, k, loop, first, 1, queue_.offsets);
  list_rows(tiling, k, loop, first + before, 1, queue_.offsets + 1);
  touch_pages(base + queue_.offsets[0], before * bytes);
  const int64_t steps = queue_.add(base, queue_.offsets, 1, before * bytes, false);
  if (before == count) return steps;
  return steps + queue_.add(base, queue_.offsets + 1, 1, (count - before) * bytes, false);
}

int64_t Lookahead::queue_dst(const Panel& panel, bool fetch) {
  const Tiling& tiling = *panel.tiling;
  const Banding& banding = tiling.banding;
  if (banding.parts == 1)
    return queue_box(panel, panel.dst, tiling.dst.size, 0, &Loop::dst_stride, fetch);
  const auto [first_row, end_row] = job_.rows_of(panel);
  return queue_box(panel, panel.dst + first_row * banding.unit,
                   (end_row - first_row) * banding.unit, banding.row_loops, &Loop::dst_stride,
                   true);
}

// Queues `bytes` at each point of the panel's loops from `first_loop`, in the order in which
// they are best fetched. Without `fetch`, only touches their pages.
int64_t Lookahead::queue_box(const Panel& panel, const void* start, int64_t bytes,
                             size_t first_loop, int64_t Loop::*side, bool fetch) {
  const Tiling& tiling = *panel.tiling;
  int64_t* const offsets = queue_.offsets;
  int64_t count = 1;
  offsets[0] = 0;
  for (size_t i = first_loop; i < tiling.loops.size(); ++i) {
    const size_t k = side == &Loop::src_stride && !tiling.reads_in_order ? tiling.by_src[i] : i;
    const int64_t extent = panel_extent(tiling, k, panel.short_loops);
    const int64_t stride = tiling.loops[k].*side;
    if (count == 1 && std::abs(stride) < bytes + line_bytes) {  // It skips no whole line.
      offsets[0] += std::min<int64_t>(0, (extent - 1) * stride);
      bytes += (extent - 1) * std::abs(stride);
    } else if (stride != 0) {
      if (!fetch && extent > 1 && bytes < page_bytes) return 0;
      const int64_t inner = count;
      count = std::min(StrandQueue::most_runs, inner * extent);
      for (int64_t at = inner; at < count; ++at) offsets[at] = offsets[at - inner] + stride;
    }
  }
  const auto base = reinterpret_cast<uintptr_t>(start);
  for (int64_t i = 0; bytes >= page_bytes && i < count; ++i) touch_pages(base + offsets[i], bytes);
  // A cast that narrows is bound by its reads, and the hardware alone fetches those fastest.
  if (tiling.reads_in_order && tiling.src.size > tiling.dst.size && bytes >= 4 * page_bytes &&
      side == &Loop::src_stride) {
    return 0;
  }
  return fetch ? queue_.add(base, offsets, count, bytes, tiling.reads_in_order) : 0;
}

}  // namespace restride::cpu
