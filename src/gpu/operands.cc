#include "gpu/operands.h"

#include <algorithm>
#include <bit>

#include "gpu/parts.h"

namespace restride::gpu {
namespace {

// By Granlund and Montgomery's theorem, it is exact for every number of 63 bits.
Divisor divisor_of(int64_t number) {
  const u64 shift = std::bit_width(static_cast<u64>(number) - 1);
  return {static_cast<u64>((static_cast<unsigned __int128>(1) << (63 + shift)) / number) + 1,
          shift};
}

// A number is rounded on the host, to the precision of the item's arithmetic.
Element element_of(const Batch& batch, size_t item, size_t operand) {
  const Recipe& recipe = batch.recipe_of(item);
  return batch.operands_of(item)->elements[operand].value_or(
      part_of(arithmetic_dtype(recipe.src.dtype, recipe.dst.dtype)));
}

}  // namespace

u32 mode_of_values(const Batch& batch, size_t item) {
  if (batch.values == nullptr) return 0;
  const auto [rounding, saturate] = batch.values->rule;
  u32 mode = batch.operands_of(item) != nullptr ? OPERANDS : 0;
  if (rounding != Rounding::trunc) mode |= rounding == Rounding::nearest ? NEAREST : UPWARD;
  if (saturate) mode |= *saturate ? SATURATED : UNSATURATED;
  return mode;
}

bool operands_allow_lanes(const Batch& batch, size_t item, int lanes) {
  const OperandNest* const nest = batch.operands_of(item);
  if (nest == nullptr || nest->loops.empty()) return true;
  const int64_t size = batch.recipe_of(item).dst.size;
  const OperandLoop& inner = nest->loops.back();
  const auto is_aligned = [&](const OperandLoop& loop) {
    return inner.extent % lanes == 0 && loop.dst_stride % (lanes * size) == 0;
  };
  return inner.dst_stride == size &&
         (inner.block == 1 || (inner.block | inner.phase) % lanes == 0) &&
         std::all_of(nest->loops.begin(), &inner, is_aligned);
}

KnownBits operand_formats(const Batch& batch) {
  KnownBits formats;
  for (size_t i = 0; i < batch.items.size(); ++i) {
    for (size_t k = 0; k < operand_names.size() && batch.operands_of(i) != nullptr; ++k) {
      const Element element = element_of(batch, i, k);
      formats.include(format_of(element, element.size));
    }
  }
  return formats;
}

bool has_unaligned_cells(const Batch& batch, const ValueOptions& values) {
  for (size_t i = 0; i < batch.items.size(); ++i) {
    for (size_t k = 0; k < operand_names.size(); ++k) {
      const View* const view = std::get_if<View>(&operand_of(values, k, i));
      if (view == nullptr) continue;
      const OperandNest& nest = *batch.operands_of(i);
      u64 bits = reinterpret_cast<u64>(view->data) + nest.offsets[k];
      for (const OperandLoop& loop : nest.loops) bits |= loop.strides[k];
      if (bits % view->layout.element.size != 0) return true;
    }
  }
  return false;
}

OperandTables::OperandTables(const Batch& batch) : batch_(batch) {
  if (batch.values == nullptr) return;
  for (const OperandNest& nest : batch.values->nests) {
    first_loops_.push_back(loops_.size());
    for (const OperandLoop& loop : nest.loops) {
      loops_.push_back({divisor_of(loop.dst_stride),
                        divisor_of(loop.block),
                        static_cast<u64>(loop.dst_stride),
                        static_cast<u64>(loop.phase),
                        {loop.strides[0], loop.strides[1]}});
    }
  }
}

ItemOperands OperandTables::row_of(size_t item, Buffers buffers, u64 loops_address) const {
  ItemOperands row{};
  const OperandNest* const nest = batch_.operands_of(item);
  if (nest == nullptr) return row;
  row.dst = reinterpret_cast<u64>(buffers.dst[item]) + batch_.items[item].dst_offset;
  row.loops = loops_address + first_loops_[batch_.values->nest_index[item]] * sizeof(CellLoop);
  row.rank = static_cast<u32>(nest->loops.size());
  for (size_t k = 0; k < operand_names.size(); ++k) {
    const Element element = element_of(batch_, item, k);
    row.formats[k] = format_of(element, element.size);
    if (row.rank > 0 && nest->loops.back().block == 1) {
      row.lane_steps[k] = nest->loops.back().strides[k];
    }
    const NumberOrView& operand = operand_of(*buffers.values, k, item);
    if (const View* const view = std::get_if<View>(&operand)) {
      row.first_cells[k] = reinterpret_cast<u64>(view->data) + nest->offsets[k];
    } else {
      const double number = number_of(operand, k);
      row.numbers[k] = element.size == sizeof number
                           ? std::bit_cast<u64>(number)
                           : std::bit_cast<u32>(static_cast<float>(number));
    }
  }
  return row;
}

}  // namespace restride::gpu
