#include "restride/detail/regrouping.h"

#include <algorithm>
#include <cstddef>
#include <vector>

#include "core/layout.h"
#include "core/permutation.h"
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

// The destination, with its axes split as the source's are, and in the source's order.
View as_source_sees(const View& dst, const Regrouping& regrouping, size_t item) {
  check_layout(dst.layout, {"dst", item});
  if (dst.layout.shape != regrouping.dst_shape) {
    fail(ErrorCode::value, Label{"dst", item}, " has shape ", dst.layout.shape,
         ", but the pattern gives ", regrouping.dst_shape);
  }
  View split = split_view(dst, permuted(regrouping.extents, regrouping.perm));
  split.layout = permuted(split.layout, inverse_permutation(regrouping.perm));
  return split;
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
  std::vector<View> split_srcs, split_dsts;
  for (size_t i = 0; i < srcs.size(); ++i) {
    split_srcs.push_back(split_view(srcs[i], regroupings[i].extents));
    split_dsts.push_back(as_source_sees(dsts[i], regroupings[i], i));
  }
  foreach_copy(split_dsts, split_srcs, options);
}

}  // namespace restride
