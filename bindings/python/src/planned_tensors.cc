// A plan over a list of tensors.
#include <vector>

#include "planned.h"
#include "restride/detail/orders.h"

namespace restride::python {
namespace {

// What a plan was asked for, beyond the layouts that the library keeps.
struct Request {
  Permutations perms;
  std::vector<nb::object> src_opaques;  // Null where a dtype is not opaque; empty if none is.
  std::vector<nb::object> dst_opaques;
  Strategy strategy;
  Device device;
  nb::object values = nb::none();
};

nb::object opaque_at(const std::vector<nb::object>& opaques, size_t i) {
  return opaques.empty() ? nb::object() : opaques[i];
}

class PlannedTensors final : public Planned {
 public:
  PlannedTensors(const Plan& plan, Request request) : Planned(plan), request_(std::move(request)) {
    for (size_t i = 0; i < plan.size() && !discards_; ++i) {
      const DType from = plan.src_layout(i).element.dtype, to = plan.dst_layout(i).element.dtype;
      discards_ = discards_imaginary_part(from, to);
    }
  }

  nb::handle values() const override { return request_.values; }

  void check(const Sides& sides, const RunArguments& run) const override {
    const auto& [srcs, dsts] = sides;
    if (!srcs.are_ordinary() && !dsts.are_ordinary() && have_planned_elements(srcs, dsts)) {
      check_conversions(srcs, dsts);
    }
    run.warn_if(discards_);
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
    if (!fresh_) prepare_fresh();
    if (!srcs.are_ordinary()) check_byte_orders(srcs);
    run.warn_if(discards_);
    return python::run_fresh(*fresh_, srcs, request_.perms, dtypes_, run);
  }

  std::shared_ptr<const Planned> with(Plan tuned) const override {
    return std::make_shared<PlannedTensors>(tuned, request_);
  }

  nb::object arguments() const override {
    const auto layouts = [this](auto layout_of, const std::vector<nb::object>& opaques) {
      return tuple_of(plan().size(), [&](size_t i) {
        const Layout& layout = (plan().*layout_of)(i);
        return nb::make_tuple(to_stored({layout.element, opaque_at(opaques, i)}),
                              to_tuple(layout.shape), to_tuple(layout.byte_strides));
      });
    };
    nb::dict stored;
    stored["srcs"] = layouts(&Plan::src_layout, request_.src_opaques);
    stored["dsts"] = layouts(&Plan::dst_layout, request_.dst_opaques);
    stored["perm"] = to_object(request_.perms);
    stored["strategy"] = to_object(name_of(request_.strategy));
    stored["device"] = to_object(name_of(request_.device));
    if (!request_.values.is_none()) stored["values"] = request_.values;
    return stored;
  }

 private:
  // The library has the better words for tensors that do not.
  bool have_planned_elements(const Operands& srcs, const Operands& dsts) const {
    if (srcs.size() != plan().size() || dsts.size() != plan().size()) return false;
    const auto is = [](const View& view, const Layout& planned) {
      const Element found = view.layout.element;
      return found.dtype == planned.element.dtype && found.size == planned.element.size;
    };
    for (size_t i = 0; i < srcs.size(); ++i) {
      if (!is(srcs.views()[i], plan().src_layout(i)) || !is(dsts.views()[i], plan().dst_layout(i)))
        return false;
    }
    return true;
  }

  // Fresh results are in C order, whatever the strides of the `out` that the plan was built with.
  void prepare_fresh() const {
    std::vector<View> srcs, dsts;
    std::vector<std::optional<Dtype>> dtypes(plan().size());
    bool is_same = true;
    for (size_t i = 0; i < plan().size(); ++i) {
      const Layout &src = plan().src_layout(i), &dst = plan().dst_layout(i);
      srcs.emplace_back(src);
      dsts.emplace_back(Layout::contiguous(dst.shape, materialized(dst.element)));
      is_same &= dsts[i].layout == dst;
      const nb::object opaque = opaque_at(request_.dst_opaques, i);
      const bool converts = opaque.is_valid() ? !opaque.equal(request_.src_opaques[i])
                                              : dst.element.dtype != src.element.dtype;
      if (converts) dtypes[i] = {dsts[i].layout.element, opaque};
    }
    if (fresh_) return;  // Another thread has been here meanwhile.
    dtypes_ = std::move(dtypes);
    fresh_ = is_same ? plan() : Plan::permute(srcs, request_.perms, dsts, request_.strategy);
  }

  void check_byte_orders(const Operands& srcs) const {
    for (size_t i = 0; i < srcs.size(); ++i) {
      if (!dtypes_[i] || !dtypes_[i]->opaque.is_valid()) continue;
      check_conversion(dtype_of(srcs, i), {dtypes_[i]->element, request_.src_opaques[i]}, i);
    }
  }

  Request request_;
  bool discards_ = false;
  // Set once, under the GIL.
  mutable std::optional<Plan> fresh_;
  mutable Dtypes dtypes_;
};

template <class OpaqueOf>
std::vector<nb::object> opaques_of(const Operands& srcs, OpaqueOf opaque_of) {
  std::vector<nb::object> opaques;
  for (size_t i = 0; i < srcs.size() && !srcs.are_ordinary(); ++i) opaques.push_back(opaque_of(i));
  return opaques;
}

Request request_for(const Operands& srcs, Perms& perms, Strategy strategy) {
  return {perms.for_tensors(srcs.views()),
          opaques_of(srcs, [&](size_t i) { return srcs[i].opaque; }),
          {},
          strategy,
          srcs.size() == 0 ? Device{} : srcs.views()[0].device};
}

}  // namespace

std::shared_ptr<const Planned> plan_tensors(nb::handle xs, nb::handle perm, nb::handle out,
                                            nb::handle dtype, Strategy strategy,
                                            const GivenValues& values) {
  const Listed sources(xs, arity_of(xs), Access::read);
  Perms perms(perm, sources.size());
  const Dtypes dtypes = parse_dtypes(dtype, sources.size());
  const nb::object kept = values.to_tuple();
  RunArguments run;
  run.take_values(GivenValues::in(kept), sources);
  const auto planned = [&](const Plan& plan, Request& request) {
    request.values = kept;
    return std::make_shared<PlannedTensors>(
        run.values ? plan.with_values(run.values->read()) : plan, std::move(request));
  };
  if (out.is_none()) {
    const Operands srcs(sources);
    check_conversions(srcs, dtypes);
    Request request = request_for(srcs, perms, strategy);
    request.dst_opaques =
        opaques_of(srcs, [&](size_t i) { return dtypes[i] ? dtypes[i]->opaque : srcs[i].opaque; });
    return planned(plan_fresh(srcs.views(), request.perms, dtypes, strategy), request);
  }
  const Sides sides(sources, {out, sources.arity(), Access::write});
  check_dtype_of_out(sides.dsts, dtypes);
  check_conversions(sides.srcs, sides.dsts);
  Request request = request_for(sides.srcs, perms, strategy);
  request.dst_opaques = opaques_of(sides.srcs, [&](size_t i) { return sides.dsts[i].opaque; });
  return planned(Plan::permute(sides.srcs.views(), request.perms, sides.dsts.views(), strategy),
                 request);
}

std::shared_ptr<const Planned> replan_tensors(const nb::dict& arguments) {
  const Device device = device_named(utf8_of(nb::object(arguments["device"])));
  const auto views_of = [device](const nb::object& layouts, std::vector<nb::object>& opaques) {
    std::vector<View> views;
    for (const nb::handle layout : layouts) {
      const Dtype dtype = parse_stored_dtype(nb::object(layout[0]));
      views.emplace_back(Layout{dtype.element, parse_dims(nb::object(layout[1]), "shape"),
                                parse_dims(nb::object(layout[2]), "strides")},
                         device);
      opaques.push_back(dtype.opaque);
    }
    return views;
  };
  Request request{{}, {}, {}, strategy_named(utf8_of(nb::object(arguments["strategy"]))), device};
  const std::vector<View> srcs = views_of(arguments["srcs"], request.src_opaques);
  const std::vector<View> dsts = views_of(arguments["dsts"], request.dst_opaques);
  request.perms = Perms(nb::object(arguments["perm"]), srcs.size()).for_tensors(srcs);
  if (arguments.contains("values")) request.values = arguments["values"];
  const Plan plan = Plan::permute(srcs, request.perms, dsts, request.strategy);
  return std::make_shared<PlannedTensors>(plan, std::move(request));
}

}  // namespace restride::python
