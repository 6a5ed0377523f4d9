#include "kinds/torch_shortcut.h"

#include <dlfcn.h>

#include <cstring>

namespace restride::python {
namespace {

template <class T = uintptr_t>
T load(uintptr_t address) noexcept {
  T value{};
  std::memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
  return value;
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

}  // namespace

void TorchShortcut::open() {
  const Describe describe = find_exchange_function();
  if (describe == nullptr) return;
  static const Imported find_offsets("restride._torch.offsets", "find_offsets");
  const nb::object found = find_offsets();
  if (found.is_none()) return;
  const auto at = [&](const char* name) { return nb::cast<uintptr_t>(found.attr(name)); };
  at_ = {at("impl"),     at("keys"),  at("dtype"),      at("rank"),     at("shape"),
         at("strides"),  at("start"), at("storage"),    at("autograd"), at("base"),
         at("capacity"), at("guard"), at("inline_rank")};
  library_ = reinterpret_cast<void*>(at("library"));
  mode_symbol_ = utf8_of(nb::str(found.attr("mode_symbol")));
  default_keys_ = at("default_keys");
  describe_ = describe;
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
      dismiss_error();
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

bool TorchShortcut::may_be_traced() const noexcept {
  if (!is_open()) return true;
  // The variable is thread-local, and dlsym gives the caller's.
  thread_local const void* keys = nullptr;
  if (keys == nullptr) keys = dlsym(library_, mode_symbol_.c_str());
  return keys == nullptr ||
         (load<uint64_t>(reinterpret_cast<uintptr_t>(keys)) & ~default_keys_) != 0;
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
