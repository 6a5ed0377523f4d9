#include "tensor/regrouping.h"

#include <algorithm>
#include <cstddef>
#include <vector>

#include "core/layout.h"
#include "core/permutation.h"
#include "restride/copy.h"
#include "tensor/order.h"
#include "tensor/promotion.h"

namespace restride {
namespace {

View split_view(const View& view, const Dims& shape) {
  return {view.data, split_axes(view.layout, shape), view.device};
}

}  // namespace

Regrouping Regrouping::inverse() const {
  return {dst_shape, permuted(extents, perm), inverse_permutation(perm), src_shape};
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
                  std::span<const Element> elements, std::span<void* const> dsts, Stream stream) {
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
    return plan.run_fresh(split, dsts, {.stream = stream});
  }
  std::vector<View> results;
  results.reserve(srcs.size());
  for (size_t i = 0; i < srcs.size(); ++i) {
    results.emplace_back(
        contiguous_layout(permuted(split[i].layout.shape, perms[i]), elements[i], {"dst", i}),
        srcs[i].device);
  }
  Plan::permute(split, std::move(perms), results).run_fresh(split, dsts, {.stream = stream});
}

Dims stacked_shape(std::span<const View> srcs) {
  if (srcs.empty()) fail(ErrorCode::value, "an empty list cannot be stacked: it has no shape");
  const Dims& first = srcs[0].layout.shape;
  for (size_t i = 1; i < srcs.size(); ++i) {
    if (srcs[i].layout.shape != first) {
      fail(ErrorCode::value, Label{"src", i}, " has shape ", srcs[i].layout.shape,
           ", but src[0] has ", first, "; a list is stacked, so its shapes must be equal (",
           "batched_rearrange takes each tensor alone)");
    }
  }
  Dims shape{static_cast<int64_t>(srcs.size())};
  for (const int64_t extent : first) shape.push_back(extent);
  return shape;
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

void regroup_stacked(std::span<const View> srcs, const Regrouping& regrouping, Element element,
                     void* dst, Stream stream) {
  // The result's memory, seen with the split axes of the stack. The first few of those count the
  // sources, and the rest are each source's own.
  const Layout whole = dense_layout(regrouping.extents, regrouping.perm, element);
  const bool empty = whole.count() == 0;
  size_t counting = 0;
  for (size_t counted = 1; !empty && counted < srcs.size(); ++counting) {
    counted *= whole.shape[counting];
  }
  const Layout part{element,
                    {whole.shape.begin() + counting, whole.shape.end()},
                    {whole.byte_strides.begin() + counting, whole.byte_strides.end()}};

  std::vector<View> split;
  std::vector<void*> starts;
  split.reserve(srcs.size());
  starts.reserve(srcs.size());
  for (size_t i = 0; i < srcs.size(); ++i) {
    split.push_back(split_view(srcs[i], part.shape));
    auto* start = static_cast<std::byte*>(dst);
    auto index = static_cast<int64_t>(i);
    for (size_t axis = counting; axis-- > 0;) {
      start += index % whole.shape[axis] * whole.byte_strides[axis];
      index /= whole.shape[axis];
    }
    starts.push_back(start);
  }
  const std::vector<View> parts(srcs.size(), View(part, srcs[0].device));
  Plan::copy(split, parts).run_fresh(split, starts, {.stream = stream});
}

}  // namespace restride
