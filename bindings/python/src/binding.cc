#include "binding.h"

#include <algorithm>
#include <vector>

namespace restride::python {
namespace {

// What a run has to do for one side of a binding. That takes constant time, unless some tensors can
// move or have versions.
class Upkeep {
 public:
  Upkeep(Operands& operands, bool fixed) : operands_(operands) {
    for (size_t i = 0; i < operands.size(); ++i) {
      const Kind* const kind = operands[i].kind;
      if (!kind->pin(operands[i], fixed)) movable_.push_back(i);
      has_versions_ = has_versions_ || (!fixed && kind->has_version(operands[i]));
      const auto deputy = std::ranges::find(deputies_, kind, &Operand::kind);
      if (deputy == deputies_.end()) {
        deputies_.push_back(&operands[i]);
      } else if (kind->requires_gradient(operands[i])) {
        *deputy = &operands[i];
      }
    }
  }

  void check_unrecorded() const {
    if (!movable_.empty()) return operands_.check_unrecorded();
    for (const Operand* const deputy : deputies_) {
      deputy->kind->check_untraced();
      if (deputy->kind->find_gradient({deputy, 1})) operands_.check_unrecorded();
    }
  }

  bool has_moved() const {
    return std::ranges::any_of(movable_, [&](size_t i) { return operands_.has_moved(i); });
  }

  void note_writes() const {
    if (has_versions_) operands_.note_writes();
  }

 private:
  const Operands& operands_;
  std::vector<size_t> movable_;
  // One tensor of each kind, and if there is one, that which requires a gradient.
  std::vector<const Operand*> deputies_;
  bool has_versions_ = false;
};

RunArguments values_of(const Planned& planned) {
  RunArguments run;
  planned.give_values(run);
  return run;
}

nb::object object_of(const Operands& side) {
  if (side.arity() == Arity::one) return side[0].object;
  return tuple_of(side.size(), [&side](size_t i) { return side[i].object; });
}

}  // namespace

struct Binding::Tensors {
  Tensors(const Binding& binding, const Listed& xs, const Listed& out)
      : given(values_of(*binding.planned_)),
        sides(xs, out),
        srcs(sides.srcs, binding.fixed_),
        dsts(sides.dsts, binding.fixed_),
        plan([&] {
          if (given.values) operands.emplace(given.values->tensors(), binding.fixed_);
          binding.planned_->check(sides, {});
          sides.srcs.confirm();
          sides.dsts.confirm();
          return binding.planned_->plan_for(given);
        }()),
        bound([&] {
          const GilRelease release(sides.dsts.views());
          return plan.bind(sides.srcs.views(), sides.dsts.views());
        }()),
        large(GilRelease::is_worthwhile(sides.dsts.views())),
        device(sides.srcs.size() == 0 ? Device{} : sides.srcs.views()[0].device) {
    if (device.kind == DeviceKind::cpu) return;
    for (const Operands* const side : all()) {
      side->keep_while_queued();
      for (const Operand& operand : side->span()) {
        const auto is_alike = [&](const Operand* other) {
          return have_one_stream(operand, *other);
        };
        if (std::ranges::none_of(one_for_each_stream, is_alike))
          one_for_each_stream.push_back(&operand);
        if (device.kind == DeviceKind::xpu && operand.kind->is_lent(operand))
          lent.push_back(&operand);
      }
    }
  }

  SmallVector<const Operands*, 3> all() const {
    SmallVector<const Operands*, 3> lists{&sides.srcs, &sides.dsts};
    if (given.values) lists.push_back(&given.values->tensors());
    return lists;
  }

  bool has_moved() const {
    return srcs.has_moved() || dsts.has_moved() || (operands && operands->has_moved());
  }

  static std::shared_ptr<const Tensors> of(const Binding& binding, nb::handle xs, nb::handle out) {
    const Listed sources(xs, binding.arity_, Access::read);
    return std::make_shared<const Tensors>(binding, sources,
                                           Listed(out, binding.arity_, Access::write));
  }

  // As find_stream, in constant time. That one is left to report two streams that differ.
  Stream choose_stream(std::optional<Stream> given) const {
    if (device.kind == DeviceKind::cpu) return nullptr;
    if (given) return stream_on(device, given);
    std::optional<Stream> found;
    for (const Operand* const operand : one_for_each_stream) {
      const std::optional<Stream> own = own_stream_of(*operand, device);
      if (own && found && own != found) find_stream(given, sides.srcs, &sides.dsts);
      if (own) found = own;
    }
    return found.value_or(nullptr);
  }

  RunArguments given;  // Only its values count.
  Sides sides;
  Upkeep srcs;
  Upkeep dsts;
  std::optional<Upkeep> operands;
  Plan plan;
  BoundPlan bound;
  bool large;
  Device device;
  std::vector<const Operand*> one_for_each_stream;
  std::vector<const Operand*> lent;  // Only on xpu.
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
  tensors->dsts.check_unrecorded();
  tensors->srcs.check_unrecorded();
  if (tensors->operands) tensors->operands->check_unrecorded();
  if (tensors->has_moved()) {
    tensors = Tensors::of(*this, object_of(tensors->sides.srcs), object_of(tensors->sides.dsts));
    tensors_ = tensors;
  }
  const auto& [srcs, dsts] = tensors->sides;
  Stream stream = arguments.options.stream = tensors->choose_stream(arguments.stream);
  for (const Operand* const operand : tensors->lent) {
    operand->kind->hand_over_again(*operand, tensors->device, stream);
  }
  if (!tensors->lent.empty() && tensors->has_moved()) {  // A producer's code has run.
    for (const Operands* const side : tensors->all()) side->confirm();
  }
  if (arguments.conj.shared()) [[likely]] {
    const GilRelease release(tensors->large);
    tensors->bound.run(arguments.options);
  } else {
    const std::span<const View> sources = arguments.sources(srcs);
    const GilRelease release(tensors->large);
    tensors->plan.run(sources, dsts.views(), arguments.options);
  }
  tensors->dsts.note_writes();
  if (!tensors->lent.empty() && waits_for_lenders(tensors->device, arguments.stream)) {
    wait_without_gil(tensors->device, stream);
  }
  mend_byte_order(srcs, dsts);
  return out_;
}

nb::object Binding::tensors() const {
  return nb::make_tuple(object_of(tensors_->sides.srcs), object_of(tensors_->sides.dsts));
}

int Binding::traverse(visitproc visit, void* arg) const {
  Py_VISIT(out_.ptr());
  for (const Operands* side : tensors_->all()) {
    for (const Operand& operand : side->span()) {
      Py_VISIT(operand.object.ptr());
      Py_VISIT(operand.keeper.ptr());
    }
  }
  return 0;
}

}  // namespace restride::python
