// Items that move as one small tile. Starting a panel would cost more than moving them, so their
// tables are made with the plan, and where several follow each other a short loop moves them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "cpu/tile_tables.h"

namespace restride::cpu {

struct SmallItem {
  TileTables tables;  ///< For staging. They serve a dense destination of the same dtype as well.
  Element src;
  Element dst;
  int64_t dst_step;
  int64_t count;
  /// What is worth prefetching: nothing of a tensor that is mostly gaps.
  Reach src_fetch;
  Reach dst_fetch;
  bool dense;  ///< The destination is one contiguous run.
};

/// Items [first, end).
struct ItemRange {
  size_t first;
  size_t end;
};

class SmallItems {
 public:
  SmallItems() = default;
  /// The tilings are those of the batch's recipes, and outlive this.
  SmallItems(const Batch& batch, std::span<const std::optional<Tiling>> tilings,
             const Kernels& kernels);

  /// The stretches of the batch that hold only small and empty items, in order.
  std::span<const ItemRange> stretches() const { return stretches_; }
  /// For a recipe of such an item. An empty one has a count of 0.
  const SmallItem& operator[](uint32_t recipe) const { return items_[recipe]; }

 private:
  void find_stretches(const Batch& batch, std::span<const std::optional<Tiling>> tilings);

  std::vector<ItemRange> stretches_;
  std::vector<SmallItem> items_;
  std::unique_ptr<int64_t[]> offsets_;
};

}  // namespace restride::cpu
