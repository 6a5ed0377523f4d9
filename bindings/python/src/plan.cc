// The functions behind restride.Plan, and behind what its bind() returns.
#include "binding.h"
#include "module.h"
#include "planned.h"

namespace restride::python {
namespace {

const Imported run_by_operator("restride._torch.calls", "run_planned");

const Planned& planned_in(nb::handle object) { return *nb::cast<PlanObject&>(object).planned; }
nb::object to_object(std::shared_ptr<const Planned> planned) {
  return nb::cast(PlanObject{std::move(planned)});
}

Entry entry_for(const char* operation, Arity arity) {
  return {operation, arity == Arity::one ? "x" : "xs", "out", arity == Arity::list};
}

Strategy parse_strategy(nb::handle strategy) {
  if (!PyUnicode_Check(strategy.ptr())) {
    fail(ErrorCode::type, "strategy must be a name such as \"auto\"; found ", strategy);
  }
  return strategy_named(utf8_of(strategy));
}

nb::object from_tensors(nb::handle xs, nb::handle perm, nb::handle out, nb::handle dtype,
                        nb::handle strategy, nb::handle scale, nb::handle shift,
                        nb::handle scale_block, nb::handle rounding, nb::handle saturate) {
  const GivenValues values{scale, shift, scale_block, rounding, saturate};
  static const Imported without_memory("restride._torch.calls", "plan_tensors");
  return entry_for("Plan", arity_of(xs))([&] {
    return eager_or(
        [&] {
          return to_object(plan_tensors(xs, perm, out, dtype, parse_strategy(strategy), values));
        },
        [&] { return without_memory(xs, perm, out, dtype, strategy, values.to_tuple()); });
  });
}

template <bool are_groups>
nb::object from_blocks(nb::handle blocks, nb::handle perm, nb::handle src_dtype, nb::handle dtype,
                       nb::handle strategy, nb::handle dst_size, nb::handle gaps) {
  return Entry{are_groups ? "Plan.from_groups" : "Plan.from_blocks", "src_dtype", "dtype",
               false}([&] {
    const std::optional<Dtype> from = parse_dtype(src_dtype);
    if (!from) fail(ErrorCode::type, "src_dtype is None; expected a dtype");
    return to_object((are_groups ? plan_groups : plan_blocks)(
        blocks, {perm, *from, parse_dtype(dtype).value_or(*from), parse_strategy(strategy),
                 dst_size, gaps}));
  });
}

nb::object from_arguments(nb::handle arguments) {
  return Entry{"a stored Plan"}([&] {
    const auto stored = nb::cast<nb::dict>(arguments);
    return to_object(stored.contains("srcs") ? replan_tensors(stored) : replan_blocks(stored));
  });
}

nb::object arguments_of(nb::handle plan) { return planned_in(plan).arguments(); }

// What the plan moves and how many, and the shapes and dtypes of up to `most` pairs of operands.
nb::object outline_of(nb::handle plan, nb::handle most) {
  const auto [unit, count] = planned_in(plan).items();
  const Plan& planned = planned_in(plan).plan();
  const auto outline = [](const Layout& layout) {
    return nb::make_tuple(to_tuple(layout.shape), python::to_object(name_of(layout.element.dtype)));
  };
  return nb::make_tuple(
      unit, count, tuple_of(std::min(planned.size(), nb::cast<size_t>(most)), [&](size_t i) {
        return nb::make_tuple(outline(planned.src_layout(i)), outline(planned.dst_layout(i)));
      }));
}

nb::object inverse_of(nb::handle plan) {
  return Entry{"Plan.inverse", "the source", "the destination",
               false}([&] { return to_object(planned_in(plan).inverse()); });
}

nb::object reverse_of(nb::handle plan) {
  return entry_for("Plan", Arity::one)([&] { return to_object(planned_in(plan).reverse()); });
}

void run_into(const Planned& planned, const Listed& xs, const Listed& out, RunArguments& run) {
  planned.give_values(run);
  const Sides sides(xs, out);
  planned.check(sides, run);
  write_into(sides, run, [&](std::span<const View> sources) {
    planned.plan().run(sources, sides.dsts.views(), run.options);
  });
}

nb::object run_plan(nb::handle plan, nb::handle xs, nb::handle out, nb::handle alpha,
                    nb::handle beta, nb::handle conj, nb::handle stream) {
  const Arity arity = arity_of(xs);
  return entry_for("Plan", arity)([&] {
    const Planned& planned = planned_in(plan);
    RunArguments run(alpha, beta, conj, stream);
    const Listed srcs(xs, arity, Access::read);
    const auto by_operator = [&](nb::handle dsts) {
      return run_by_operator(plan, srcs.object(), dsts, alpha, beta, conj, stream);
    };
    if (out.is_none()) {
      return eager_or(
          [&] { return planned.give_values(run), planned.run_fresh(Operands(srcs), run); },
          [&] { return by_operator(out); });
    }
    const Listed dsts(out, arity, Access::write);
    eager_or([&] { return run_into(planned, srcs, dsts, run), nb::object(); },
             [&] { return by_operator(dsts.object()); });
    return nb::borrow(out);
  });
}

// For gradients and for PyTorch's operators. It does not warn.
void run_blocks_quietly(nb::handle plan, nb::handle src, nb::handle out, nb::handle alpha,
                        nb::handle beta, nb::handle conj) {
  entry_for("Plan", Arity::one)([&] {
    RunArguments run(alpha, beta, conj, Py_None);
    run.warns = false;
    run_into(planned_in(plan), {src, Arity::one, Access::read}, {out, Arity::one, Access::write},
             run);
  });
}

nb::object tuned(nb::handle plan, nb::handle xs, nb::handle out, nb::handle seconds) {
  const Arity arity = arity_of(xs);
  return entry_for("Plan.tuned", arity)([&] {
    const double limit = PyFloat_AsDouble(seconds.ptr());
    if (PyErr_Occurred() != nullptr) {
      dismiss_error();
      fail(ErrorCode::type, "seconds must be a number; found ", seconds);
    }
    const Planned& planned = planned_in(plan);
    const Listed sources(xs, arity, Access::read);
    RunArguments run;
    planned.give_values(run);
    const Sides sides(sources, {out, arity, Access::write});
    planned.check(sides, run);
    std::optional<Plan> fastest;
    write_into(sides, run, [&](std::span<const View> srcs) {
      fastest = planned.plan_for(run).tuned(srcs, sides.dsts.views(), {limit, run.options.stream});
    });
    return to_object(planned.with(*std::move(fastest)));
  });
}

nb::object explain(nb::handle plan, nb::handle device) {
  return Entry{"Plan.explain"}([&] {
    std::optional<Device> chosen;
    if (!device.is_none()) chosen = device_named(utf8_of(nb::str(device)));
    RunArguments run;
    planned_in(plan).give_values(run);
    return python::to_object(planned_in(plan).plan_for(run).explain(chosen));
  });
}

nb::object bind(nb::handle plan, nb::handle xs, nb::handle out, nb::handle fixed) {
  return entry_for("Plan.bind", arity_of(xs))([&] {
    return nb::cast(
        Binding(nb::cast<PlanObject&>(plan).planned, xs, out, parse_flag(fixed, "fixed")));
  });
}

nb::object bound_tensors(nb::handle binding) { return nb::cast<Binding&>(binding).tensors(); }

nb::object run_bound(nb::handle object, nb::handle alpha, nb::handle beta, nb::handle conj,
                     nb::handle stream) {
  auto& binding = nb::cast<Binding&>(object);
  return entry_for("bound plan", binding.arity())([&] {
    RunArguments run(alpha, beta, conj, stream);
    return eager_or([&] { return binding.run(run); },
                    [&] {
                      const nb::object tensors = binding.tensors();
                      run_by_operator(to_object(binding.planned()), tensors[0], tensors[1], alpha,
                                      beta, conj, stream);
                      return nb::borrow(binding.out());
                    });
  });
}

int traverse_binding(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  return nb::inst_ready(self) ? nb::inst_ptr<Binding>(self)->traverse(visit, arg) : 0;
}

// One that is shared holds its values for others too.
int traverse_plan(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  if (nb::inst_ready(self) && nb::inst_ptr<PlanObject>(self)->planned.use_count() == 1) {
    Py_VISIT(planned_in(self).values().ptr());
  }
  return 0;
}

// torch.compile can read an attribute of this sort, and compiles again when it differs.
PyObject* get_text(PyObject* self, void*) {
  static const Imported text_of("restride._stored", "text_of");
  try {
    return text_of(nb::handle(self)).release().ptr();
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

PyObject* get_values(PyObject* self, void*) {
  try {
    return planned_in(self).values().inc_ref().ptr();
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

}  // namespace

void bind_plan(nb::module_& module) {
  static const PyType_Slot collectable[] = {
      {Py_tp_traverse, reinterpret_cast<void*>(traverse_binding)}, {}};
  const nb::class_<Binding> binding(module, "Binding", nb::type_slots(collectable));
  static PyGetSetDef attributes[] = {{"text", get_text, nullptr, nullptr, nullptr},
                                     {"values", get_values, nullptr, nullptr, nullptr},
                                     {}};
  static const PyType_Slot plan_slots[] = {
      {Py_tp_getset, attributes}, {Py_tp_traverse, reinterpret_cast<void*>(traverse_plan)}, {}};
  const nb::class_<PlanObject> planned(module, "Planned", nb::is_weak_referenceable(),
                                       nb::type_slots(plan_slots));
  define<from_tensors>(module, "plan_tensors");
  define<from_blocks<false>>(module, "plan_blocks");
  define<from_blocks<true>>(module, "plan_groups");
  define<from_arguments>(module, "plan_again");
  define<arguments_of>(module, "arguments_of");
  define<outline_of>(module, "outline_of");
  define<inverse_of>(module, "inverse_of");
  define<reverse_of>(module, "reverse_of");
  define<run_plan>(module, "run_planned");
  define<run_blocks_quietly>(module, "run_blocks_quietly");
  define<tuned>(module, "tuned");
  define<explain>(module, "explain");
  define<bind>(module, "bind");
  define<bound_tensors>(module, "bound_tensors");
  define<run_bound>(module, "run_bound");
}

}  // namespace restride::python
