// Reads an item's scale and shift for the places in its destination that the epilogue comes to.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/kernels/kernels.h"
#include "cpu/values/route.h"
#include "plan/operands.h"

namespace restride::cpu {

/// What one item of a run has of a ValueOptions.
struct ItemValues {
  CastRule rule = {};
  const OperandNest* nest = nullptr;  ///< Null if it has no operand.
  const ValueOptions* options = nullptr;
  size_t item = 0;
  const std::byte* dst = nullptr;  ///< Where its loops start.
};

class OperandReader {
 public:
  /// It will give values of `precision`, which is float32 or float64.
  void prepare(const Stages& stages, const ItemValues& values, DType precision);

  /// Those of the element at `place` and of some that follow it, `most` at most. They last until
  /// the next call.
  Cells at(const std::byte* place, int64_t most);

  /// True if most calls of at() give several lines' worth.
  bool has_long_stretches() const { return repeats_ || inner_.extent >= 2 * line_bytes; }

 private:
  // One operand, and the last cells of it that could not be read where they are.
  struct Operand {
    /// A kernel is given up to so many bytes of them past the end of a row.
    static constexpr int64_t stretch_bytes = 4 << 10;
    static constexpr int64_t most_row_bytes = 32 << 10;

    const std::byte* data;
    Element element;
    Route route;
    const std::byte* first;  // The cell that `values` starts with.
    int64_t held;
    double number;  // What `data` points to, unless it is a tensor.
    alignas(line_bytes) std::byte values[most_row_bytes + stretch_bytes];
    alignas(line_bytes) std::byte spelled[stretch_bytes + line_bytes];  // See spell_out.
  };

  // The cells that start at a place, in the innermost loop.
  struct Row {
    PerOperand<const std::byte*> first;
    int64_t step;        // The place's.
    int64_t outer_left;  // The steps that the next loop still takes with these cells.
  };

  bool holds_blocks() const;
  Row locate(const std::byte* place) const;
  Cells by_blocks(const Row& row, int64_t most);
  Cells spell_out(const Cells& blocks);
  Cells by_elements(const Row& row, int64_t most);
  void convert(const Operand& operand, const std::byte* from, int64_t stride, std::byte* to,
               int64_t count);
  const std::byte* hold(Operand& operand, const std::byte* first, int64_t stride, int64_t period,
                        int64_t count);

  const OperandNest* nest_ = nullptr;
  const std::byte* dst_ = nullptr;
  OperandLoop inner_ = {};
  bool repeats_ = false;  // The innermost loop can be held, and the next one reads the same cells.
  bool has_one_row_ = false;  // All do.
  int64_t size_ = 0;
  PerOperand<Operand> operands_;
  Chunk chunks_[2];
};

}  // namespace restride::cpu
