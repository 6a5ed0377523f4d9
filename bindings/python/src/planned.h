// What stands behind restride.Plan: a plan over tensors, or over the blocks of two buffers.
#pragma once

#include <memory>

#include "calls.h"

namespace restride::python {

/// Its functions are called with the GIL held.
class Planned {
 public:
  virtual ~Planned() = default;

  const Plan& plan() const noexcept { return plan_; }

  /// Checks what the library cannot, and warns of complex values that become real.
  virtual void check(const Operands& srcs, const Operands& dsts) const = 0;
  /// A call without `out`.
  virtual nb::object run_fresh(const Operands& srcs, RunArguments& run) const = 0;
  /// The same, run by a tuned copy of plan().
  virtual std::shared_ptr<const Planned> with(Plan tuned) const = 0;

 protected:
  explicit Planned(Plan plan) : plan_(std::move(plan)) {}

 private:
  Plan plan_;
};

/// A tensor is one, and anything else is taken for a list.
Arity arity_of(nb::handle tensors);

std::shared_ptr<const Planned> plan_tensors(nb::handle xs, nb::handle perm, nb::handle out,
                                            const std::optional<Dtype>& dtype, Strategy strategy);

std::shared_ptr<const Planned> plan_blocks(nb::handle blocks, nb::handle perm,
                                           const Dtype& src_dtype, const Dtype& dst_dtype,
                                           Strategy strategy);

/// The restride.Plan for it.
nb::object to_object(std::shared_ptr<const Planned> planned);

}  // namespace restride::python
