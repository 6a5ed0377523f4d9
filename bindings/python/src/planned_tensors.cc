// A plan over a list of tensors.
#include <vector>

#include "planned.h"

namespace restride::python {
namespace {

class PlannedTensors final : public Planned {
 public:
  PlannedTensors(const Plan& plan, Permutations perms, Strategy strategy)
      : Planned(plan), perms_(std::move(perms)), strategy_(strategy) {
    for (size_t i = 0; i < plan.size() && !discards_; ++i) {
      const DType from = plan.src_layout(i).element.dtype, to = plan.dst_layout(i).element.dtype;
      discards_ = discards_imaginary_part(from, to);
    }
  }

  void check(const Operands& srcs, const Operands& dsts) const override {
    // The library has the better words for tensors that do not match the plan.
    if (srcs.size() != plan().size() || dsts.size() != plan().size()) return;
    for (size_t i = 0; i < srcs.size(); ++i) {
      const Element from = srcs.views()[i].layout.element, to = dsts.views()[i].layout.element;
      if (from.dtype == DType::opaque && from == to) {
        check_conversion(from, srcs[i].opaque, to, dsts[i].opaque, i);
      }
    }
    if (discards_) warn_of_discarded_imaginary_parts();
  }

  nb::object run_fresh(const Operands& srcs, RunArguments& run) const override {
    if (srcs.size() != plan().size()) {
      fail(ErrorCode::value, "the plan is for ", plan().size(), " tensors, but there are ",
           srcs.size());
    }
    for (size_t i = 0; i < srcs.size(); ++i) {
      // Such a result takes its dtype from the source, before the library sees either.
      const Element planned = plan().src_layout(i).element;
      const Element found = srcs.views()[i].layout.element;
      if (planned.dtype == DType::opaque && found != planned) {
        fail(ErrorCode::value, srcs.label(i), " is ", found, ", but the plan is for ", planned);
      }
    }
    if (discards_) warn_of_discarded_imaginary_parts();
    if (!fresh_) fresh_ = writes_c_order() ? plan() : plan_for_fresh_results();
    return python::run_fresh(*fresh_, srcs, perms_, run);
  }

  std::shared_ptr<const Planned> with(Plan tuned) const override {
    return std::make_shared<PlannedTensors>(tuned, perms_, strategy_);
  }

 private:
  // Fresh results are in C order, whatever the strides of the `out` that the plan was built with.
  Layout fresh_layout(size_t i) const {
    const Layout& dst = plan().dst_layout(i);
    Element element = dst.element;
    element.conjugated = element.negated = false;
    return Layout::contiguous(dst.shape, element);
  }

  bool writes_c_order() const {
    for (size_t i = 0; i < plan().size(); ++i) {
      if (plan().dst_layout(i) != fresh_layout(i)) return false;
    }
    return true;
  }

  Plan plan_for_fresh_results() const {
    std::vector<View> srcs, dsts;
    for (size_t i = 0; i < plan().size(); ++i) {
      srcs.emplace_back(plan().src_layout(i));
      dsts.emplace_back(fresh_layout(i));
    }
    return Plan::permute(srcs, perms_, dsts, strategy_);
  }

  Permutations perms_;
  Strategy strategy_;
  bool discards_ = false;
  mutable std::optional<Plan> fresh_;  // Set once, under the GIL.
};

}  // namespace

Arity arity_of(nb::handle tensors) {
  const bool listed = PyList_CheckExact(tensors.ptr()) || PyTuple_CheckExact(tensors.ptr());
  return !listed && find_kind(tensors) != nullptr ? Arity::one : Arity::list;
}

std::shared_ptr<const Planned> plan_tensors(nb::handle xs, nb::handle perm, nb::handle out,
                                            const std::optional<Dtype>& dtype, Strategy strategy) {
  const Operands srcs(xs, arity_of(xs), Access::read);
  Permutations perms = parse_permutations(perm, srcs.size());
  const auto check_against = [&](size_t i, Element element, nb::handle opaque) {
    check_conversion(srcs.views()[i].layout.element, srcs[i].opaque, element, opaque, i);
  };
  const Plan plan = [&] {
    if (out.is_none()) {
      PlanOptions options{.strategy = strategy};
      if (dtype) {
        options.dtype = dtype->element;
        for (size_t i = 0; i < srcs.size(); ++i) check_against(i, dtype->element, dtype->opaque);
      }
      return Plan::permute(srcs.views(), perms, options);
    }
    const Operands dsts(out, srcs.arity(), Access::write);
    if (dtype) check_dtype_of_out(dsts, *dtype);
    for (size_t i = 0; i < std::min(srcs.size(), dsts.size()); ++i) {
      check_against(i, dsts.views()[i].layout.element, dsts[i].opaque);
    }
    return Plan::permute(srcs.views(), perms, dsts.views(), strategy);
  }();
  return std::make_shared<PlannedTensors>(plan, std::move(perms), strategy);
}

}  // namespace restride::python
