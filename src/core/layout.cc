#include "core/layout.h"

#include <algorithm>
#include <limits>

namespace restride {
namespace {

void check_shape(const Dims& shape, Element element, Label label) {
  check_element(element, label);
  if (shape.size() > max_rank) {
    fail(ErrorCode::value, label, " has rank ", shape.size(), "; the most is ", max_rank);
  }
  // Extents of 0 count as 1, so that an empty tensor's strides fit too.
  int64_t bytes = std::max(element.size, 1);
  for (const int64_t extent : shape) {
    if (extent < 0) fail(ErrorCode::value, label, " has shape ", shape, " with a negative extent");
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes)) {
      fail(ErrorCode::value, label, " has shape ", shape, ", whose size overflows 63 bits");
    }
  }
}

[[noreturn]] void fail_strides_overflow(const Dims& shape, const Dims& strides, Label label) {
  fail(ErrorCode::value, label, " has shape ", shape, " and strides ", strides,
       ", whose reach overflows 63 bits");
}

}  // namespace

void check_element(Element element, Label label) {
  if (!detail::is_known(element.dtype)) {
    fail(ErrorCode::type, label, " has the unknown dtype ", static_cast<int>(element.dtype));
  }
  const bool opaque = element.dtype == DType::opaque;
  if (opaque ? element.size < 0 : element.size != size_of(element.dtype)) {
    fail(ErrorCode::type, label, " is ", name_of(element.dtype), " with an element size of ",
         element.size);
  }
  const bool has_no_sign =
      opaque || element.dtype == DType::boolean || element.dtype == DType::float8_e8m0fnu;
  if ((opaque && element.swapped) || (element.negated && has_no_sign)) {
    fail(ErrorCode::type, label, " is ", name_of(element.dtype), ", which cannot be stored ",
         element.negated ? "negated" : "swapped");
  }
}

void check_layout(const Layout& layout, Label label) {
  check_shape(layout.shape, layout.element, label);
  if (layout.byte_strides.size() != layout.rank()) {
    fail(ErrorCode::value, label, " has shape ", layout.shape, " but ", layout.byte_strides.size(),
         " strides");
  }
  int64_t reach = layout.element.size;
  for (size_t axis = 0; axis < layout.rank(); ++axis) {
    if (layout.shape[axis] <= 1) continue;
    const int64_t stride = layout.byte_strides[axis];
    int64_t distance = 0;
    if (stride == std::numeric_limits<int64_t>::min() ||
        __builtin_mul_overflow(std::abs(stride), layout.shape[axis] - 1, &distance) ||
        __builtin_add_overflow(reach, distance, &reach)) {
      fail_strides_overflow(layout.shape, layout.byte_strides, label);
    }
  }
}

Layout contiguous_layout(Dims shape, Element element, Label label) {
  check_shape(shape, element, label);
  Layout layout{element, std::move(shape), {}};
  layout.byte_strides.resize(layout.rank());
  int64_t stride = element.size;
  for (size_t axis = layout.rank(); axis-- > 0;) {
    layout.byte_strides[axis] = stride;
    stride *= std::max<int64_t>(layout.shape[axis], 1);
  }
  return layout;
}

Layout strided_layout(Dims shape, const Dims& strides, Element element, Label label) {
  Layout layout{element, std::move(shape), strides};
  for (int64_t& stride : layout.byte_strides) {
    if (__builtin_mul_overflow(stride, element.size, &stride)) {
      fail_strides_overflow(layout.shape, strides, label);
    }
  }
  check_layout(layout, label);
  return layout;
}

bool is_c_contiguous(const Layout& layout) noexcept {
  if (layout.count() == 0) return true;
  int64_t stride = layout.element.size;
  for (size_t axis = layout.rank(); axis-- > 0;) {
    if (layout.shape[axis] != 1 && layout.byte_strides[axis] != stride) return false;
    stride *= layout.shape[axis];
  }
  return true;
}

Layout Layout::contiguous(Dims shape, Element element) {
  return contiguous_layout(std::move(shape), element, lone_tensor);
}

Layout Layout::strided(Dims shape, const Dims& strides, Element element) {
  return strided_layout(std::move(shape), strides, element, lone_tensor);
}

}  // namespace restride
