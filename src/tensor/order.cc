#include <algorithm>
#include <functional>
#include <numeric>
#include <tuple>

#include "core/layout.h"
#include "core/permutation.h"
#include "restride/detail/orders.h"

namespace restride {
namespace {

Dims checked_axes(Dims axes, const Dims& shape) {
  const auto rank = static_cast<int64_t>(shape.size());
  if (axes.size() != shape.size()) {
    fail(ErrorCode::value, "layout ", axes, " has ", axes.size(), " axes, but shape ", shape,
         " has ", rank);
  }
  const Dims given = axes;
  for (int64_t& axis : axes) {
    if (axis < -rank || axis >= rank) {
      fail(ErrorCode::axis, "layout ", given, " names axis ", axis, ", but shape ", shape,
           " has axes in [", -rank, ", ", rank, ")");
    }
    if (axis < 0) axis += rank;
  }
  for (int64_t* axis = axes.begin(); axis != axes.end(); ++axis) {
    if (std::find(axes.begin(), axis, *axis) != axis) {
      fail(ErrorCode::value, "layout ", given, " repeats axis ", *axis, "; shape ", shape,
           " needs each of its ", rank, " axes once");
    }
  }
  return axes;
}

}  // namespace

Format format_named(std::string_view name) {
  if (name == "contiguous") return Format::contiguous;
  if (name == "fortran") return Format::fortran;
  if (name == "channels_last") return Format::channels_last;
  if (name == "preserve") return Format::preserve;
  fail(ErrorCode::value, "unknown layout \"", name,
       "\"; expected contiguous, fortran, channels_last, preserve or a tuple of axes");
}

Dims c_order(size_t rank) {
  Dims order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Dims resolve_order(const Order& layout, const Dims& shape, const Dims* own) {
  if (shape.size() > max_rank) {
    fail(ErrorCode::value, "the tensor has rank ", shape.size(), "; the most is ", max_rank);
  }
  if (const Dims* axes = std::get_if<Dims>(&layout)) return checked_axes(*axes, shape);

  Dims order = c_order(shape.size());
  switch (std::get<Format>(layout)) {
    case Format::contiguous:
      break;
    case Format::fortran:
      std::ranges::reverse(order);
      break;
    case Format::channels_last:
      if (shape.size() < 3) {
        fail(ErrorCode::value, "layout channels_last needs a batch, a channel and at least one ",
             "spatial axis, but the shape is ", shape);
      }
      std::rotate(order.begin() + 1, order.begin() + 2, order.end());
      break;
    case Format::preserve:
      if (own == nullptr) {
        fail(ErrorCode::value, "layout preserve needs a tensor to take the layout from; use ",
             "empty_like");
      }
      return *own;
  }
  return order;
}

Dims order_of(const Layout& layout) {
  Dims order = c_order(layout.rank());
  Dims placed;
  for (const int64_t axis : order) {
    if (layout.byte_strides[axis] != 0) placed.push_back(axis);
  }
  // Of two axes with one stride, the one that is never stepped along lies inside the other.
  const auto outwardness = [&layout](int64_t axis) {
    const auto stride = static_cast<uint64_t>(layout.byte_strides[axis]);
    return std::tuple(std::min(stride, -stride), layout.shape[axis] > 1, -axis);
  };
  Dims sorted = placed;
  std::ranges::sort(sorted, std::greater(), outwardness);
  for (size_t i = 0; i < placed.size(); ++i) order[placed[i]] = sorted[i];
  return order;
}

Layout dense_layout(const Dims& shape, const Dims& order, Element element) {
  Layout layout = contiguous_layout(shape, element, lone_tensor);
  int64_t stride = element.size;
  for (size_t k = order.size(); k-- > 0;) {
    layout.byte_strides[order[k]] = stride;
    stride *= std::max<int64_t>(shape[order[k]], 1);
  }
  return layout;
}

bool is_dense(const Layout& layout, const Dims& order) noexcept {
  if (layout.count() == 0) return true;
  int64_t stride = layout.element.size;
  for (size_t k = order.size(); k-- > 0;) {
    const int64_t extent = layout.shape[order[k]];
    if (extent != 1 && layout.byte_strides[order[k]] != stride) return false;
    stride *= extent;
  }
  return true;
}

}  // namespace restride
