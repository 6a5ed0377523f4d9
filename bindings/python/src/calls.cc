#include "calls.h"

#include <algorithm>

#include "imports.h"
#include "restride/copy.h"

namespace restride::python {
namespace {

// Made as the extension is loaded, which Python does with the GIL held.
const nb::handle zero = PyLong_FromLong(0), one = PyLong_FromLong(1);

nb::object allocate_and_run(const Plan& plan, const Operands& srcs, const RunOptions& options,
                            Arity arity) {
  Results results(srcs, srcs.size(), options.stream,
                  [&](size_t i) -> const Layout& { return plan.dst_layout(i); });
  {
    const GilRelease release(srcs.views());
    plan.run_fresh(srcs.views(), results.data(), options);
  }
  return results.take(arity);
}

std::string dtype_text(Element element, nb::handle opaque) {
  return element.dtype == DType::opaque ? text(opaque) : text(element);
}

}  // namespace

RunArguments::RunArguments(nb::handle alpha, nb::handle beta, nb::handle conj, nb::handle stream) {
  // Python has one object for each small integer, so the defaults need no parsing.
  if (!alpha.is(one)) options.alpha = parse_scalars(alpha, "alpha");
  if (!beta.is(zero)) options.beta = parse_scalars(beta, "beta");
  if (!conj.is(Py_False)) options.conj = static_cast<bool>(nb::bool_(conj));
  if (!stream.is_none()) this->stream = parse_stream(stream);
}

nb::object permute_fresh(const Operands& srcs, const Permutations& perms,
                         const std::optional<Dtype>& dtype, RunArguments& run) {
  if (!dtype) return run_fresh(cached_permute_plan(srcs.views(), perms), srcs, perms, run);
  check_conversions(srcs, *dtype);
  return run_fresh(cached_permute_plan(srcs.views(), perms, dtype->element), srcs, perms, run);
}

nb::object run_fresh(const Plan& plan, const Operands& srcs, const Permutations& perms,
                     RunArguments& run) {
  check_no_beta(run.options);
  run.options.stream = choose_stream(run.stream, srcs);
  const std::optional<size_t> tracked = srcs.find_gradient();
  if (!tracked) return allocate_and_run(plan, srcs, run.options, srcs.arity());

  const Kind& kind = *srcs[*tracked].kind;
  for (size_t i = *tracked; i < srcs.size(); ++i) {
    if (srcs[i].kind != &kind && srcs[i].kind->find_gradient({&srcs[i], 1})) {
      throw GradientError(text(srcs.label(*tracked)) + " and " + text(srcs.label(i)) +
                          " require gradients in different frameworks; copy them in two calls");
    }
  }
  const nb::object plain = allocate_and_run(plan, srcs, run.options, Arity::list);
  nb::object results = kind.record_permute(plain.attr("copy"), srcs.objects(), perms, run.options);
  return srcs.arity() == Arity::one ? nb::object(results[0]) : results;
}

void permute_into(const Operands& srcs, const Permutations& perms, const Operands& dsts,
                  RunArguments& run) {
  check_conversions(srcs, dsts);
  write_into(srcs, dsts, run,
             [&] { batched_permute(srcs.views(), perms, dsts.views(), run.options); });
}

bool check_conversion(Element from, nb::handle from_opaque, Element to, nb::handle to_opaque,
                      size_t index) {
  if (from.dtype == DType::opaque || to.dtype == DType::opaque) [[unlikely]] {
    const bool same =
        from == to && from_opaque.type().is(to_opaque.type()) && from_opaque.equal(to_opaque);
    if (!same) {
      fail(ErrorCode::type, Label{"src", index}, " is ", dtype_text(from, from_opaque),
           ", which cannot be converted to ", dtype_text(to, to_opaque),
           "; an unsupported dtype is only copied to the very same dtype");
    }
  }
  return discards_imaginary_part(from.dtype, to.dtype);
}

void check_conversions(const Operands& srcs, const Operands& dsts) {
  if (srcs.size() != dsts.size()) {
    fail(ErrorCode::value, "there are ", srcs.size(), " sources but ", dsts.size(),
         " destinations");
  }
  bool discards = false;
  for (size_t i = 0; i < srcs.size(); ++i) {
    discards |= check_conversion(srcs.views()[i].layout.element, srcs[i].opaque,
                                 dsts.views()[i].layout.element, dsts[i].opaque, i);
  }
  if (discards) warn_of_discarded_imaginary_parts();
}

void check_conversions(const Operands& srcs, const Dtype& dtype) {
  bool discards = false;
  for (size_t i = 0; i < srcs.size(); ++i) {
    discards |= check_conversion(srcs.views()[i].layout.element, srcs[i].opaque, dtype.element,
                                 dtype.opaque, i);
  }
  if (discards) warn_of_discarded_imaginary_parts();
}

void warn_of_discarded_imaginary_parts() {
  static const Imported category("numpy.exceptions", "ComplexWarning");
  const char* const message = "Casting complex values to real discards the imaginary part";
  if (PyErr_WarnEx(category.get().ptr(), message, 1) != 0) throw nb::python_error();
}

void check_dtype_of_out(const Operands& dsts, const Dtype& dtype) {
  for (size_t i = 0; i < dsts.size(); ++i) {
    // How `out` stores its values is its own affair.
    const Element found = dsts.views()[i].layout.element;
    if (found.dtype != dtype.element.dtype ||
        (found.dtype == DType::opaque && !dsts[i].opaque.equal(dtype.opaque))) {
      fail(ErrorCode::value, dsts.label(i), " is ", dtype_text(found, dsts[i].opaque),
           ", but dtype is ", dtype_text(dtype.element, dtype.opaque));
    }
  }
}

void check_no_beta(const RunOptions& options) {
  for (size_t i = 0; i < options.beta.size(); ++i) {
    if (options.beta[i] != 0.0) {
      fail(ErrorCode::value, "beta is not 0, but there is no `out` for it to scale");
    }
  }
}

}  // namespace restride::python
