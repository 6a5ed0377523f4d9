#include "kinds/torch_exchange.h"

namespace restride::python {
namespace {

nb::object call_method(nb::handle object, nb::handle name) {
  PyObject* const arguments[] = {object.ptr()};
  return checked(PyObject_VectorcallMethod(name.ptr(), arguments, 1, nullptr));
}

}  // namespace

Describe find_exchange_function() {
  static const Imported tensor_type("torch", "Tensor");
  const char* const name = "dlpack_exchange_api";
  const nb::object capsule =
      nb::getattr(tensor_type.get(), "__dlpack_c_exchange_api__", nb::none());
  if (!PyCapsule_IsValid(capsule.ptr(), name)) return nullptr;
  const auto* api = static_cast<dlpack::ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), name));
  while (api != nullptr && api->version.major != dlpack::version.major) api = api->older;
  return api != nullptr ? api->describe : nullptr;
}

bool TorchExchange::read(nb::handle tensor, View& view, Label label) const {
  if (!is_open()) return false;
  dlpack::Tensor described;
  if (describe_(tensor.ptr(), &described) != 0) {
    dismiss_error();
    return false;
  }
  Element element = dlpack::dtype_of(described.dtype);
  const std::optional<Device> device = dlpack::device_of(described.place);
  if (element.dtype == DType::opaque || !device || described.data == nullptr) return false;
  dlpack::read_layout(described, element, view, label);
  view.device = *device;
  view.writable = true;

  view.layout.element.conjugated =
      is_complex(element.dtype) && call_method(tensor, is_conj_).is(Py_True);
  view.layout.element.negated = call_method(tensor, is_neg_).is(Py_True);
  const auto start = nb::cast<uint64_t>(call_method(tensor, storage_offset_)) * element.size;
  const auto capacity =
      nb::cast<uint64_t>(call_method(call_method(tensor, untyped_storage_), nbytes_));
  // The storage's own address is null if it has no memory.
  return reinterpret_cast<uintptr_t>(view.data) != start &&
         start + reach_of(view.layout) <= capacity;
}

}  // namespace restride::python
