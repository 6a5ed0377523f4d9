#include "tensor/convert.h"

#include <cstring>
#include <variant>

#include "core/scaling.h"
#include "engine/backends.h"
#include "restride/copy.h"
#include "restride/detail/orders.h"
#include "tensor/promotion.h"

namespace restride {
namespace {

// With the same elements in the same order, between the host and a device. Gaps stay behind.
Array transferred(const Array& view, Device device, Stream stream) {
  const Array x = is_dense(view.layout(), view.order())
                      ? view
                      : copy_of(view, view.order(), view.element(), stream);
  Array result = Array::empty(x.shape(), x.order(), x.element(), device, stream);
  if (x.bytes() == 0) return result;
  if (x.on_host()) {
    backend_for(device).upload(result.view().data, x.view().data, x.bytes(), stream);
  } else {
    backend_for(x.device()).download(result.view().data, x.view_on(stream).data, x.bytes(), stream);
  }
  return result;
}

// x itself, if it is dense in this order and has this element.
Array as(const Array& x, const Dims& order, Element element, Stream stream) {
  return x.element() == element && is_dense(x.layout(), order) ? x.relabelled(order)
                                                               : copy_of(x, order, element, stream);
}

// The link is far slower than either memory, so the narrower element crosses it. One pass changes
// both the order and the element, on the device wherever that allows.
Array uploaded(const Array& x, Device device, const Dims& order, Element element, Stream stream) {
  const bool converts_there =
      x.element().size <= element.size && backend_for(device).can_convert(x.element(), element);
  const Array sent = converts_there ? x : as(x, order, element, nullptr);
  return as(transferred(sent, device, stream), order, element, stream);
}

Array downloaded(const Array& x, const Dims& order, Element element, Stream stream) {
  const bool converts_there =
      element.size <= x.element().size && backend_for(x.device()).can_convert(x.element(), element);
  const Array sent = converts_there ? as(x, order, element, stream) : x;
  return as(transferred(sent, Device{}, stream), order, element, nullptr);
}

template <class T>
Array host_constant(T value, DType dtype) {
  Array result = Array::empty({}, {}, dtype, Device{});
  std::memcpy(result.view().data, &value, result.element().size);
  return result;
}

// In `dtype` if C++ has that type, else in one that holds the number exactly.
Array host_constant(Number number, DType dtype) {
  const int64_t* const integer = std::get_if<int64_t>(&number.value);
  const std::complex<double> value = as_complex(number);
  // A complex number starts with its real part.
  if (part_of(dtype) == DType::float32) return host_constant(std::complex<float>(value), dtype);
  if (part_of(dtype) == DType::float64) return host_constant(value, dtype);
  return integer != nullptr ? host_constant(*integer, DType::int64)
                            : host_constant(value, DType::complex128);
}

}  // namespace

Array copy_of(const Array& x, const Dims& order, Element element, Stream stream,
              std::complex<double> alpha) {
  // Memory that is dense in `order` is the C order of the tensor permuted by it.
  const std::span src(&x.view_on(stream), 1);
  const Plan plan = cached_permute_plan(src, order, element);
  Array result = Array::empty(x.shape(), order, element, x.device(), stream);
  plan.run_fresh(src, {&result.view().data, 1}, {.alpha = alpha, .stream = stream});
  return result;
}

Array copy_to(const Array& x, Device device, const Dims& order, Element element, Stream stream) {
  if (device == x.device()) return copy_of(x, order, element, stream);
  backend_for(device);  // Throws for a device that does not work, before any data moves.
  if (x.on_host()) return uploaded(x, device, order, element, stream);
  if (device.kind == DeviceKind::cpu) return downloaded(x, order, element, stream);
  // A stream belongs to one device. Between two, it is the destination's.
  const Element narrower = element.size < x.element().size ? element : x.element();
  return uploaded(downloaded(x, order, narrower, nullptr), device, order, element, stream);
}

Array converted(const Array& x, Element element, Device device) {
  if (x.element() == element && x.device() == device) return x;
  return copy_to(x, device, x.order(), element);
}

Array constant(Number number, DType dtype, Device device) {
  // Converting one number on the device would take a kernel of its own.
  return converted(converted(host_constant(number, dtype), dtype, Device{}), dtype, device);
}

Array zeros(const Dims& shape, const Dims& order, Element element, Device device, Stream stream) {
  if (device.kind == DeviceKind::cpu) return Array::host_zeros(shape, order, element);
  const View zero(backend_for(device).zero(), Layout{element, shape, Dims(shape.size())}, device);
  return copy_of(Array::wrap(zero, nullptr, stream), order, element, stream);
}

}  // namespace restride
