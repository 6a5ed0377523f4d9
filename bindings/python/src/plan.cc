// The classes restride.Plan and what its bind() returns.
#include "binding.h"
#include "module.h"
#include "planned.h"

namespace restride::python {
namespace {

using namespace nb::literals;

struct PlanObject {
  std::shared_ptr<const Planned> planned;
};

Entry entry_for(const char* operation, Arity arity) {
  return {operation, arity == Arity::one ? "x" : "xs", "out", arity == Arity::list};
}

Strategy parse_strategy(nb::handle strategy) {
  if (!PyUnicode_Check(strategy.ptr())) {
    fail(ErrorCode::type, "strategy must be a name such as \"auto\"; found ", strategy);
  }
  return strategy_named(utf8_of(strategy));
}

void construct(PlanObject* self, nb::handle xs, nb::handle perm, nb::handle out, nb::handle dtype,
               nb::handle strategy) {
  entry_for("Plan", arity_of(xs))([&] {
    new (self)
        PlanObject{plan_tensors(xs, perm, out, parse_dtype(dtype), parse_strategy(strategy))};
  });
}

PlanObject from_blocks(nb::handle blocks, nb::handle perm, nb::handle src_dtype, nb::handle dtype,
                       nb::handle strategy) {
  return Entry{"Plan.from_blocks"}([&] {
    const std::optional<Dtype> from = parse_dtype(src_dtype);
    if (!from) fail(ErrorCode::type, "src_dtype is None; expected a dtype");
    return PlanObject{plan_blocks(blocks, perm, *from, parse_dtype(dtype).value_or(*from),
                                  parse_strategy(strategy))};
  });
}

nb::object call(const PlanObject& self, nb::handle xs, nb::handle out, nb::handle alpha,
                nb::handle beta, nb::handle conj, nb::handle stream) {
  const Arity arity = arity_of(xs);
  return entry_for("Plan", arity)([&] {
    const Planned& planned = *self.planned;
    RunArguments run(alpha, beta, conj, stream);
    const Operands srcs(xs, arity, Access::read);
    if (out.is_none()) return planned.run_fresh(srcs, run);

    const Operands dsts(out, arity, Access::write);
    planned.check(srcs, dsts);
    write_into(srcs, dsts, run,
               [&] { planned.plan().run(srcs.views(), dsts.views(), run.options); });
    return nb::borrow(out);
  });
}

Binding bind(const PlanObject& self, nb::handle xs, nb::handle out) {
  const Arity arity = arity_of(xs);
  return entry_for("Plan.bind", arity)([&] {
    const auto check = [planned = self.planned](const Operands& srcs, const Operands& dsts) {
      planned->check(srcs, dsts);
    };
    return Binding(self.planned->plan(), check, xs, out, arity);
  });
}

PlanObject tuned(const PlanObject& self, nb::handle xs, nb::handle out, nb::handle seconds) {
  const Arity arity = arity_of(xs);
  return entry_for("Plan.tuned", arity)([&] {
    double limit = 0;
    if (!nb::try_cast(seconds, limit)) {
      fail(ErrorCode::type, "seconds must be a number; found ", seconds);
    }
    const Planned& planned = *self.planned;
    const Operands srcs(xs, arity, Access::read);
    const Operands dsts(out, arity, Access::write);
    planned.check(srcs, dsts);
    RunArguments run;
    std::optional<Plan> fastest;
    write_into(srcs, dsts, run, [&] {
      fastest = planned.plan().tuned(srcs.views(), dsts.views(), {limit, run.options.stream});
    });
    return PlanObject{planned.with(*std::move(fastest))};
  });
}

nb::object run_bound(Binding& self, nb::handle alpha, nb::handle beta, nb::handle conj,
                     nb::handle stream) {
  return entry_for("bound plan", self.arity())([&] {
    RunArguments run(alpha, beta, conj, stream);
    return self.run(run);
  });
}

nb::str explain(const PlanObject& self, nb::handle device) {
  return Entry{"Plan.explain"}([&] {
    std::optional<Device> chosen;
    if (!device.is_none()) chosen = device_named(utf8_of(nb::str(device)));
    return nb::str(self.planned->plan().explain(chosen).c_str());
  });
}

const char* const plan_doc = R"(A batched permute that is planned once and run many times.

Building reads only the shapes, strides and dtypes of `xs`, and of `out` if it is given. The plan
holds no tensor and never changes, so many threads and streams may run it at once. `strategy`
chooses the GPU kernel: "auto", "elementwise", "threadtile" or "grouptile".

>>> xs = [np.ones((2, 3), np.float32), np.ones((4, 5), np.float32)]
>>> plan = rs.Plan(xs, (1, 0), dtype="float16")
>>> [(y.shape, y.dtype.name) for y in plan(xs)]
[((3, 2), 'float16'), ((5, 4), 'float16')]
)";

const char* const call_doc = R"(Runs the plan on any tensors that match it; others raise ValueError.

Returns fresh results, or `out`. The other arguments are those of `batched_permute`.
)";

const char* const bind_doc =
    R"(Checks the tensors once, and returns a function that runs the plan on them.

The function keeps them alive, and follows a PyTorch tensor whose memory has moved.

>>> xs, out = [np.ones((2, 3))], [np.zeros((3, 2))]
>>> accumulate = rs.Plan(xs, (1, 0)).bind(xs, out)
>>> for _ in range(3):
...     _ = accumulate(alpha=2, beta=1)
>>> out[0].tolist()
[[6.0, 6.0], [6.0, 6.0], [6.0, 6.0]]
)";

const char* const tuned_doc =
    R"(Times the ways to run this plan on these tensors, and returns a new plan with the fastest.

It overwrites `out`, which must not overlap `xs`, and takes about `seconds` at most. The bits of a
result never depend on the way. `explain()` shows what was tried.

>>> xs, out = [np.ones((200, 300))], [np.empty((300, 200))]
>>> fast = rs.Plan(xs, (1, 0)).tuned(xs, out, seconds=0.01)
>>> fast(xs)[0].shape, "tuned" in fast.explain()
((300, 200), True)
)";

const char* const from_blocks_doc =
    R"(A plan for block-sparse data, whose blocks all live in one flat buffer.

`blocks` is a list of `Block`, or one `Block` whose fields are arrays with a row for each. A call
takes the two buffers, and scalars for each block. Without `out` it returns a flat buffer that is
zero between the blocks.

>>> blocks = [rs.Block((2, 2), 0, 3), rs.Block((1, 2), 4, 0)]
>>> plan = rs.Plan.from_blocks(blocks, (1, 0), "int64")
>>> plan(np.arange(1, 7)).tolist()
[5, 6, 0, 1, 3, 2, 4]
)";

const char* const explain_doc =
    R"(Text for people: what a run will do, and why.

It is for `device`, by default that of the tensors that the plan was built from, or tuned on.
)";

}  // namespace

nb::object to_object(std::shared_ptr<const Planned> planned) {
  return nb::cast(PlanObject{std::move(planned)});
}

void bind_plan(nb::module_& module) {
  nb::class_<Binding>(module, "BoundPlan", "A plan and its tensors, as `Plan.bind` returns them.")
      .def("__call__", &run_bound, "alpha"_a.none() = 1, "beta"_a.none() = 0, nb::kw_only(),
           "conj"_a = false, "stream"_a = nb::none(), "Runs the plan, and returns `out`.");

  nb::class_<PlanObject>(module, "Plan", plan_doc)
      .def("__init__", &construct, "xs"_a.none(), "perm"_a.none(), nb::kw_only(),
           "out"_a = nb::none(), "dtype"_a = nb::none(), "strategy"_a = "auto")
      .def_static("from_blocks", &from_blocks, "blocks"_a.none(), "perm"_a.none(),
                  "src_dtype"_a.none(), nb::kw_only(), "dtype"_a = nb::none(),
                  "strategy"_a = "auto", from_blocks_doc)
      .def("__call__", &call, "xs"_a.none(), nb::kw_only(), "out"_a = nb::none(),
           "alpha"_a.none() = 1, "beta"_a.none() = 0, "conj"_a = false, "stream"_a = nb::none(),
           call_doc)
      .def("bind", &bind, "xs"_a.none(), "out"_a.none(), bind_doc)
      .def("tuned", &tuned, "xs"_a.none(), "out"_a.none(), nb::kw_only(), "seconds"_a.none() = 0.25,
           tuned_doc)
      .def("explain", &explain, "device"_a = nb::none(), explain_doc);
}

}  // namespace restride::python
