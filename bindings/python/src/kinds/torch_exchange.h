// Reads a PyTorch tensor by what PyTorch documents: DLPack's exchange function, and its compiled
// methods for what that leaves out, which is the lazy bits and the size of the storage.
#pragma once

#include <cstdint>

#include "dlpack.h"

namespace restride::python {

using Describe = decltype(dlpack::ExchangeApi::describe);

/// Null before PyTorch 2.10.
Describe find_exchange_function();

/// The bytes from a tensor's first element to the end of its last. PyTorch has no negative strides,
/// and has checked this sum against the storage that the tensor first had.
inline uint64_t reach_of(const Layout& layout) noexcept {
  uint64_t reach = layout.element.size;
  for (size_t axis = 0; axis < layout.rank(); ++axis) {
    if (layout.shape[axis] == 0) return 0;
    reach += static_cast<uint64_t>(layout.shape[axis] - 1) * layout.byte_strides[axis];
  }
  return reach;
}

class TorchExchange {
 public:
  void open() { describe_ = find_exchange_function(); }
  void close() noexcept { describe_ = nullptr; }
  bool is_open() const noexcept { return describe_ != nullptr; }

  /// For a Tensor or a Parameter, and no other class. False if it is anything but sound, strided
  /// memory of numbers, and has to be read the long way.
  bool read(nb::handle tensor, View& view, Label label) const;

 private:
  Describe describe_ = nullptr;
  nb::handle is_conj_ = interned("is_conj");
  nb::handle is_neg_ = interned("is_neg");
  nb::handle storage_offset_ = interned("storage_offset");
  nb::handle untyped_storage_ = interned("untyped_storage");
  nb::handle nbytes_ = interned("nbytes");
};

}  // namespace restride::python
