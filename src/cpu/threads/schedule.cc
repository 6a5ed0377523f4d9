#include "cpu/threads/schedule.h"

#include <algorithm>

#include "cpu/methods/nest.h"

namespace restride::cpu {
namespace {

// Beyond what the caches hold, memory sets the pace for any shape.
constexpr int64_t most_extra_bytes = 1 << 20;

// In the caches, a gather or a cast takes at least as long again as a plain copy of these `bytes`.
// So do short rows, since each takes as long to start as four lines to move.
int64_t extra_bytes(const Recipe& recipe, int64_t bytes) {
  constexpr int64_t row_start_bytes = 256;
  if (recipe.loops.empty()) return 0;
  const int64_t most = std::min(bytes, most_extra_bytes);
  const Loop& row = recipe.loops.back();
  if (row.src_stride != 0 && row.src_stride != recipe.src.size) {
    // It is gathered, and the gaps between its elements come along.
    const int64_t gap = src_pitch(recipe.loops, recipe.src.size) - recipe.src.size;
    return std::min(most + std::min(recipe.count, most) * gap, most_extra_bytes);
  }
  if (recipe.src.dtype != recipe.dst.dtype) return most;
  const int64_t later_rows = recipe.count / row.extent - 1;
  return std::min(most, std::min(later_rows, most) * row_start_bytes);
}

}  // namespace

Schedule::Schedule(const Batch& batch, int64_t item_bytes) {
  cost_before_.reserve(batch.items.size() + 1);
  cost_before_.push_back(0);
  for (size_t i = 0; i < batch.items.size(); ++i) {
    const Recipe& recipe = batch.recipe_of(i);
    const int64_t bytes = recipe.count * recipe.src.size + recipe.count * recipe.dst.size;
    const int64_t cost = bytes == 0 ? 0 : item_bytes + bytes + extra_bytes(recipe, bytes);
    cost_before_.push_back(cost_before_.back() + cost);
  }
}

Position Schedule::start_of(int64_t index, int64_t count, int64_t head_start) const {
  if (index == 0) return {0};
  if (index == count) return {cost_before_.size() - 1};
  const auto at = head_start + static_cast<int64_t>(__int128{cost() - head_start} * index / count);
  const auto after = std::ranges::upper_bound(cost_before_, at);
  return {static_cast<size_t>(after - cost_before_.begin() - 1), at - after[-1],
          after[0] - after[-1]};
}

std::optional<Piece> Pieces::take(int seat) {
  const int own = seat == 0 ? 0 : 1 + (seat - 1) % (seats_ - 1);
  for (int i = 0; i < seats_; ++i) {
    const int stretch = (own + i) % seats_;
    const auto start_of = [&](int part) {
      return schedule_.start_of(stretch * parts_ + part, seats_ * parts_, head_start_);
    };
    for (int first = taken_[stretch]; first < parts_;) {
      // Each start costs a tile that nobody has prefetched, so few are made while much is left.
      const int end = first + std::max(1, (parts_ - first) / 2);
      if (taken_[stretch].compare_exchange_weak(first, end)) {
        return Piece{start_of(first), start_of(end)};
      }
    }
  }
  return std::nullopt;
}

}  // namespace restride::cpu
