#include "cpu/small_items.h"

namespace restride::cpu {
namespace {

// Fewer than this between larger items are not worth breaking the prefetching of those.
constexpr size_t least_stretch = 16;

Reach worth_fetching(Reach reach, int64_t bytes) {
  return reach.high - reach.low <= 2 * bytes ? reach : Reach{};
}

}  // namespace

SmallItems::SmallItems(const Batch& batch, std::span<const std::optional<Tiling>> tilings,
                       const Kernels& kernels) {
  find_stretches(batch, tilings);
  if (stretches_.empty()) return;
  int64_t entries = 0;
  for (const std::optional<Tiling>& tiling : tilings) {
    if (tiling && tiling->is_small) entries += tiling->table_entries;
  }
  offsets_ = std::make_unique_for_overwrite<int64_t[]>(entries);
  items_.resize(tilings.size());

  int64_t* storage = offsets_.get();
  for (size_t i = 0; i < tilings.size(); ++i) {
    const std::optional<Tiling>& tiling = tilings[i];
    if (!tiling || !tiling->is_small) continue;
    const Recipe& recipe = batch.recipes[i];
    SmallItem& item = items_[i];
    const bool staged = tiling->method == Method::strips;
    build_tables({&*tiling, 0, tiling->loops[0].extent, staged}, kernels, storage, item.tables);
    storage += tiling->table_entries;
    item.src = tiling->src;
    item.dst = tiling->dst;
    item.dst_step = tiling->loops[0].dst_stride;
    item.count = tiling->panel_elements;
    item.src_fetch = worth_fetching(recipe.src_reach, item.count * item.src.size);
    item.dst_fetch = worth_fetching(recipe.dst_reach, item.count * item.dst.size);
    item.dense = item.tables.run_count == 1 && item.dst_step == item.dst.size;
  }
}

void SmallItems::find_stretches(const Batch& batch,
                                std::span<const std::optional<Tiling>> tilings) {
  const size_t count = batch.items.size();
  for (size_t first = 0, end = 0; first < count; first = end + 1) {
    for (end = first; end < count; ++end) {
      const std::optional<Tiling>& tiling = tilings[batch.items[end].recipe];
      if (tiling && !tiling->is_small) break;
    }
    if (end - first >= least_stretch || end - first == count) stretches_.push_back({first, end});
  }
}

}  // namespace restride::cpu
