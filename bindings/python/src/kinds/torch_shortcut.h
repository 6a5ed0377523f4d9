// Reads a PyTorch tensor without calling into Python.
//
// DLPack's exchange function costs about as much as copying a small tensor,
// and leaves out the lazy conjugate and negative bits, the storage's
// size and gradients. So in the releases that we test, we read PyTorch's own structs, and never
// write them. Two checks guard this, and if either fails, every tensor is read by TorchExchange:
//
//   1. restride/_torch/offsets.py must find every field by experiment, in the running PyTorch.
//   2. The first tensor of each sort is read both ways, and the two must agree.
//
// The exchange function describes what the experiment cannot reach, such as a GPU's index.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "kinds/torch_exchange.h"

namespace restride::python {

class TorchShortcut {
 public:
  /// Opens it if this PyTorch allows.
  void open();
  void close() noexcept;
  bool is_open() const noexcept { return describe_ != nullptr; }

  /// False if the tensor is of a sort not met before, or unsound, and has to be read the long way.
  bool read(nb::handle tensor, View& view, Label label) const;

  /// Notes what the long way made of a tensor. Its dispatch keys hold its backend, its layout and
  /// its lazy bits, so the same goes for every tensor with those keys and that dtype. Closes the
  /// shortcut if it would have read this one differently.
  void learn(nb::handle tensor, const View& view, Label label);

  /// False only if the tensor has neither requires_grad nor a tangent.
  bool may_have_gradient(nb::handle tensor) const noexcept;

  /// False only if this thread is under no tracer, transform or dispatch mode.
  bool may_be_traced() const noexcept;

 private:
  struct Sort {
    uintptr_t keys;
    Element element;
    uint16_t dtype;
    bool on_cpu;
  };
  const Sort* find_sort(uintptr_t impl) const noexcept;
  uintptr_t impl_of(nb::handle tensor) const noexcept;

  Describe describe_ = nullptr;
  struct Offsets {
    uintptr_t impl, keys, dtype, rank, shape, strides, start, storage, autograd;
    uintptr_t base, capacity, guard, inline_rank;
  } at_{};
  void* library_ = nullptr;
  std::string mode_symbol_;
  uint64_t default_keys_ = 0;
  std::vector<Sort> sorts_;
};

}  // namespace restride::python
