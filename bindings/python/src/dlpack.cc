#include "dlpack.h"

#include <span>

namespace restride::dlpack {

std::optional<Element> element_of(DataType dtype) noexcept {
  if (dtype.bits % 8 != 0 || dtype.bits == 0 || dtype.lanes == 0) return std::nullopt;
  const DType known = dtype_of(dtype);
  return known != DType::opaque ? known : Element::opaque(dtype.bits / 8 * dtype.lanes);
}

void read_layout(const Tensor& tensor, Element element, View& view, Label label) {
  if (tensor.rank < 0 || tensor.rank > static_cast<int32_t>(max_rank)) {
    fail(ErrorCode::value, label, " has rank ", tensor.rank, "; the most is ", max_rank);
  }
  view.data =
      reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset);
  Layout& layout = view.layout;
  layout.element = element;
  layout.shape.assign(tensor.shape, tensor.shape + tensor.rank);
  if (tensor.strides == nullptr) {
    layout = Layout::contiguous(layout.shape, element);
    return;
  }
  layout.byte_strides.clear();
  for (const int64_t stride : std::span(tensor.strides, tensor.rank)) {
    int64_t bytes = 0;
    if (__builtin_mul_overflow(stride, element.size, &bytes)) {
      fail(ErrorCode::value, label, " has a stride that overflows 63 bits");
    }
    layout.byte_strides.push_back(bytes);
  }
}

}  // namespace restride::dlpack
