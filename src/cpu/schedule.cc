#include "cpu/schedule.h"

#include <algorithm>

namespace restride::cpu {
namespace {

// Starting an item takes about as long as moving this many bytes.
constexpr int64_t item_cost = 512;

int64_t scaled(int64_t value, int64_t numerator, int64_t denominator) {
  return static_cast<int64_t>(__int128{value} * numerator / denominator);
}

}  // namespace

Schedule::Schedule(const Batch& batch) : batch_(batch) {
  tilings_.reserve(batch.recipes.size());
  for (const Recipe& recipe : batch.recipes) {
    if (recipe.count == 0) {
      tilings_.emplace_back();
      continue;
    }
    const Tiling& tiling = *tilings_.emplace_back(std::in_place, recipe);
    staged_bytes_ = std::max(staged_bytes_, tiling.staged_bytes);
    table_entries_ = std::max(table_entries_, tiling.table_entries);
  }
  cost_before_.reserve(batch.items.size() + 1);
  cost_before_.push_back(0);
  for (size_t i = 0; i < batch.items.size(); ++i) {
    const Recipe& recipe = batch.recipe_of(i);
    const int64_t bytes = recipe.count * recipe.src.size + recipe.count * recipe.dst.size;
    cost_before_.push_back(cost_before_.back() + (bytes == 0 ? 0 : bytes + item_cost));
  }
}

Position Schedule::piece_start(int64_t index, int64_t count) const {
  if (index == 0) return {0, 0};
  if (index == count) return {batch_.items.size(), 0};
  const int64_t at = scaled(cost(), index, count);
  const auto after = std::ranges::upper_bound(cost_before_, at);
  const auto item = static_cast<size_t>(after - cost_before_.begin() - 1);
  const int64_t panels = tiling(batch_.items[item].recipe)->panel_count;
  return {item, scaled(panels, at - after[-1], after[0] - after[-1])};
}

PanelWalk::PanelWalk(const Schedule& schedule, Buffers buffers, Position from, Position to)
    : schedule_(schedule), buffers_(buffers), end_(to) {
  enter(from);
}

void PanelWalk::enter(Position position) {
  const Batch& batch = schedule_.batch();
  const Tiling* tiling = nullptr;
  while (position < end_ && !(tiling = schedule_.tiling(batch.items[position.item].recipe))) {
    ++position.item;
  }
  panel_ = {tiling, position.item};
  left_ = 0;
  if (tiling == nullptr) return;

  const Item& item = batch.items[position.item];
  const size_t buffer = batch.buffer_of(position.item);
  panel_.src = static_cast<const std::byte*>(buffers_.src[buffer]) + item.src_offset;
  panel_.dst = static_cast<std::byte*>(buffers_.dst[buffer]) + item.dst_offset;
  left_ = (position.item == end_.item ? end_.panel : tiling->panel_count) - position.panel;
  for (const uint8_t k : tiling->walk) {
    starts_[k] = 0;
    if (position.panel == 0) continue;
    const TiledLoop& loop = tiling->loops[k];
    const int64_t panels = (loop.extent + loop.panel - 1) / loop.panel;
    move_along(k, position.panel % panels * loop.panel);
    position.panel /= panels;
  }
}

void PanelWalk::step() {
  for (const uint8_t k : panel_.tiling->walk) {
    const TiledLoop& loop = panel_.tiling->loops[k];
    if (starts_[k] + loop.panel < loop.extent) return move_along(k, loop.panel);
    move_along(k, -starts_[k]);
  }
}

void PanelWalk::move_along(size_t k, int64_t distance) {
  const TiledLoop& loop = panel_.tiling->loops[k];
  starts_[k] += distance;
  panel_.src += distance * loop.src_stride;
  panel_.dst += distance * loop.dst_stride;
  const bool is_short = starts_[k] + loop.panel > loop.extent;
  panel_.short_loops = (panel_.short_loops & ~(uint64_t{1} << k)) | uint64_t{is_short} << k;
}

}  // namespace restride::cpu
