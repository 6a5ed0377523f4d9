// A plan bound to Python tensors, which it keeps alive and follows when their memory moves.
#pragma once

#include <memory>

#include "calls.h"

namespace restride::python {

class Binding {
 public:
  /// What a plan has to check of its tensors, beyond what the library does.
  using Check = std::function<void(const Operands& srcs, const Operands& dsts)>;

  Binding(Plan plan, Check check, nb::handle srcs, nb::handle dsts, Arity arity);

  /// Returns `out`, as it was given.
  nb::object run(RunArguments& arguments);
  Arity arity() const noexcept { return arity_; }

 private:
  struct Tensors;

  Plan plan_;
  Check check_;
  Arity arity_;
  nb::object out_;
  // Replaced when a tensor has moved. A run in another thread holds on to the one that it uses.
  std::shared_ptr<const Tensors> tensors_;
};

}  // namespace restride::python
