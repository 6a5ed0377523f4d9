#include "cpu/threads/schedule.h"

#include <algorithm>

namespace restride::cpu {

Schedule::Schedule(const Batch& batch, int64_t item_bytes) {
  cost_before_.reserve(batch.items.size() + 1);
  cost_before_.push_back(0);
  for (size_t i = 0; i < batch.items.size(); ++i) {
    const Recipe& recipe = batch.recipe_of(i);
    const int64_t bytes = recipe.count * recipe.src.size + recipe.count * recipe.dst.size;
    cost_before_.push_back(cost_before_.back() + (bytes == 0 ? 0 : bytes + item_bytes));
  }
}

Position Schedule::start_of(int64_t index, int64_t count) const {
  if (index == 0) return {0};
  if (index == count) return {cost_before_.size() - 1};
  const auto at = static_cast<int64_t>(__int128{cost()} * index / count);
  const auto after = std::ranges::upper_bound(cost_before_, at);
  return {static_cast<size_t>(after - cost_before_.begin() - 1), at - after[-1],
          after[0] - after[-1]};
}

std::optional<Piece> Pieces::take() {
  for (int64_t first = next_; first < parts_;) {
    // Each start costs a tile that nobody has prefetched, so few are made while much is left.
    const int64_t end = first + std::max<int64_t>(1, (parts_ - first) / (2 * threads_));
    if (next_.compare_exchange_weak(first, end)) {
      return Piece{schedule_.start_of(first, parts_), schedule_.start_of(end, parts_)};
    }
  }
  return std::nullopt;
}

}  // namespace restride::cpu
