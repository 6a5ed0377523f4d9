#include "kinds/torch_shortcut.h"

#include <algorithm>
#include <cstring>

namespace restride::python {
namespace {

uintptr_t word_at(uintptr_t address, size_t offset) noexcept {
  uintptr_t word;
  std::memcpy(&word, reinterpret_cast<const void*>(address + offset * sizeof word), sizeof word);
  return word;
}

uintptr_t address_of(nb::handle object) { return reinterpret_cast<uintptr_t>(object.ptr()); }

// Sets `offset` to the first word at which every probe's struct `holder` has its value `field`.
bool find_offset(nb::handle probes, const char* holder, const char* field, size_t& offset) {
  constexpr size_t most_words = 28;  // No release's TensorImpl is longer.
  const auto holds_value = [&](nb::handle probe) {
    return word_at(nb::cast<uintptr_t>(probe.attr(holder)), offset) ==
           nb::cast<uintptr_t>(probe.attr(field));
  };
  for (offset = 0; offset < most_words; ++offset) {
    bool found = true;
    for (const nb::handle probe : probes) found = found && holds_value(probe);
    if (found) return true;
  }
  return false;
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

}  // namespace

void TorchShortcut::open(nb::handle capsule, nb::handle probes) {
  const char* const name = "dlpack_exchange_api";
  if (!PyCapsule_IsValid(capsule.ptr(), name) || nb::len(probes) == 0) return;
  const auto* api = static_cast<dlpack::ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), name));
  while (api != nullptr && api->version.major != dlpack::version.major) api = api->older;
  if (api != nullptr && find_offset(probes, "object", "impl", impl_) &&
      find_offset(probes, "impl", "keys", keys_) &&
      find_offset(probes, "impl", "storage", storage_) &&
      find_offset(probes, "storage", "base", base_) &&
      find_offset(probes, "storage", "capacity", capacity_)) {
    describe_ = api->describe;
  }
}

bool TorchShortcut::read(nb::handle tensor, View& view, Label label) const {
  if (!is_open()) return false;
  const uintptr_t impl = word_at(address_of(tensor), impl_);
  const Known* const known = find(word_at(impl, keys_));
  if (known == nullptr) return false;

  dlpack::Tensor described;
  if (describe_(tensor.ptr(), &described) != 0) {
    PyErr_Clear();
    return false;
  }
  std::optional<Element> element = dlpack::element_of(described.dtype);
  const std::optional<Device> device = dlpack::device_of(described.place);
  if (!element || element->dtype == DType::opaque || !device) return false;
  element->conjugated = known->conjugated;
  element->negated = known->negated;
  dlpack::read_layout(described, *element, view, label);
  view.device = *device;
  view.writable = true;

  const uint64_t reach = reach_of(view.layout);
  const uintptr_t storage = word_at(impl, storage_);
  return reach == 0 || (storage != 0 && reinterpret_cast<uintptr_t>(view.data) + reach <=
                                            word_at(storage, base_) + word_at(storage, capacity_));
}

void TorchShortcut::learn(nb::handle tensor, Element element) {
  if (!is_open()) return;
  const uintptr_t keys = word_at(word_at(address_of(tensor), impl_), keys_);
  if (find(keys) == nullptr) known_.push_back({keys, element.conjugated, element.negated});
}

const TorchShortcut::Known* TorchShortcut::find(uintptr_t keys) const noexcept {
  for (const Known& known : known_) {
    if (known.keys == keys) return &known;
  }
  return nullptr;
}

}  // namespace restride::python
