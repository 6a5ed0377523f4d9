// Where a batch would write a byte twice, which is an error, or write a byte that it also reads,
// which costs a temporary. Addresses are only compared here, never followed.
#pragma once

#include <cstddef>
#include <vector>

#include "core/region.h"
#include "plan/backend.h"
#include "plan/batch.h"
#include "restride/detail/message.h"

namespace restride {

/// Throws if two elements of the recipe's destination share a byte.
void check_dst_elements_apart(const Recipe& recipe, Label label);

/// Throws if the destinations of two blocks share a byte of their one buffer.
void check_blocks_apart(const Batch& batch);

/// The bytes that an item writes. Expects one that is not empty.
Region dst_region(const Batch& batch, Buffers buffers, size_t item);

/// Throws if a destination may overwrite a scale or a shift, which a run reads again and again.
void check_operands_apart(const Batch& batch, Buffers buffers);

/// An item that copies the very same source into the very same destination as an earlier one.
struct Repeat {
  bool operator==(const Repeat&) const = default;

  size_t item;
  size_t original;
};

/// Why a batch cannot just run. Both lists are in rising order of items.
struct Hazards {
  bool empty() const { return overwritten.empty() && repeats.empty(); }

  std::vector<size_t> overwritten;  ///< The items whose source a destination may overwrite.
  std::vector<Repeat> repeats;      ///< These are left out, as tied weights are copied once.
};

/// Throws if two destinations share a byte, except for repeats, and for blocks, which
/// check_blocks_apart has covered.
Hazards find_hazards(const Batch& batch, Buffers buffers);

}  // namespace restride
