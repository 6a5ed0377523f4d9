// Scale and shift are an item's two *operands*. They leave its recipe as it is, so every method
// moves it in the usual way, and finds their values from the place in the destination that it has
// reached.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/scaling.h"
#include "restride/detail/message.h"
#include "restride/values.h"

namespace restride {

/// Something of the scale, and then of the shift.
template <class T>
using PerOperand = std::array<T, 2>;

inline constexpr PerOperand<const char*> operand_names = {"scale", "shift"};

inline const NumberOrView& operand_of(const ValueOptions& values, size_t operand, size_t item) {
  return (operand == 0 ? values.scale : values.shift)[item];
}

/// For an operand that is no tensor. A missing shift is -0, since adding 0 would lose that sign.
inline double number_of(const NumberOrView& given, size_t operand) {
  const double* const number = std::get_if<double>(&given);
  return number != nullptr ? *number : operand == 0 ? 1 : -0.0;
}

/// Calls visit(operand, item, view) for each scale and shift that is a tensor; once if all share
/// it.
template <class Visit>
void for_each_tensor(const ValueOptions& values, size_t items, Visit visit) {
  for (size_t k = 0; k < operand_names.size(); ++k) {
    const PerItem<NumberOrView>& each = k == 0 ? values.scale : values.shift;
    for (size_t i = 0; i < std::min(each.size(), items); ++i) {
      if (const View* const view = std::get_if<View>(&each[i])) visit(k, i, *view);
    }
  }
}

/// Step i of this loop reads *cell* (i + phase) / block of both operands. Strides are in bytes.
struct OperandLoop {
  bool operator==(const OperandLoop&) const = default;
  bool is_constant() const { return strides[0] == 0 && strides[1] == 0; }

  int64_t extent;
  int64_t dst_stride;
  int64_t block;
  int64_t phase;
  PerOperand<int64_t> strides;  ///< From cell to cell.
};

struct OperandNest {
  bool operator==(const OperandNest&) const = default;

  PerOperand<std::optional<Element>> elements;  ///< Nullopt unless it is a tensor.
  PerOperand<int64_t> offsets = {};             ///< Of the cell where the item's loops start.
  /// Outermost first, and none if no operand varies. Each stride in the destination passes all that
  /// the inner loops reach, so divisions take an offset there apart.
  SmallVector<OperandLoop, 2> loops;
};

/// All of a ValueOptions but its numbers and addresses, for one batch.
struct Values {
  static constexpr uint32_t no_nest = UINT32_MAX;

  /// Null for an item that has neither operand.
  const OperandNest* nest_of(size_t item) const {
    return nest_index[item] == no_nest ? nullptr : &nests[nest_index[item]];
  }

  CastRule rule;
  std::vector<OperandNest> nests;  ///< Equal neighbours share one.
  std::vector<uint32_t> nest_index;
};

/// True if a copy with these is any other than one without.
bool changes_values(const ValueOptions& values);

/// True if both give the same Values.
bool differ_only_in_data(const ValueOptions& a, const ValueOptions& b);

/// Throws unless each list has an entry for each of so many items.
void check_counts(const ValueOptions& values, size_t count);

/// The size of the item's blocks along each axis of its result. Throws if they do not fit.
Dims checked_blocks(const ValueOptions& values, size_t item, const Dims& result);

/// The layout of one of the item's operands, which is a tensor, with an entry for each block.
/// Throws unless it is real, and broadcasts so.
Layout checked_cells(const ValueOptions& values, size_t operand, size_t item, const Dims& result);

/// For a message: "the scale for src[1] has shape (3,)".
Message mention_operand(size_t operand, size_t item, const Layout& layout);

/// Throws unless that operand is on the device of the item's result.
inline void check_operand_device(size_t operand, size_t item, const View& view, const Dims& result,
                                 Device device) {
  if (view.device == device) return;
  fail(ErrorCode::value, mention_operand(operand, item, view.layout), " and is on ", view.device,
       ", but the result of shape ", result, " is on ", device);
}

/// For an item that has an operand, and a destination that is checked.
OperandNest describe_operands(const ValueOptions& values, size_t item, const Layout& dst);

}  // namespace restride
