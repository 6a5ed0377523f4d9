#include "binding.h"

#include <vector>

namespace restride::python {
namespace {

// One side of a binding, and what a run has to do for it.
class Side {
 public:
  Side(nb::handle tensors, Arity arity, Access access)
      : operands(tensors, arity, access), access_(access) {
    for (size_t i = 0; i < operands.size(); ++i) {
      const Kind* const kind = operands[i].kind;
      if (!kind->pin(operands[i])) movable_.push_back(i);
      inert = inert && (kind == &numpy_kind() || kind == &buffer_kind());
    }
  }

  bool has_moved() const {
    Operand operand;
    View now;
    for (const size_t i : movable_) {
      operand.object = operands[i].object;
      operands[i].kind->read(operand, now, access_, operands.label(i));
      const View& then = operands.views()[i];
      if (now.data != then.data || now.device != then.device || now.layout != then.layout) {
        return true;
      }
    }
    return false;
  }

  nb::object tensors() const {
    return operands.arity() == Arity::one ? operands[0].object : operands.objects();
  }

  Operands operands;
  bool inert = true;  ///< No tensor has a gradient or a version, so a run need not visit them.

 private:
  Access access_;
  std::vector<size_t> movable_;
};

}  // namespace

struct Binding::Tensors {
  Tensors(const Binding& binding, nb::handle xs, nb::handle out)
      : srcs(xs, binding.arity_, Access::read),
        dsts(out, binding.arity_, Access::write),
        bound([&] {
          binding.check_(srcs.operands, dsts.operands);
          const GilRelease release(dsts.operands.views());
          return binding.plan_.bind(srcs.operands.views(), dsts.operands.views());
        }()),
        large(GilRelease::is_worthwhile(dsts.operands.views())) {}

  Side srcs;
  Side dsts;
  BoundPlan bound;
  bool large;
};

Binding::Binding(Plan plan, Check check, nb::handle srcs, nb::handle dsts, Arity arity)
    : plan_(std::move(plan)),
      check_(std::move(check)),
      arity_(arity),
      out_(nb::borrow(dsts)),
      tensors_(std::make_shared<const Tensors>(*this, srcs, dsts)) {}

nb::object Binding::run(RunArguments& arguments) {
  std::shared_ptr<const Tensors> tensors = tensors_;
  if (tensors->srcs.has_moved() || tensors->dsts.has_moved()) {
    tensors =
        std::make_shared<const Tensors>(*this, tensors->srcs.tensors(), tensors->dsts.tensors());
    tensors_ = tensors;
  }
  const Side &srcs = tensors->srcs, &dsts = tensors->dsts;
  if (!srcs.inert) srcs.operands.refuse_gradients();
  if (!dsts.inert) dsts.operands.refuse_gradients();
  arguments.options.stream = find_stream(arguments.stream, srcs.operands, &dsts.operands);
  {
    const GilRelease release(tensors->large);
    tensors->bound.run(arguments.options);
  }
  if (!dsts.inert) dsts.operands.note_writes();
  return out_;
}

}  // namespace restride::python
