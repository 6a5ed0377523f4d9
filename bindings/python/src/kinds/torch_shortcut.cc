#include "kinds/torch_shortcut.h"

#include <cstring>

#include "imports.h"

namespace restride::python {
namespace {

template <class T = uintptr_t>
T load(uintptr_t address) noexcept {
  T value{};
  std::memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
  return value;
}

// The bytes from a tensor's first element to the end of its last. PyTorch has no negative strides,
// and has checked this sum against the storage that the tensor first had.
uint64_t reach_of(const Layout& layout) noexcept {
  uint64_t reach = layout.element.size;
  for (size_t axis = 0; axis < layout.rank(); ++axis) {
    if (layout.shape[axis] == 0) return 0;
    reach += static_cast<uint64_t>(layout.shape[axis] - 1) * layout.byte_strides[axis];
  }
  return reach;
}

// Some releases export another stride than their own for an extent of 1, where it means nothing.
bool same_elements(const View& a, const View& b) noexcept {
  const Layout &x = a.layout, &y = b.layout;
  if (a.data != b.data || a.device != b.device || x.shape != y.shape) return false;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (x.shape[axis] != 1 && x.byte_strides[axis] != y.byte_strides[axis]) return false;
  }
  return true;
}

const dlpack::ExchangeApi* find_exchange_api() {
  static const Imported tensor_type("torch", "Tensor");
  const char* const name = "dlpack_exchange_api";
  const nb::object capsule =
      nb::getattr(tensor_type.get(), "__dlpack_c_exchange_api__", nb::none());
  if (!PyCapsule_IsValid(capsule.ptr(), name)) return nullptr;
  const auto* api = static_cast<dlpack::ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), name));
  while (api != nullptr && api->version.major != dlpack::version.major) api = api->older;
  return api;
}

}  // namespace

void TorchShortcut::open() {
  const dlpack::ExchangeApi* const api = find_exchange_api();
  if (api == nullptr) return;
  static const Imported find_offsets("restride._torch_offsets", "find_offsets");
  const nb::object found = find_offsets();
  if (found.is_none()) return;
  const auto at = [&](const char* name) { return nb::cast<uintptr_t>(found.attr(name)); };
  at_ = {at("impl"),     at("keys"),  at("dtype"),      at("rank"),     at("shape"),
         at("strides"),  at("start"), at("storage"),    at("autograd"), at("base"),
         at("capacity"), at("guard"), at("inline_rank")};
  describe_ = api->describe;
}

void TorchShortcut::close() noexcept {
  describe_ = nullptr;
  sorts_.clear();
}

bool TorchShortcut::read(nb::handle tensor, View& view, Label label) const {
  if (!is_open()) return false;
  const uintptr_t impl = impl_of(tensor), storage = load(impl + at_.storage);
  const Sort* const sort = find_sort(impl);
  if (sort == nullptr || storage == 0) return false;

  dlpack::Tensor described;
  const uintptr_t rank = load(impl + at_.rank);
  if (sort->on_cpu && rank <= at_.inline_rank && load<uint8_t>(storage + at_.guard) == 0)
      [[likely]] {
    described.data = load<void*>(storage + at_.base);
    described.byte_offset = load(impl + at_.start) * sort->element.size;
    described.rank = static_cast<int32_t>(rank);
    described.shape = reinterpret_cast<int64_t*>(impl + at_.shape);
    described.strides = reinterpret_cast<int64_t*>(impl + at_.strides);
    view.device = {};
  } else {
    // This also gives a storage that waits to be copied on write its own memory.
    if (describe_(tensor.ptr(), &described) != 0) {
      PyErr_Clear();
      return false;
    }
    const std::optional<Device> device = dlpack::device_of(described.place);
    if (!device) return false;
    view.device = *device;
  }
  dlpack::read_layout(described, sort->element, view, label);
  view.writable = true;

  const uint64_t reach = reach_of(view.layout);
  const uintptr_t base = load(storage + at_.base), end = base + load(storage + at_.capacity);
  return reach == 0 || (base != 0 && reinterpret_cast<uintptr_t>(view.data) + reach <= end);
}

void TorchShortcut::learn(nb::handle tensor, const View& view, Label label) {
  // An opaque dtype also needs its Python object, and an empty tensor proves too little.
  if (!is_open() || view.layout.element.dtype == DType::opaque || view.layout.count() == 0) return;
  const uintptr_t impl = impl_of(tensor);
  if (find_sort(impl) != nullptr) return;
  sorts_.push_back({load(impl + at_.keys), view.layout.element, load<uint16_t>(impl + at_.dtype),
                    view.device.kind == DeviceKind::cpu});
  View again;
  if (!read(tensor, again, label) || !same_elements(view, again)) close();
}

bool TorchShortcut::may_have_gradient(nb::handle tensor) const noexcept {
  return !is_open() || load(impl_of(tensor) + at_.autograd) != 0;
}

const TorchShortcut::Sort* TorchShortcut::find_sort(uintptr_t impl) const noexcept {
  const uintptr_t keys = load(impl + at_.keys);
  const auto dtype = load<uint16_t>(impl + at_.dtype);
  for (const Sort& sort : sorts_) {
    if (sort.keys == keys && sort.dtype == dtype) return &sort;
  }
  return nullptr;
}

uintptr_t TorchShortcut::impl_of(nb::handle tensor) const noexcept {
  return load(reinterpret_cast<uintptr_t>(tensor.ptr()) + at_.impl);
}

}  // namespace restride::python
