#include "binding.h"

#include <algorithm>
#include <vector>

namespace restride::python {
namespace {

// What a run has to do for one side of a binding.
class Upkeep {
 public:
  Upkeep(Operands& operands, bool fixed) {
    for (size_t i = 0; i < operands.size(); ++i) {
      const Kind* const kind = operands[i].kind;
      if (!kind->pin(operands[i], fixed)) movable_.push_back(i);
      inert = inert && (kind == &numpy_kind() || kind == &buffer_kind());
    }
  }

  bool has_moved(const Operands& operands) const {
    return std::ranges::any_of(movable_, [&](size_t i) { return operands.has_moved(i); });
  }

  bool inert = true;  ///< No tensor has a gradient or a version, so a run need not visit them.

 private:
  std::vector<size_t> movable_;
};

nb::object object_of(const Operands& side) {
  if (side.arity() == Arity::one) return side[0].object;
  return tuple_of(side.size(), [&side](size_t i) { return side[i].object; });
}

}  // namespace

struct Binding::Tensors {
  Tensors(const Binding& binding, const Listed& xs, const Listed& out)
      : sides(xs, out),
        srcs(sides.srcs, binding.fixed_),
        dsts(sides.dsts, binding.fixed_),
        bound([&] {
          binding.planned_->check(sides, {});
          sides.srcs.confirm();
          sides.dsts.confirm();
          const GilRelease release(sides.dsts.views());
          return binding.planned_->plan().bind(sides.srcs.views(), sides.dsts.views());
        }()),
        large(GilRelease::is_worthwhile(sides.dsts.views())) {}

  static std::shared_ptr<const Tensors> of(const Binding& binding, nb::handle xs, nb::handle out) {
    const Listed sources(xs, binding.arity_, Access::read);
    return std::make_shared<const Tensors>(binding, sources,
                                           Listed(out, binding.arity_, Access::write));
  }

  bool have_moved() const { return srcs.has_moved(sides.srcs) || dsts.has_moved(sides.dsts); }

  Sides sides;
  Upkeep srcs;
  Upkeep dsts;
  BoundPlan bound;
  bool large;
};

Binding::Binding(std::shared_ptr<const Planned> planned, nb::handle srcs, nb::handle dsts,
                 bool fixed)
    : planned_(std::move(planned)),
      arity_(arity_of(srcs)),
      fixed_(fixed),
      out_(nb::borrow(dsts)),
      tensors_(Tensors::of(*this, srcs, dsts)) {}

nb::object Binding::run(RunArguments& arguments) {
  std::shared_ptr<const Tensors> tensors = tensors_;
  if (!tensors->dsts.inert) tensors->sides.dsts.check_unrecorded();
  if (!tensors->srcs.inert) tensors->sides.srcs.check_unrecorded();
  if (tensors->have_moved()) {
    tensors = Tensors::of(*this, object_of(tensors->sides.srcs), object_of(tensors->sides.dsts));
    tensors_ = tensors;
  }
  const auto& [srcs, dsts] = tensors->sides;
  arguments.options.stream = find_stream(arguments.stream, srcs, &dsts);
  if (arguments.conj.shared()) [[likely]] {
    const GilRelease release(tensors->large);
    tensors->bound.run(arguments.options);
  } else {
    const std::span<const View> sources = arguments.sources(srcs);
    const GilRelease release(tensors->large);
    planned_->plan().run(sources, dsts.views(), arguments.options);
  }
  if (!tensors->dsts.inert && !fixed_) dsts.note_writes();
  mend_byte_order(srcs, dsts);
  return out_;
}

nb::object Binding::tensors() const {
  return nb::make_tuple(object_of(tensors_->sides.srcs), object_of(tensors_->sides.dsts));
}

int Binding::traverse(visitproc visit, void* arg) const {
  Py_VISIT(out_.ptr());
  for (const Operands* side : {&tensors_->sides.srcs, &tensors_->sides.dsts}) {
    for (const Operand& operand : side->span()) {
      Py_VISIT(operand.object.ptr());
      Py_VISIT(operand.keeper.ptr());
    }
  }
  return 0;
}

}  // namespace restride::python
