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

// Expects x to be dense in `order`, and one of the two devices to be the host.
Array transferred(const Array& x, Device device, const Dims& order, Stream stream) {
  Array result = Array::empty(x.shape(), order, x.element(), device, stream);
  if (x.bytes() == 0) return result;
  if (x.on_host()) {
    backend_for(device).upload(result.view().data, x.view().data, x.bytes(), stream);
  } else {
    backend_for(x.device()).download(result.view().data, x.view_on(stream).data, x.bytes(), stream);
  }
  return result;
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
  const bool ready = x.element() == element && is_dense(x.layout(), order);
  if (x.on_host()) {
    return transferred(ready ? x : copy_of(x, order, element), device, order, stream);
  }
  // A stream belongs to one device. Between two, it is the destination's.
  const bool to_host = device.kind == DeviceKind::cpu;
  Stream src_stream = to_host ? stream : nullptr;
  Array on_host =
      transferred(ready ? x : copy_of(x, order, element, src_stream), Device{}, order, src_stream);
  return to_host ? on_host : transferred(on_host, device, order, stream);
}

Array converted(const Array& x, Element element, Device device) {
  if (x.element() == element && x.device() == device) return x;
  return copy_to(x, device, x.order(), element);
}

Array constant(Number number, DType dtype, Device device) {
  return converted(host_constant(number, dtype), dtype, device);
}

Array zeros(const Dims& shape, const Dims& order, Element element, Device device, Stream stream) {
  if (device.kind == DeviceKind::cpu) return Array::host_zeros(shape, order, element);
  return copy_of(constant(0, DType::float32, device).broadcast(shape), order, element, stream);
}

}  // namespace restride
