// Making tensors, asking about their layout, and copying them. The gradient of a copy is the
// gradient of its result, so each records a plain Node.
#include "restride/tensor.h"

#include <algorithm>
#include <utility>

#include "autograd/graph.h"
#include "restride/detail/message.h"
#include "restride/detail/orders.h"
#include "tensor/convert.h"

namespace restride {
namespace {

Dims order_for(const Tensor& x, const Order& layout) {
  return resolve_order(layout, x.shape(), &x.dim_order());
}

Dims order_for(const Dims& shape, const TensorOptions& options) {
  if (options.dtype == DType::opaque) fail(ErrorCode::type, "a new tensor needs a numeric dtype");
  return resolve_order(options.layout, shape, nullptr);
}

// A copy keeps its source's byte order, unless a dtype is named.
Element element_for(const Tensor& x, std::optional<Element> dtype) {
  return materialized(dtype.value_or(array_of(x).element()));
}

}  // namespace

// A call on views orders nothing, so the memory must be free for any stream.
Tensor Tensor::empty(const Dims& shape, const TensorOptions& options) {
  return make_leaf(
      Array::empty(shape, order_for(shape, options), options.dtype, options.device, std::nullopt),
      options.requires_grad);
}

Tensor Tensor::zeros(const Dims& shape, const TensorOptions& options) {
  return make_leaf(restride::zeros(shape, order_for(shape, options), options.dtype, options.device),
                   options.requires_grad);
}

Tensor Tensor::empty_like(const Tensor& other, const Conversion& changes) {
  return make_tensor(Array::empty(other.shape(), order_for(other, changes.layout),
                                  element_for(other, changes.dtype),
                                  changes.device.value_or(other.device()),
                                  changes.stream ? std::optional(changes.stream) : std::nullopt));
}

Tensor Tensor::wrap(const View& view, std::shared_ptr<const void> owner) {
  return make_tensor(Array::wrap(view, std::move(owner)));
}

const View& Tensor::view() const noexcept { return state_->array.view(); }

Dims Tensor::strides() const {
  const Layout& layout = view().layout;
  const int64_t size = std::max(layout.element.size, 1);
  Dims strides = layout.byte_strides;
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (strides[axis] % size != 0 && shape()[axis] > 1) {
      fail(ErrorCode::value, "the byte strides ", layout.byte_strides, " are no multiples of the ",
           size, " bytes of an element; contiguous() gives a copy whose strides are");
    }
    strides[axis] /= size;
  }
  return strides;
}

const Dims& Tensor::dim_order() const noexcept { return state_->array.order(); }

bool Tensor::is_contiguous(const Order& layout) const {
  if (layout == Order(Format::channels_last) && rank() < 3) return false;
  return is_dense(view().layout, order_for(*this, layout));
}

Tensor Tensor::contiguous(const Order& layout, std::optional<Element> dtype, Stream stream) const {
  const Dims order = order_for(*this, layout);
  const Element element = element_for(*this, dtype);
  if (element == element_for(*this, {}) && is_dense(view().layout, order)) return *this;
  return record(copy_of(state_->array, order, element, stream), *this, "contiguous");
}

Tensor Tensor::to(const Conversion& changes) const {
  const Dims order = order_for(*this, changes.layout);
  const Element element = element_for(*this, changes.dtype);
  const Device target = changes.device.value_or(device());
  if (target == device() && element == element_for(*this, {}) &&
      (changes.layout == Order(Format::preserve) || is_dense(view().layout, order))) {
    return *this;
  }
  return record(copy_to(state_->array, target, order, element, changes.stream), *this, "to");
}

Tensor Tensor::clone(const Order& layout, Stream stream) const {
  return record(copy_of(state_->array, order_for(*this, layout), element_for(*this, {}), stream),
                *this, "clone");
}

bool Tensor::requires_grad() const noexcept { return state_->node != nullptr; }

std::optional<std::string_view> Tensor::grad_fn() const noexcept {
  if (state_->node == nullptr || state_->node->inputs.empty()) return std::nullopt;
  return state_->node->name;
}

Tensor Tensor::detach(bool requires_grad) const { return make_leaf(state_->array, requires_grad); }

}  // namespace restride
