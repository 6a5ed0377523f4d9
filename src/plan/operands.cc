#include "plan/operands.h"

#include <algorithm>
#include <ranges>

#include "core/layout.h"
#include "plan/loops.h"

namespace restride {
namespace {

template <class T, class Same>
bool are_all_same(const PerItem<T>& a, const PerItem<T>& b, Same same) {
  if (a.shared() != b.shared() || a.size() != b.size()) return false;
  for (size_t i = 0; i < a.size(); ++i) {
    if (!same(a[i], b[i])) return false;
  }
  return true;
}

bool have_one_layout(const NumberOrView& a, const NumberOrView& b) {
  const View* const view = std::get_if<View>(&a);
  return a.index() == b.index() && (view == nullptr || view->layout == std::get<View>(b).layout);
}

// The loop that does the work of both, if there is one. A constant inner loop becomes part of the
// outer one's blocks, so a scale for each row or plane takes one loop.
std::optional<OperandLoop> fused(const OperandLoop& outer, const OperandLoop& inner) {
  using Wide = __int128;
  if (outer.dst_stride != Wide{inner.extent} * inner.dst_stride) return std::nullopt;
  OperandLoop both = inner;
  both.extent *= outer.extent;
  if (inner.is_constant() && !outer.is_constant()) {
    both.block = outer.block * inner.extent;
    both.phase = outer.phase * inner.extent;
    both.strides = outer.strides;
    return both;
  }
  const Wide cells = inner.extent / inner.block;
  const bool goes_on = outer.block == 1 && inner.extent % inner.block == 0 &&
                       outer.strides[0] == cells * inner.strides[0] &&
                       outer.strides[1] == cells * inner.strides[1];
  return goes_on ? std::optional(both) : std::nullopt;
}

// As the planner does, it walks an axis from its other end if that goes backwards in the
// destination.
void turn_around(OperandLoop& loop, PerOperand<int64_t>& offsets) {
  for (size_t k = 0; k < offsets.size(); ++k) {
    offsets[k] += (loop.extent - 1) / loop.block * loop.strides[k];
    loop.strides[k] = -loop.strides[k];
  }
  loop.dst_stride = -loop.dst_stride;
  loop.phase = loop.block - 1 - (loop.extent - 1) % loop.block;
}

}  // namespace

bool changes_values(const ValueOptions& values) { return !differ_only_in_data(values, {}); }

bool differ_only_in_data(const ValueOptions& a, const ValueOptions& b) {
  return a.rounding == b.rounding && a.saturate == b.saturate && a.scale_block == b.scale_block &&
         are_all_same(a.scale, b.scale, have_one_layout) &&
         are_all_same(a.shift, b.shift, have_one_layout);
}

void check_counts(const ValueOptions& values, size_t count) {
  check_count(values.scale, "scale", count);
  check_count(values.shift, "shift", count);
  check_count(values.scale_block, "scale_block", count);
}

Dims checked_blocks(const ValueOptions& values, size_t item, const Dims& result) {
  const Dims& blocks = values.scale_block[item];
  if (blocks.empty()) return Dims(result.size(), 1);
  if (blocks.size() != result.size() || std::ranges::min(blocks) < 1) {
    fail(ErrorCode::value, "scale_block is ", blocks, ", but the result of ", Label{"src", item},
         " has shape ", result, "; expected a size of 1 or more for each axis");
  }
  return blocks;
}

Message mention_operand(size_t operand, size_t item, const Layout& layout) {
  return message_of("the ", operand_names[operand], " for ", Label{"src", item}, " has shape ",
                    layout.shape);
}

Layout checked_cells(const ValueOptions& values, size_t operand, size_t item, const Dims& result) {
  const Layout& given = std::get<View>(operand_of(values, operand, item)).layout;
  check_layout(given, {operand_names[operand], item});
  if (given.element.dtype == DType::opaque || is_complex(given.element.dtype)) {
    fail(ErrorCode::type, mention_operand(operand, item, given), " and holds ", given.element,
         ", but the result of shape ", result, " needs real numbers");
  }
  Layout cells{given.element, checked_blocks(values, item, result), Dims(result.size())};
  for (size_t axis = 0; axis < result.size(); ++axis) {
    cells.shape[axis] = result[axis] == 0 ? 0 : (result[axis] - 1) / cells.shape[axis] + 1;
  }
  // Shapes are matched from their last axes.
  for (size_t back = 1; back <= given.rank(); ++back) {
    const int64_t extent = given.shape[given.rank() - back];
    if (extent == 1) continue;
    if (back > cells.rank() || extent != cells.shape[cells.rank() - back]) {
      const Dims& blocks = values.scale_block[item];
      fail(ErrorCode::value, mention_operand(operand, item, given),
           ", which does not broadcast to ",
           blocks.empty() ? "" : concat(cells.shape, ", the blocks of ", blocks, " in "),
           "the result's shape ", result);
    }
    cells.byte_strides[cells.rank() - back] = given.byte_strides[given.rank() - back];
  }
  return cells;
}

OperandNest describe_operands(const ValueOptions& values, size_t item, const Layout& dst) {
  const Dims blocks = checked_blocks(values, item, dst.shape);
  OperandNest nest;
  SmallVector<OperandLoop, 6> loops;
  for (size_t axis = 0; axis < dst.rank(); ++axis) {
    loops.push_back({dst.shape[axis], dst.byte_strides[axis], blocks[axis], 0, {}});
  }
  for (size_t k = 0; k < nest.elements.size(); ++k) {
    if (!std::holds_alternative<View>(operand_of(values, k, item))) continue;
    const Layout cells = checked_cells(values, k, item, dst.shape);
    nest.elements[k] = cells.element;
    for (size_t axis = 0; axis < dst.rank(); ++axis) {
      loops[axis].strides[k] = cells.byte_strides[axis];
    }
  }
  if (dst.count() == 0 || std::ranges::all_of(loops, &OperandLoop::is_constant)) return nest;

  loops.resize(std::ranges::remove(loops, 1, &OperandLoop::extent).begin() - loops.begin());
  for (OperandLoop& loop : loops) {
    if (loop.is_constant()) loop.block = 1;
    if (loop.dst_stride < 0) turn_around(loop, nest.offsets);
  }
  std::ranges::sort(loops, {}, &OperandLoop::dst_stride);
  for (int64_t reach = 0; const OperandLoop& loop : loops) {
    if (loop.dst_stride <= reach) {
      fail(ErrorCode::value, Label{"dst", item}, " has shape ", dst.shape, " and byte strides ",
           dst.byte_strides, ", whose axes interleave; its scale and shift must be constant");
    }
    reach += (loop.extent - 1) * loop.dst_stride;
    const auto both = nest.loops.empty() ? std::nullopt : fused(loop, nest.loops.back());
    both ? void(nest.loops.back() = *both) : nest.loops.push_back(loop);
  }
  std::ranges::reverse(nest.loops);
  return nest;
}

}  // namespace restride
