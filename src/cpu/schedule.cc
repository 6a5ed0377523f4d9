#include "cpu/schedule.h"

#include <algorithm>
#include <atomic>

namespace restride::cpu {
namespace {

// Starting an item takes about as long as moving this many bytes.
constexpr int64_t item_cost = 512;

std::atomic<uint64_t> last_serial = 0;

int64_t scaled(int64_t value, int64_t numerator, int64_t denominator) {
  return static_cast<int64_t>(__int128{value} * numerator / denominator);
}

}  // namespace

Schedule::Schedule(const Batch& batch, const Target& target)
    : batch_(batch), target_(target), serial_(++last_serial) {
  tilings_.reserve(batch.recipes.size());
  for (const Recipe& recipe : batch.recipes) {
    if (recipe.count == 0) {
      tilings_.emplace_back();
      continue;
    }
    const Tiling& tiling = *tilings_.emplace_back(std::in_place, recipe, target);
    has_direct_ |= tiling.is_direct;
    staged_bytes_ = std::max(staged_bytes_, tiling.staged_bytes);
    read_depth_ = std::max(read_depth_, tiling.read_depth);
    table_entries_ = std::max(table_entries_, tiling.table_entries);
  }
  small_items_ = SmallItems(batch, tilings_, *target.kernels);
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
    : schedule_(schedule), buffers_(buffers), from_(from), end_(to) {}

void PanelWalk::enter(Position position) {
  const Batch& batch = schedule_.batch();
  const Tiling* tiling = nullptr;
  while (position < end_ && !(tiling = schedule_.tiling(batch.items[position.item].recipe))) {
    ++position.item;
  }
  panel_ = {.tiling = tiling, .item = position.item, .last_loops = ~uint64_t{0}};
  from_ = {position.item + 1, 0};
  left_ = 0;
  if (tiling == nullptr) return;

  panel_.src = src_start(batch, buffers_, position.item);
  panel_.dst = panel_.item_dst = dst_start(batch, buffers_, position.item);
  if (position.item + 1 < batch.items.size()) {  // A ragged batch's tilings do not stay in cache.
    prefetch_bytes(schedule_.tiling(batch.items[position.item + 1].recipe), sizeof(Tiling));
  }
  left_ = (position.item == end_.item ? end_.panel : tiling->panel_count) - position.panel;
  if (position.panel != 0) {
    panel_.part = position.panel % tiling->banding.parts;
    position.panel /= tiling->banding.parts;
  }
  for (const uint8_t k : tiling->walk) {
    starts_[k] = 0;
    const TiledLoop& loop = tiling->loops[k];
    const int64_t panels = (loop.extent + loop.panel - 1) / loop.panel;
    move_along(k, position.panel % panels * loop.panel);
    position.panel /= panels;
  }
}

void PanelWalk::step() {
  if (++panel_.part < panel_.tiling->banding.parts) return;
  panel_.part = 0;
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
  const auto mark = [k](uint64_t& loops, bool value) {
    loops = (loops & ~(uint64_t{1} << k)) | uint64_t{value} << k;
  };
  mark(panel_.short_loops, starts_[k] + loop.panel > loop.extent);
  mark(panel_.later_loops, starts_[k] > 0);
  mark(panel_.last_loops, starts_[k] + loop.panel >= loop.extent);
}

}  // namespace restride::cpu
