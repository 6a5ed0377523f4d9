#include "tensor/moves.h"

#include <utility>
#include <vector>

#include "restride/copy.h"
#include "restride/detail/orders.h"
#include "results.h"
#include "tensor/objects.h"

namespace restride::python {
namespace {

const Imported record_regrouped("restride._torch.autograd", "record_regrouped");
const Imported record_stacked("restride._torch.autograd", "record_stacked");
const Imported record_reordered("restride._torch.autograd", "record_reordered");

nb::object to_python(const Regrouping& regrouping) {
  return nb::make_tuple(to_tuple(regrouping.extents), to_tuple(regrouping.perm),
                        to_tuple(regrouping.dst_shape));
}

nb::object scalings_of(const Operands& srcs, const RunArguments& run) {
  return tuple_of(srcs.size(), [&run](size_t i) {
    return nb::make_tuple(to_object(run.options.alpha[i]), run.conj[i] != 0);
  });
}

}  // namespace

nb::object regroup_each(const Operands& srcs, std::span<const Regrouping> regroupings,
                        const Dtypes& dtypes, RunArguments& run) {
  run.check_fresh(srcs, dtypes);
  std::vector<Element> elements;
  std::vector<Layout> layouts;
  elements.reserve(srcs.size());
  layouts.reserve(srcs.size());
  for (size_t i = 0; i < srcs.size(); ++i) {
    elements.push_back(dtypes[i] ? dtypes[i]->element
                                 : materialized(srcs.views()[i].layout.element));
    layouts.push_back(Layout::contiguous(regroupings[i].dst_shape, elements[i]));
  }
  const std::span<const View> sources = run.sources(srcs);
  run.choose_stream(srcs);
  Results results(srcs, srcs.size(), run.options.stream,
                  [&](size_t i) -> const Layout& { return layouts[i]; });
  run.read_values();
  {
    const GilRelease release(sources);
    restride::regroup_each(sources, regroupings, elements, results.data(), run.options);
  }
  if (!srcs.find_gradient())
    return finished(results.take(srcs.arity()), srcs.arity(), srcs, dtypes);

  const nb::object list = results.take(Arity::list);
  bool in_torch = false;
  for (size_t i = 0; i < srcs.size(); ++i) {
    if (const std::optional<detail::Term> term = term_of(srcs, i, run)) {
      const auto link = [&](const Tensor& y) {
        return detail::as_regrouped(y, *term, regroupings[i]);
      };
      list[i] = to_object(
          run.with_nodes(own_tensor(list[i]), term->x.dtype(), i, regroupings[i].unmerged, link));
    }
    in_torch |= srcs[i].kind == &torch_kind() && srcs[i].kind->find_gradient({&srcs[i], 1});
  }
  if (in_torch) {
    record_regrouped(list, srcs.objects(),
                     tuple_of(srcs.size(), [&](size_t i) { return to_python(regroupings[i]); }),
                     scalings_of(srcs, run));
  }
  return finished(srcs.arity() == Arity::one ? nb::object(list[0]) : list, srcs.arity(), srcs,
                  dtypes);
}

nb::object regroup_stacked(const Operands& srcs, const Regrouping& regrouping, const Dtype& dtype,
                           RunArguments& run) {
  const Kind* const recorder = recorder_of(srcs);
  if (recorder != nullptr && recorder != srcs[0].kind) {
    refuse_gradient(srcs.label(*srcs.find_gradient()),
                    " requires a gradient, but the result is of the kind of ", srcs.label(0),
                    ", which cannot carry it; convert or detach() one of them");
  }
  if (recorder == &tensor_kind() && run.values && !run.values->shares_scale()) {
    refuse_gradient(srcs.label(*srcs.find_gradient()),
                    " requires a gradient, which a stack records only with one scale for all");
  }
  const bool converts = dtype.element.dtype != srcs.views()[0].layout.element.dtype;
  run.check_fresh(srcs, converts ? Dtypes(dtype) : Dtypes());
  const std::span<const View> sources = run.sources(srcs);
  run.choose_stream(srcs);
  const Layout layout = Layout::contiguous(regrouping.dst_shape, dtype.element);
  Results results(srcs, 1, run.options.stream, [&](size_t) -> const Layout& { return layout; });
  run.read_values();
  {
    const GilRelease release(sources);
    restride::regroup_stacked(sources, regrouping, {results.data()[0], layout, sources[0].device},
                              run.options);
  }
  nb::object result = results.take(Arity::one);
  if (recorder == &torch_kind()) {
    result = record_stacked(result, srcs.objects(), to_python(regrouping), scalings_of(srcs, run));
  } else if (recorder != nullptr) {
    std::vector<std::optional<detail::Term>> terms;
    terms.reserve(srcs.size());
    for (size_t i = 0; i < srcs.size(); ++i) terms.push_back(term_of(srcs, i, run));
    const auto link = [&](const Tensor& y) { return detail::as_stacked(y, terms, regrouping); };
    result = to_object(run.with_nodes(own_tensor(result), stacked_element(sources).dtype, 0,
                                      regrouping.unmerged, link));
  }
  return finished(result, Arity::one, srcs, dtype);
}

nb::object copy_in_order(const Operands& src, const Dims& order, const Dtype& dtype,
                         std::optional<Stream> given) {
  // Memory that is dense in `order` is the C order of the tensor permuted by it.
  const Layout& own = src.views()[0].layout;
  const Layout layout = dense_layout(own.shape, order, dtype.element);
  const Plan plan = cached_permute_plan(src.views(), order, dtype.element);
  Stream stream = choose_stream(given, src);
  Results results(src, 1, stream, [&](size_t) -> const Layout& { return layout; });
  {
    const GilRelease release(src.views());
    plan.run_fresh(src.views(), results.data(), {.stream = stream});
  }
  nb::object result = results.take(Arity::one);
  if (src.find_gradient()) {
    result = record_reordered(result, src[0].object, to_tuple(order), to_tuple(order_of(own)));
  }
  return finished(result, Arity::one, src, dtype);
}

}  // namespace restride::python
