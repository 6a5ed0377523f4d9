#include "restride/detail/regrouping.h"

#include <algorithm>
#include <cstddef>
#include <vector>

#include "core/layout.h"
#include "core/permutation.h"
#include "plan/operands.h"
#include "restride/copy.h"
#include "restride/detail/orders.h"
#include "tensor/pattern.h"
#include "tensor/promotion.h"

namespace restride {
namespace {

View split_view(const View& view, const Dims& shape) {
  View split(view.data, split_axes(view.layout, shape), view.device);
  split.writable = view.writable;
  return split;
}

void check_result(const View& dst, const Regrouping& regrouping, size_t item) {
  check_layout(dst.layout, {"dst", item});
  if (dst.layout.shape != regrouping.dst_shape) {
    fail(ErrorCode::value, Label{"dst", item}, " has shape ", dst.layout.shape,
         ", but the pattern gives ", regrouping.dst_shape);
  }
}

// The destination, with its axes split as the source's are, and in the source's order.
View as_source_sees(const View& dst, const Regrouping& regrouping, size_t item) {
  check_result(dst, regrouping, item);
  View split = split_view(dst, permuted(regrouping.extents, regrouping.perm));
  split.layout = permuted(split.layout, inverse_permutation(regrouping.perm));
  return split;
}

// `src` has these of the regrouping's extents. Gives it the axes of a result that is not merged.
View unmerged_source(const View& src, const Dims& extents, const Dims& perm, const Dims& unmerged) {
  View split = split_view(src, extents);
  split.layout = permuted(split.layout, perm);
  return split_view(split, unmerged);
}

// Scale and shift go with the unmerged results, so both sides take that shape.
void copy_each_unmerged(std::span<const View> srcs, std::span<const Regrouping> regroupings,
                        std::span<const View> dsts, const RunOptions& options) {
  std::vector<View> from, to;
  for (size_t i = 0; i < srcs.size(); ++i) {
    const Regrouping& each = regroupings[i];
    check_result(dsts[i], each, i);
    from.push_back(unmerged_source(srcs[i], each.extents, each.perm, each.unmerged));
    to.push_back(split_view(dsts[i], each.unmerged));
  }
  foreach_copy(to, from, options);
}

// The slice of a view at these steps along the axes where `part` has an extent of 1.
View slice_at(View view, const Dims& steps, const Dims& part) {
  for (size_t axis = 0; axis < part.size(); ++axis) {
    if (part[axis] != 1) continue;
    view.layout.shape[axis] = 1;
    if (view.data == nullptr) continue;
    view.data = static_cast<std::byte*>(view.data) + steps[axis] * view.layout.byte_strides[axis];
  }
  return view;
}

// The same for a stack, whose first so many extents count the sources. Each source has a slice of
// the result, and so of its scale and shift.
void copy_stack_unmerged(std::span<const View> srcs, const Regrouping& regrouping, size_t counting,
                         const View& dst, RunOptions options) {
  const ValueOptions& given = *options.values;
  check_counts(given, srcs.size());
  const Dims& whole = regrouping.unmerged;
  Dims extents = regrouping.extents, part = whole, result_axes(extents.size());
  for (size_t axis = 0, k = 0; axis < whole.size() && dst.layout.count() != 0; ++axis) {
    if (whole[axis] != 1) result_axes[regrouping.perm[k++]] = static_cast<int64_t>(axis);
  }
  for (size_t k = 0; k < counting; ++k) extents[k] = part[result_axes[k]] = 1;

  const View result = split_view(dst, whole);
  std::vector<View> from, to;
  PerOperand<std::vector<NumberOrView>> operands;
  for (size_t i = 0; i < srcs.size(); ++i) {
    Dims steps(whole.size());
    for (size_t k = counting, index = i; k-- > 0; index /= regrouping.extents[k]) {
      steps[result_axes[k]] = static_cast<int64_t>(index) % regrouping.extents[k];
    }
    from.push_back(unmerged_source(srcs[i], extents, regrouping.perm, part));
    to.push_back(slice_at(result, steps, part));
    const Dims blocks = checked_blocks(given, i, whole);
    for (size_t axis = 0; axis < steps.size(); ++axis) steps[axis] /= blocks[axis];
    for (size_t k = 0; k < operands.size(); ++k) {
      NumberOrView& operand = operands[k].emplace_back(operand_of(given, k, i));
      if (const View* const view = std::get_if<View>(&operand)) {
        check_operand_device(k, i, *view, whole, dst.device);
        operand =
            slice_at({view->data, checked_cells(given, k, i, whole), view->device}, steps, part);
      }
    }
  }
  const ValueOptions values{std::move(operands[0]), std::move(operands[1]), given.scale_block,
                            given.rounding, given.saturate};
  options.values = &values;
  foreach_copy(to, from, options);
}

Dims stacked_shape(std::span<const View> srcs) {
  if (srcs.empty()) fail(ErrorCode::value, "an empty list cannot be stacked: it has no shape");
  const Dims& first = srcs[0].layout.shape;
  for (size_t i = 0; i < srcs.size(); ++i) {
    check_layout(srcs[i].layout, {"src", i});
    if (srcs[i].layout.shape != first) {
      fail(ErrorCode::value, Label{"src", i}, " has shape ", srcs[i].layout.shape, ", but ",
           Label{"src", 0}, " has ", first, "; a list is stacked, so its shapes must be equal (",
           "batched_rearrange takes each tensor alone)");
    }
  }
  Dims shape{static_cast<int64_t>(srcs.size())};
  for (const int64_t extent : first) shape.push_back(extent);
  return shape;
}

}  // namespace

Regrouping Regrouping::inverse() const {
  return {dst_shape, permuted(extents, perm), inverse_permutation(perm), src_shape};
}

std::vector<Regrouping> regroupings_of(std::span<const View> srcs, std::string_view pattern,
                                       const AxisSizes& sizes) {
  const Pattern parsed(pattern, sizes);
  std::vector<Regrouping> regroupings;
  regroupings.reserve(srcs.size());
  for (size_t i = 0; i < srcs.size(); ++i) {
    check_layout(srcs[i].layout, {"src", i});
    regroupings.push_back(parsed.apply(srcs[i].layout.shape, i));
  }
  return regroupings;
}

Regrouping regrouping_of_stack(std::span<const View> srcs, std::string_view pattern,
                               const AxisSizes& sizes) {
  return Pattern(pattern, sizes).apply(stacked_shape(srcs), std::nullopt);
}

std::pair<NamedAxes, NamedAxes> sides_of(std::string_view pattern, const AxisSizes& sizes) {
  return Pattern(pattern, sizes).sides();
}

bool has_axis(std::string_view pattern, std::string_view name) {
  return std::ranges::any_of(tokenize(pattern),
                             [&](const Token& token) { return token.place.in(pattern) == name; });
}

Layout split_axes(const Layout& layout, const Dims& shape) {
  if (layout.count() == 0) return contiguous_layout(shape, layout.element, lone_tensor);
  Layout result{layout.element, shape, Dims(shape.size())};
  size_t axis = layout.rank();
  int64_t unsplit = 1;  // The factor of that axis's extent which is still to be handed out.
  int64_t stride = layout.element.size;
  for (size_t k = shape.size(); k-- > 0;) {
    while (unsplit == 1 && shape[k] != 1) {
      unsplit = layout.shape[--axis];
      stride = layout.byte_strides[axis];
    }
    result.byte_strides[k] = stride;
    unsplit /= shape[k];
    if (unsplit > 1) stride *= shape[k];
  }
  return result;
}

void regroup_each(std::span<const View> srcs, std::span<const Regrouping> regroupings,
                  std::span<const Element> elements, std::span<void* const> dsts,
                  const RunOptions& options) {
  if (srcs.empty()) return;
  if (options.values != nullptr) {
    std::vector<View> results;
    results.reserve(srcs.size());
    for (size_t i = 0; i < srcs.size(); ++i) {
      results.emplace_back(dsts[i], Layout::contiguous(regroupings[i].dst_shape, elements[i]),
                           srcs[i].device);
    }
    return copy_each_unmerged(srcs, regroupings, results, options);
  }
  std::vector<View> split;
  std::vector<Dims> perms;
  split.reserve(srcs.size());
  perms.reserve(srcs.size());
  for (size_t i = 0; i < srcs.size(); ++i) {
    split.push_back(split_view(srcs[i], regroupings[i].extents));
    perms.push_back(regroupings[i].perm);
  }
  if (std::ranges::count(elements, elements[0]) == std::ssize(elements)) {
    const Plan plan = cached_permute_plan(split, std::move(perms), elements[0]);
    return plan.run_fresh(split, dsts, options);
  }
  std::vector<View> results;
  results.reserve(srcs.size());
  for (size_t i = 0; i < srcs.size(); ++i) {
    results.emplace_back(
        contiguous_layout(permuted(split[i].layout.shape, perms[i]), elements[i], {"dst", i}),
        srcs[i].device);
  }
  Plan::permute(split, std::move(perms), results).run_fresh(split, dsts, options);
}

Element stacked_element(std::span<const View> srcs) {
  Element element = materialized(srcs[0].layout.element);
  for (const View& src : srcs) {
    if (materialized(src.layout.element) != element) {
      element = promote(element.dtype, src.layout.element.dtype);
    }
  }
  return element;
}

void regroup_stacked(std::span<const View> srcs, const Regrouping& regrouping, const View& dst,
                     const RunOptions& options) {
  // The first few of the stack's split axes count the sources, and the rest are each source's own.
  View part = as_source_sees(dst, regrouping, 0);
  const Layout whole = part.layout;
  size_t counting = 0;
  for (size_t counted = 1; whole.count() != 0 && counted < srcs.size(); ++counting) {
    counted *= whole.shape[counting];
  }
  if (options.values != nullptr)
    return copy_stack_unmerged(srcs, regrouping, counting, dst, options);
  part.layout.shape.assign(whole.shape.begin() + counting, whole.shape.end());
  part.layout.byte_strides.assign(whole.byte_strides.begin() + counting, whole.byte_strides.end());

  std::vector<View> split;
  std::vector<View> parts(srcs.size(), part);
  split.reserve(srcs.size());
  for (size_t i = 0; i < srcs.size(); ++i) {
    split.push_back(split_view(srcs[i], part.layout.shape));
    auto index = static_cast<int64_t>(i);
    for (size_t axis = counting; axis-- > 0 && part.data != nullptr;) {
      parts[i].data = static_cast<std::byte*>(parts[i].data) +
                      index % whole.shape[axis] * whole.byte_strides[axis];
      index /= whole.shape[axis];
    }
  }
  foreach_copy(parts, split, options);
}

void rearrange_into(std::span<const View> srcs, std::string_view pattern, const View& dst,
                    const AxisSizes& sizes, const RunOptions& options) {
  regroup_stacked(srcs, regrouping_of_stack(srcs, pattern, sizes), dst, options);
}

void batched_rearrange_into(std::span<const View> srcs, std::string_view pattern,
                            std::span<const View> dsts, const AxisSizes& sizes,
                            const RunOptions& options) {
  const std::vector<Regrouping> regroupings = regroupings_of(srcs, pattern, sizes);
  if (srcs.size() != dsts.size()) {
    fail(ErrorCode::value, "got ", srcs.size(), " sources and ", dsts.size(),
         " destinations; expected as many of each");
  }
  if (options.values != nullptr) return copy_each_unmerged(srcs, regroupings, dsts, options);
  std::vector<View> split_srcs, split_dsts;
  for (size_t i = 0; i < srcs.size(); ++i) {
    split_srcs.push_back(split_view(srcs[i], regroupings[i].extents));
    split_dsts.push_back(as_source_sees(dsts[i], regroupings[i], i));
  }
  foreach_copy(split_dsts, split_srcs, options);
}

}  // namespace restride
