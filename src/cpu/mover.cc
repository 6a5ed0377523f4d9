#include "cpu/mover.h"

#include <algorithm>

namespace restride::cpu {
namespace {

// A small item is prefetched so many items early.
constexpr size_t ahead = 3;
// The tables of so many small recipes stay in cache.
constexpr size_t cached_recipes = 64;

ElementRuns runs_of(const TileTables& tables, const std::byte* src, std::byte* dst, int64_t step) {
  return {.src = src,
          .dst = dst,
          .length = tables.run_length,
          .dst_step = step,
          .count = tables.run_count,
          .src_offsets = tables.run_src,
          .dst_offsets = tables.run_dst,
          .staged = tables.gather != nullptr};
}

}  // namespace

Mover::Mover(const Job& job, Workspace& workspace)
    : job_(job),
      workspace_(workspace),
      kernels_(*job.schedule.target().kernels),
      bands_(kernels_, workspace.output, workspace.scratch, workspace.bands) {}

void Mover::move(Position from, Position to) {
  const std::span<const ItemRange> stretches = job_.schedule.small_items().stretches();
  auto stretch = std::ranges::upper_bound(stretches, from.item, {}, &ItemRange::end);
  for (; stretch != stretches.end() && stretch->first < to.item; ++stretch) {
    if (from.item < stretch->first) move_panels(from, {stretch->first, 0});
    const ItemRange range{std::max(from.item, stretch->first), std::min(to.item, stretch->end)};
    move_small_items(range);
    from = {range.end, 0};
  }
  if (from < to) move_panels(from, to);
}

void Mover::move_small_items(ItemRange range) {
  const Batch& batch = job_.schedule.batch();
  const SmallItems& items = job_.schedule.small_items();
  const bool is_ragged = batch.recipes.size() > cached_recipes;
  const RunOptions& options = job_.options;
  const bool one_request = options.alpha.shared() && options.beta.shared();
  Output& output = workspace_.output;
  const SmallItem* before = nullptr;
  for (size_t i = range.first; i < range.end; ++i) {
    if (is_ragged && i + 2 * ahead < range.end) {
      prefetch_bytes(&items[batch.items[i + 2 * ahead].recipe], sizeof(SmallItem));
      const TileTables& tables = items[batch.items[i + ahead].recipe].tables;
      if (tables.gather != nullptr) {
        prefetch_bytes(tables.shape.plane_src, (tables.run_dst - tables.shape.plane_src + 1) * 8);
      }
    }
    const SmallItem& item = items[batch.items[i].recipe];
    if (item.count == 0) continue;
    if (before == nullptr || !one_request || before->src != item.src || before->dst != item.dst) {
      output.prepare(kernels_, job_.request(i, item.src, item.dst));
      before = &item;
    }
    const TileTables& tables = item.tables;
    const bool gathers = tables.gather != nullptr;
    const bool writes = !gathers || !item.dense || !output.is_plain();

    Strands strands[2];
    Prefetcher prefetcher(strands);
    if (job_.policy().prefetch && i + ahead < range.end) {
      prefetcher.pace(queue_small_item(i + ahead, strands),
                      item.count * ((gathers ? item.src.size : 0) + (writes ? item.dst.size : 0)));
    }
    const std::byte* src = job_.src_of(i);
    std::byte* const dst = job_.dst_of(i);
    if (gathers) {
      tables.gather(tables.shape, src, writes ? workspace_.staging() : dst, prefetcher);
      src = workspace_.staging();
    }
    if (writes) {
      output.write(runs_of(tables, src, dst, item.dst_step), false, prefetcher, workspace_.scratch);
    }
    prefetcher.finish();
  }
}

int64_t Mover::queue_small_item(size_t index, Strands (&strands)[2]) const {
  const SmallItem& item = job_.schedule.small_items()[job_.schedule.batch().items[index].recipe];
  Strands* next = strands;
  const auto queue = [&next](const void* address, Reach reach) -> int64_t {
    const auto start = reinterpret_cast<uintptr_t>(address);
    if (reach.high == reach.low) return 0;
    return next++->set_cut(start + reach.low, start + reach.high);
  };
  if (item.count == 0) return 0;
  return queue(job_.src_of(index), item.src_fetch) + queue(job_.dst_of(index), item.dst_fetch);
}

void Mover::move_panels(Position from, Position to) {
  Lookahead lookahead(job_, from, to, workspace_.strands);
  Output& output = workspace_.output;
  for (size_t item = SIZE_MAX;;) {
    const Panel& panel = lookahead.next();
    if (panel.tiling == nullptr) return;
    const Tiling& tiling = *panel.tiling;
    if (panel.item != item) {
      item = panel.item;
      output.prepare(kernels_, job_.request(item, tiling.src, tiling.dst));
      workspace_.scratch.combiner.set_bounds(panel.item_dst, tiling.dst_reach);
    }
    if (tiling.method == Method::bands) {
      bands_.move(panel, job_.streams(panel), lookahead);
    } else {
      move_tiles(panel, job_.streams(panel), lookahead);
    }
  }
}

void Mover::finish() {
  if (job_.policy().stream) kernels_.finish_streaming(workspace_.scratch.combiner);
}

void Mover::move_tiles(const Panel& panel, bool stream, Lookahead& lookahead) {
  const Tiling& tiling = *panel.tiling;
  const Output& output = workspace_.output;
  const bool gathers = tiling.method == Method::strips;
  const bool staged = gathers && (stream || !output.is_plain());
  const bool writes = staged || !gathers;
  Prefetcher& prefetcher = lookahead.prefetcher(
      tiling.panel_elements * ((gathers ? tiling.src.size : 0) + (writes ? tiling.dst.size : 0)));

  const TiledLoop& loop = tiling.loops[tiling.strip_loop];
  const int64_t extent = panel_extent(tiling, tiling.strip_loop, panel.short_loops);
  for (int64_t start = 0; start < extent; start += loop.tile) {
    const TileKind kind{&tiling, panel.short_loops, std::min(loop.tile, extent - start), staged};
    const TileTables& tables = workspace_.tables.get(kind, kernels_);
    const std::byte* const src = panel.src + start * loop.src_stride;
    std::byte* const dst = panel.dst + start * loop.dst_stride;
    if (gathers) tables.gather(tables.shape, src, staged ? workspace_.staging() : dst, prefetcher);
    if (!writes) continue;
    output.write(
        runs_of(tables, staged ? workspace_.staging() : src, dst, tiling.loops[0].dst_stride),
        stream, prefetcher, workspace_.scratch);
  }
}

}  // namespace restride::cpu
