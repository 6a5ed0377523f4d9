// Fresh tensors, each of its source's kind and on its device.
#pragma once

#include <span>

#include "arguments.h"
#include "operands.h"

namespace restride::python {

class Results {
 public:
  /// Result i is like srcs[i], and laid out as layout_of(i): a reference to a dense layout.
  template <class LayoutOf>
  Results(const Operands& srcs, size_t count, Stream stream, LayoutOf layout_of,
          bool zeroed = false)
      : srcs_(srcs), results_(count), data_(count) {
    for (size_t i = 0; i < count; ++i) {
      const Layout& layout = layout_of(i);
      results_[i].like = &srcs[i];
      results_[i].layout = &layout;
      results_[i].device = srcs.views()[i].device;
      results_[i].zeroed = zeroed;
    }
    allocate(stream);
    srcs.confirm();
  }

  std::span<void* const> data() const noexcept { return data_.span(); }
  /// Gives up the tensors, once their work is queued: the only one, or a list. It ends the call, as
  /// Operands::finish does.
  nb::object take(Arity arity);

 private:
  void allocate(Stream stream);
  /// Those that their library would free under our work.
  void hold() const;

  const Operands& srcs_;
  InlineArray<Fresh> results_;
  InlineArray<void*> data_;
};

/// The last step for results that are filled and recorded: each gets its source's subclass, and the
/// byte order of the opaque dtype that was asked for. `results` is one, or a list.
nb::object finished(nb::object results, Arity arity, const Operands& srcs, const Dtypes& dtypes);

}  // namespace restride::python
