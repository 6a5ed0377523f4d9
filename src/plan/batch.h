// The planner's product: a batch of strided copies, as integers alone. It has no pointer and no
// device, so each back end compiles it in its own way and it runs on any memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "plan/loops.h"
#include "plan/operands.h"
#include "restride/dtype.h"

namespace restride {

/// The bytes [low, high) around the element where an item's loops start.
struct Reach {
  bool operator==(const Reach&) const = default;

  int64_t low = 0;
  int64_t high = 0;
};

/// How one kind of item moves. Items that differ only in their addresses share a recipe.
struct Recipe {
  /// Expects normalised loops. Clears the flags of the elements that make no difference, so that
  /// src == dst exactly when an unscaled copy moves plain bits.
  Recipe(Element src, Element dst, LoopNest loops);

  bool operator==(const Recipe&) const = default;

  Element src;
  Element dst;
  LoopNest loops;
  int64_t count = 1;  ///< Elements; 0 for an empty item.
  Reach src_reach;
  Reach dst_reach;
};

struct Item {
  /// The bytes from the item's buffers to the element where its loops start.
  int64_t src_offset;
  int64_t dst_offset;
  uint32_t recipe;
};

struct Sums;  // See sums.h.

struct Batch {
  const Recipe& recipe_of(size_t item) const { return recipes[items[item].recipe]; }
  /// Which of a run's buffers an item lies in, on each side.
  size_t buffer_of(size_t item) const { return shares_buffers ? 0 : item; }
  /// Null for an item that has neither scale nor shift.
  const OperandNest* operands_of(size_t item) const {
    return values != nullptr ? values->nest_of(item) : nullptr;
  }

  std::vector<Recipe> recipes;
  /// In the caller's order, empty ones too, so that an index here is the caller's index.
  std::vector<Item> items;
  /// True for blocks, which all lie in one source buffer and one destination buffer.
  bool shares_buffers = false;
  int64_t src_bytes = 0;
  int64_t dst_bytes = 0;
  std::shared_ptr<const Values> values;  ///< Null unless a ValueOptions changes them.
  /// Unless null, each item's values are a sum, and only its recipe's destination counts.
  std::shared_ptr<const Sums> sums;
};

/// One side of a recipe, with an axis for each loop.
Layout layout_of(const Recipe& recipe, Element element, int64_t Loop::*stride);

/// Collects items, and finds the ones whose recipes are equal.
class BatchBuilder {
 public:
  explicit BatchBuilder(size_t item_count, bool shares_buffers = false);

  /// Throws if the batch grows past what 63 bits count.
  void add(Recipe recipe, int64_t src_offset, int64_t dst_offset);
  /// Normalises a copy between checked layouts of one shape, which start at these offsets.
  void add(const Layout& src, const Layout& dst, int64_t src_offset = 0, int64_t dst_offset = 0);
  /// Adds the last item again.
  void repeat();
  /// The recipe of the last item.
  const Recipe& last_recipe() const { return batch_.recipes[batch_.items.back().recipe]; }

  Batch finish() && { return std::move(batch_); }

 private:
  void push(Item item);
  uint32_t intern(Recipe&& recipe);
  uint32_t& slot_for(const Recipe& recipe);

  Batch batch_;
  std::vector<uint32_t> slots_;  // An open hash table of recipe indices, each plus one.
};

}  // namespace restride
