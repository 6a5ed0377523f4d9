// Reads a PyTorch tensor without calling into Python.
//
// DLPack's exchange functions give the address, shape, strides, dtype and device. They leave out
// the lazy conjugate and negative bits, and whether the storage is still large enough. PyTorch's
// methods for those cost more than copying a small tensor, and is_neg() gives up the GIL, which
// beside a busy thread takes milliseconds for each tensor. So we read a few words of PyTorch's own
// structs. No offset is assumed: each is found by looking for known values in probe tensors, and if
// any is not found the shortcut stays closed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "dlpack.h"

namespace restride::python {

class TorchShortcut {
 public:
  /// Each probe is a restride._torch.Probe; `capsule` is Tensor.__dlpack_c_exchange_api__.
  void open(nb::handle capsule, nb::handle probes);
  void close() noexcept { describe_ = nullptr; }
  bool is_open() const noexcept { return describe_ != nullptr; }

  /// False if the tensor is in any way unusual, and has to be read the long way.
  bool read(nb::handle tensor, View& view, Label label) const;

  /// Notes that the long way accepted this tensor. Its dispatch keys hold its backend, its layout
  /// and its lazy bits, so the same goes for every tensor with those keys.
  void learn(nb::handle tensor, Element element);

 private:
  struct Known {
    uintptr_t keys;
    bool conjugated;
    bool negated;
  };
  const Known* find(uintptr_t keys) const noexcept;

  int (*describe_)(PyObject*, dlpack::Tensor*) = nullptr;
  // Offsets in words: in the Python object, then in its TensorImpl, then in that's StorageImpl.
  size_t impl_ = 0;
  size_t keys_ = 0, storage_ = 0;
  size_t base_ = 0, capacity_ = 0;
  std::vector<Known> known_;
};

}  // namespace restride::python
