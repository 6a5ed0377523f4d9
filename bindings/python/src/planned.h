// What stands behind restride.Plan: a plan over tensors, or over the blocks of two buffers.
#pragma once

#include <memory>
#include <utility>

#include "calls.h"

namespace restride::python {

/// Its functions are called with the GIL held.
class Planned {
 public:
  virtual ~Planned() = default;

  const Plan& plan() const noexcept { return plan_; }

  /// As GivenValues::to_tuple gives them. Each run parses them again, and so finds their memory.
  virtual nb::handle values() const { return Py_None; }
  void give_values(RunArguments& run) const {
    if (values().is_none()) return;
    run.values = std::make_unique<ValueArguments>(GivenValues::in(values()), plan_.size(), true);
  }

  /// plan(), with the values that were given to `run`.
  Plan plan_for(const RunArguments& run) const {
    return run.values ? plan_.with_values(run.values->read()) : plan_;
  }

  /// Checks what the library cannot, and warns of complex values that become real.
  virtual void check(const Sides& sides, const RunArguments& run) const = 0;
  /// A call without `out`.
  virtual nb::object run_fresh(const Operands& srcs, RunArguments& run) const = 0;
  /// The same, run by a tuned copy of plan().
  virtual std::shared_ptr<const Planned> with(Plan tuned) const = 0;
  /// What it was made of, as plain Python values. restride/_stored.py names them.
  virtual nb::object arguments() const = 0;
  /// What it takes scalars for: "tensor", "block" or "group", and how many of those.
  virtual std::pair<const char*, size_t> items() const { return {"tensor", plan_.size()}; }
  /// For blocks and groups, Plan::inverse.
  virtual std::shared_ptr<const Planned> inverse() const {
    fail(ErrorCode::type, "only a plan over blocks or groups has an inverse");
  }
  /// The same for Plan::adjoint, the way that gradients go. It does not warn.
  virtual std::shared_ptr<const Planned> reverse() const {
    fail(ErrorCode::type, "this is no block plan");
  }

 protected:
  explicit Planned(Plan plan) : plan_(std::move(plan)) {}

 private:
  Plan plan_;
};

/// Its Python object, which is what restride.Plan holds.
struct PlanObject {
  std::shared_ptr<const Planned> planned;
};

std::shared_ptr<const Planned> plan_tensors(nb::handle xs, nb::handle perm, nb::handle out,
                                            nb::handle dtype, Strategy strategy,
                                            const GivenValues& values);

/// The arguments that from_blocks and from_groups share.
struct BlockArguments {
  nb::handle perm;
  Dtype src_dtype;
  Dtype dst_dtype;
  Strategy strategy;
  nb::handle dst_size;
  nb::handle gaps;
};

std::shared_ptr<const Planned> plan_blocks(nb::handle blocks, const BlockArguments& arguments);
/// `words` are as in groups.h.
std::shared_ptr<const Planned> plan_groups(nb::handle words, const BlockArguments& arguments);

/// Each from what arguments() gave.
std::shared_ptr<const Planned> replan_tensors(const nb::dict& arguments);
std::shared_ptr<const Planned> replan_blocks(const nb::dict& arguments);

/// A dtype as arguments() holds it: its name, size, three flags, and the real one if it is opaque.
nb::object to_stored(const Dtype& dtype);
Dtype parse_stored_dtype(nb::handle stored);

}  // namespace restride::python
