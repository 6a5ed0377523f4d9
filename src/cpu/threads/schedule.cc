#include "cpu/threads/schedule.h"

#include <algorithm>

#include "cpu/methods/nest.h"

namespace restride::cpu {
namespace {

// Beyond what the caches hold, memory sets the pace for any shape.
constexpr int64_t most_extra_bytes = 1 << 20;

// What an item takes in the caches beyond a plain copy of its `bytes`. No part of that is longer
// than the copy.
int64_t extra_bytes(const Recipe& recipe, int64_t bytes) {
  // For each element, and for each row after the first.
  constexpr int64_t gathered_bytes = 8;
  constexpr int64_t cast_bytes = 4;
  constexpr int64_t gathered_row_bytes = 32;
  constexpr int64_t row_bytes = 256;
  if (recipe.loops.empty()) return 0;
  const auto for_each = [&](int64_t count, int64_t each) {
    return std::min({bytes, most_extra_bytes, std::min(count, most_extra_bytes) * each});
  };
  const Loop& row = recipe.loops.back();
  const int64_t rows = recipe.count / row.extent - 1;
  if (row.src_stride != 0 && row.src_stride != recipe.src.size) {
    const int64_t gap = src_pitch(recipe.loops, recipe.src.size) - recipe.src.size;
    return for_each(recipe.count, gathered_bytes) + for_each(recipe.count, gap / 2) +
           for_each(rows, gathered_row_bytes);
  }
  const bool is_cast = recipe.src.dtype != recipe.dst.dtype;
  return std::max(for_each(rows, row_bytes), is_cast ? for_each(recipe.count, cast_bytes) : 0);
}

}  // namespace

Schedule::Schedule(const Batch& batch, int64_t item_bytes) {
  SmallVector<int64_t, 4> costs;
  for (const Recipe& recipe : batch.recipes) {
    const int64_t bytes = recipe.count * recipe.src.size + recipe.count * recipe.dst.size;
    costs.push_back(bytes == 0 ? 0 : item_bytes + bytes + extra_bytes(recipe, bytes));
  }
  cost_before_.reserve(batch.items.size() + 1);
  cost_before_.push_back(0);
  for (const Item& item : batch.items) {
    cost_before_.push_back(cost_before_.back() + costs[item.recipe]);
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
