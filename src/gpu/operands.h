// The tables from which the kernel finds an item's scale and shift. As on the CPU, it goes by the
// place in the destination, so tasks and maps are the same with them and without.
#pragma once

#include <cstddef>
#include <vector>

#include "gpu/variant.h"
#include "plan/backend.h"

namespace restride::gpu {

/// The bits of an item's mode that come from the batch's Values.
u32 mode_of_values(const Batch& batch, size_t item);

/// True if all elements of any aligned access of so many lie in one step of the item's outer
/// operand loops, and in one cell or in cells of their own.
bool operands_allow_lanes(const Batch& batch, size_t item, int lanes);

KnownBits operand_formats(const Batch& batch);

/// True if a cell of some item is not aligned to its size.
bool has_unaligned_cells(const Batch& batch, const ValueOptions& values);

class OperandTables {
 public:
  explicit OperandTables(const Batch& batch);

  /// Those of all nests. They hold no address, so they serve every run.
  const std::vector<CellLoop>& loops() const { return loops_; }
  /// For a copy of loops() at that address. Expects the default floating-point mode.
  ItemOperands row_of(size_t item, Buffers buffers, u64 loops_address) const;

 private:
  const Batch& batch_;
  std::vector<CellLoop> loops_;
  std::vector<size_t> first_loops_;  // Of each nest.
};

}  // namespace restride::gpu
