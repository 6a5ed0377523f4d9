// Between Python objects and the library's tensors, for the files of this folder.
#pragma once

#include <optional>

#include "arguments.h"
#include "gil.h"
#include "module.h"
#include "operands.h"
#include "restride/detail/tensors.h"
#include "restride/order.h"
#include "restride/tensor.h"

namespace restride::python {

/// Null unless the object is a restride.Tensor.
const Tensor* tensor_in(nb::handle object);
/// Throws unless it is one.
const Tensor& own_tensor(nb::handle object);
/// A restride.Tensor itself, or a new one in the memory of any other tensor. Throws if that would
/// lose another framework's gradient.
Tensor as_tensor(nb::handle object, Label label = {"src", 0});

/// A new restride.Tensor: the subclass that the package has given to set_tensor_class.
nb::object to_object(Tensor tensor);
void set_tensor_class(nb::handle subclass);

/// A name, or a sequence of axes. None gives `fallback`.
Order parse_layout(nb::handle layout, Format fallback);
/// A name such as "cuda:0", or an object that prints as one. None gives nullopt.
std::optional<Device> parse_device(nb::handle device);
/// As parse_dtype, for the dtypes that a restride.Tensor can be made with.
std::optional<DType> parse_tensor_dtype(nb::handle dtype);
[[noreturn]] void refuse_records(nb::handle dtype);

/// Runs body() as a public call on one tensor, which its messages call `argument`.
template <class Body>
auto enter(const char* operation, const char* argument, Body&& body) {
  return Entry{operation, argument, "the result", false}(body);
}
template <class Body>
auto enter(const char* operation, Body&& body) {
  return enter(operation, "x", body);
}

/// Runs work(), which reads `x` and touches no Python object, without the GIL if x is large.
template <class Work>
auto unlocked(const Tensor& x, Work&& work) {
  const GilRelease release({&x.view(), 1});
  return work();
}

/// The same for work that may wait for the device. A SYCL queue can hold code that needs the GIL.
template <class Work>
auto unlocked_on(Device device, Work&& work) {
  const GilRelease release(device.kind == DeviceKind::xpu);
  return work();
}

// The parts of bind_tensor.
void bind_exports(nb::module_& module);
void bind_gradients(nb::module_& module, nb::class_<Tensor>& tensor);
void bind_factories(nb::module_& module);
void bind_rearrange(nb::module_& module);

}  // namespace restride::python
