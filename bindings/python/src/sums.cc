// permute_sum.
#include <algorithm>

#include "calls.h"
#include "module.h"
#include "restride/copy.h"
#include "restride/sum.h"
#include "results.h"

namespace restride::python {
namespace {

const Imported by_operator("restride._torch.sums", "permute_sum");

struct Sum {
  std::vector<Term> terms_of(std::span<const View> srcs) {
    const Permutations& each = perms.for_tensors(srcs);
    std::vector<Term> terms;
    terms.reserve(srcs.size());
    for (size_t i = 0; i < srcs.size(); ++i) terms.push_back({coefficients[i], srcs[i], each[i]});
    return terms;
  }

  Listed tensors;
  Scalars coefficients;
  Perms perms;
  Dtypes dtype;
};

void warn_of_sum(std::span<const Term> terms, DType to, const RunArguments& run) {
  run.warn_if(std::ranges::any_of(terms, [to](const Term& term) {
    return discards_imaginary_part(term.tensor.layout.element.dtype, to);
  }));
}

nb::object sum_fresh(Sum& sum, RunArguments& run) {
  const Operands srcs(sum.tensors);
  check_no_beta(run.options);
  if (const Operand* const tracked = srcs.find_gradient()) {
    if (recorder_of(srcs) == &torch_kind()) {
      throw NeedsOperator(ErrorCode::type, "this call cannot record the gradient of a sum");
    }
    refuse_gradient(srcs.label(*tracked), " requires a gradient, which a sum records only for ",
                    "PyTorch; detach() it, or add the tensors with +");
  }
  for (size_t i = 0; i < srcs.size(); ++i) {
    if (!srcs[i].opaque.is_valid()) continue;
    fail(ErrorCode::type, srcs.label(i), " holds ", srcs[i].opaque, ", which cannot be added");
  }
  if (sum.dtype[0] && sum.dtype[0]->opaque.is_valid()) {
    fail(ErrorCode::type, "dtype is ", sum.dtype[0]->opaque,
         ", but a sum needs a float or complex one");
  }
  const std::vector<Term> terms = sum.terms_of(srcs.views());
  const Element element = sum.dtype[0] ? sum.dtype[0]->element : detail::dtype_of_sum(terms);
  if (!sum.dtype[0] && (is_integer(element.dtype) || element.dtype == DType::boolean)) {
    fail(ErrorCode::type, "the terms are ", element,
         ", and a sum needs a float or complex result; pass one as dtype=, such as "
         "dtype=\"float64\"");
  }
  warn_of_sum(terms, element.dtype, run);
  const Plan first = cached_permute_plan(srcs.views().first(1), terms[0].perm);
  const Layout layout = Layout::contiguous(first.dst_layout(0).shape, element);
  run.choose_stream(srcs);
  Results results(srcs, 1, run.options.stream, [&](size_t) -> const Layout& { return layout; });
  {
    const GilRelease release(srcs.views());
    permute_sum(terms, {results.data()[0], layout, srcs.views()[0].device}, run.options);
  }
  return finished(results.take(Arity::one), Arity::one, srcs, sum.dtype);
}

void sum_into(Sum& sum, nb::handle out, RunArguments& run) {
  const Sides sides(sum.tensors, {out, Arity::one, Access::write});
  check_dtype_of_out(sides.dsts, sum.dtype);
  const View& dst = sides.dsts.views()[0];
  const std::vector<Term> terms = sum.terms_of(sides.srcs.views());
  warn_of_sum(terms, dst.layout.element.dtype, run);
  write_into(sides, run, [&](std::span<const View>) { permute_sum(terms, dst, run.options); });
}

// The first three are lists of one length, which is not 0. Gradients and PyTorch's operators do not
// warn.
template <bool warns>
nb::object add(nb::handle coefficients, nb::handle tensors, nb::handle perms, nb::handle out,
               nb::handle dtype, nb::handle beta, nb::handle stream) {
  return Entry{"permute_sum", "terms", "out", true, false}([&] {
    if (is_sequence(beta)) fail(ErrorCode::type, "beta must be a number; found ", beta);
    RunArguments run(nb::int_(1), beta, Py_False, stream);
    run.warns = warns;
    Sum sum{{tensors, Arity::list, Access::read},
            parse_scalars(coefficients, "the coefficient of terms"),
            {perms, nb::len(tensors)},
            parse_dtype(dtype)};
    return eager_or(
        [&] {
          return out.is_none() ? sum_fresh(sum, run) : (sum_into(sum, out, run), nb::borrow(out));
        },
        [&] { return by_operator(coefficients, tensors, perms, out, dtype, beta, stream); });
  });
}

// The name of a fresh result's dtype, for tensors of these and a coefficient that may be complex.
nb::object dtype_of_sum(nb::handle dtypes, nb::handle is_complex) {
  return Entry{"permute_sum"}([&] {
    std::vector<Term> terms;
    for (const nb::handle dtype : dtypes) {
      const Element element = parse_dtype(dtype).value_or(Dtype{}).element;
      terms.push_back({{1, is_complex.is(Py_True) ? 1.0 : 0.0}, Layout{element, {}, {}}, {}});
    }
    return to_object(name_of(detail::dtype_of_sum(terms)));
  });
}

}  // namespace

void bind_sums(nb::module_& module) {
  define<dtype_of_sum>(module, "dtype_of_sum");
  define<add<true>>(module, "permute_sum");
  define<add<false>>(module, "permute_sum_quietly");
}

}  // namespace restride::python
