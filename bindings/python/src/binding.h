// A plan bound to Python tensors, which it keeps alive and follows when their memory moves.
#pragma once

#include <memory>

#include "planned.h"

namespace restride::python {

class Binding {
 public:
  /// With `fixed` it holds the tensors' memory instead, and raises no version counter.
  Binding(std::shared_ptr<const Planned> planned, nb::handle srcs, nb::handle dsts, bool fixed);

  /// Returns `out`, as it was given.
  nb::object run(RunArguments& arguments);
  Arity arity() const noexcept { return arity_; }
  const std::shared_ptr<const Planned>& planned() const noexcept { return planned_; }
  /// The sources and the destinations, each one tensor or a tuple.
  nb::object tensors() const;
  nb::handle out() const noexcept { return out_; }

  /// For Python's collector of cycles. The cycle is broken elsewhere: this never changes what it
  /// refers to, so something that does was needed to close it.
  int traverse(visitproc visit, void* arg) const;

 private:
  struct Tensors;

  std::shared_ptr<const Planned> planned_;
  Arity arity_;
  bool fixed_;
  nb::object out_;
  // Replaced when a tensor has moved. A run in another thread holds on to the one that it uses.
  std::shared_ptr<const Tensors> tensors_;
};

}  // namespace restride::python
