// The one-shot copies: permute_copy, batched_permute and foreach_copy.
#include "calls.h"
#include "kinds/numpy.h"
#include "module.h"
#include "restride/copy.h"
#include "restride/detail/small.h"

namespace restride::python {
namespace {

const Imported permute_copy_by_operator("restride._torch.calls", "permute_copy");
const Imported batched_permute_by_operator("restride._torch.calls", "batched_permute");
const Imported foreach_copy_by_operator("restride._torch.calls", "foreach_copy");

// The result for one plain NumPy array of a few kilobytes; for anything else, a null object. Such a
// copy takes less time than keeping track of lists, kinds, gradients and streams.
nb::object permute_small_array(nb::handle x, Perms& perm, const RunArguments& run) {
  View src;
  if (!read_plain_array(x, src) || GilRelease::is_worthwhile({&src, 1}) || !run.conj.shared()) {
    return {};
  }
  const Scalars& alpha = run.options.alpha;
  const DType dtype = src.layout.element.dtype;
  if (!alpha.shared() || (alpha[0] != 1.0 && !is_float(dtype) && !is_complex(dtype))) return {};
  check_no_beta(run.options);
  nb::object result;
  restride::detail::permute_small(src, perm.for_tensors({&src, 1}), run.options,
                                  [&](const Dims& shape) {
                                    void* dst = nullptr;
                                    result = new_plain_array(x, shape, dst);
                                    return dst;
                                  });
  return result;
}

nb::object permute_fresh(const Listed& xs, Perms& perm, const Dtypes& dtypes, RunArguments& run) {
  const Operands srcs(xs);
  run.warn_if(check_conversions(srcs, dtypes));
  const std::span<const View> sources = run.sources(srcs);
  const Permutations& perms = perm.for_tensors(sources);
  const Plan plan = !dtypes.shared() ? plan_fresh(sources, perms, dtypes, Strategy::automatic)
                    : dtypes[0]      ? cached_permute_plan(sources, perms, dtypes[0]->element)
                                     : cached_permute_plan(sources, perms);
  return run_fresh(plan, srcs, perms, dtypes, run);
}

void permute_into(const Listed& xs, Perms& perm, const Listed& out, const Dtypes& dtypes,
                  RunArguments& run) {
  const Sides sides(xs, out);
  check_dtype_of_out(sides.dsts, dtypes);
  run.warn_if(check_conversions(sides.srcs, sides.dsts));
  const Permutations& perms = perm.for_tensors(sides.srcs.views());
  const bool in_rows = xs.arity() != out.arity();
  const std::vector<View> rows =
      in_rows ? rows_of(sides.dsts.views()[0], xs.size()) : std::vector<View>();
  write_into(sides, run, [&](std::span<const View> sources) {
    batched_permute(sources, perms, in_rows ? rows : sides.dsts.views(), run.options);
  });
}

// `by_operator(out)` makes the same call through PyTorch.
template <class ByOperator>
nb::object permute(const Listed& xs, Perms& perm, nb::handle out, nb::handle dtype,
                   RunArguments& run, const GivenValues& values, ByOperator by_operator) {
  const Dtypes dtypes = parse_dtypes(dtype, xs.size());
  if (out.is_none()) {
    return eager_or(
        [&] { return run.take_values(values, xs), permute_fresh(xs, perm, dtypes, run); },
        [&] { return by_operator(out); });
  }
  const Listed dsts(out, xs.arity() == Arity::one ? Arity::one : arity_of(out), Access::write);
  eager_or(
      [&] {
        run.take_values(values, xs);
        permute_into(xs, perm, dsts, dtypes, run);
        return nb::object();
      },
      [&] { return by_operator(dsts.object()); });
  return nb::borrow(out);
}

nb::object permute_one(nb::handle x, nb::handle perm, nb::handle out, nb::handle dtype,
                       nb::handle alpha, nb::handle beta, nb::handle conj, nb::handle stream,
                       nb::handle scale, nb::handle shift, nb::handle scale_block,
                       nb::handle rounding, nb::handle saturate) {
  return Entry{"permute_copy", "x", "out", false}([&] {
    RunArguments run(alpha, beta, conj, stream);
    Perms perms(perm);
    const GivenValues values{scale, shift, scale_block, rounding, saturate};
    if (out.is_none() && dtype.is_none() && values.are_defaults()) {
      if (nb::object result = permute_small_array(x, perms, run)) return result;
    }
    return permute({x, Arity::one, Access::read}, perms, out, dtype, run, values,
                   [&](nb::handle dst) {
                     return permute_copy_by_operator(x, perm, dst, dtype, alpha, beta, conj, stream,
                                                     scale, shift, scale_block, rounding, saturate);
                   });
  });
}

nb::object permute_each(nb::handle xs, nb::handle perm, nb::handle out, nb::handle dtype,
                        nb::handle alpha, nb::handle beta, nb::handle conj, nb::handle stream,
                        nb::handle scale, nb::handle shift, nb::handle scale_block,
                        nb::handle rounding, nb::handle saturate) {
  return Entry{"batched_permute", "xs", "out"}([&] {
    RunArguments run(alpha, beta, conj, stream);
    const Listed srcs(xs, Arity::list, Access::read);
    Perms perms(perm, srcs.size());
    return permute(srcs, perms, out, dtype, run, {scale, shift, scale_block, rounding, saturate},
                   [&](nb::handle dsts) {
                     return batched_permute_by_operator(srcs.object(), perm, dsts, dtype, alpha,
                                                        beta, conj, stream, scale, shift,
                                                        scale_block, rounding, saturate);
                   });
  });
}

// For gradients and for PyTorch's operators. It does not warn.
nb::object permute_quietly(nb::handle xs, nb::handle perm, nb::handle dtype, nb::handle alpha,
                           nb::handle conj, nb::handle values) {
  return Entry{"batched_permute", "xs", "out"}([&] {
    const nb::int_ beta(0);
    const nb::handle none = Py_None;
    RunArguments run(alpha, beta, conj, none);
    run.warns = false;
    const Listed srcs(xs, Arity::list, Access::read);
    Perms perms(perm, srcs.size());
    const GivenValues given = GivenValues::in(values);
    return permute(srcs, perms, none, dtype, run, given, [&](nb::handle) {
      return batched_permute_by_operator(srcs.object(), perm, none, dtype, alpha, beta, conj, none,
                                         given.scale, given.shift, given.scale_block,
                                         given.rounding, given.saturate);
    });
  });
}

void copy_each(nb::handle destinations, nb::handle sources, nb::handle alpha, nb::handle beta,
               nb::handle conj, nb::handle stream, nb::handle scale, nb::handle shift,
               nb::handle scale_block, nb::handle rounding, nb::handle saturate) {
  Entry{"foreach_copy", "srcs", "dsts"}([&] {
    RunArguments run(alpha, beta, conj, stream);
    const Listed dsts(destinations, Arity::list, Access::write);
    const Listed srcs(sources, Arity::list, Access::read);
    const auto eager = [&] {
      run.take_values({scale, shift, scale_block, rounding, saturate}, srcs);
      const Sides sides(srcs, dsts);
      run.warn_if(check_conversions(sides.srcs, sides.dsts));
      write_into(sides, run, [&](std::span<const View> views) {
        foreach_copy(sides.dsts.views(), views, run.options);
      });
      return nb::object();
    };
    eager_or(eager, [&] {
      return foreach_copy_by_operator(dsts.object(), srcs.object(), alpha, beta, conj, stream,
                                      scale, shift, scale_block, rounding, saturate);
    });
  });
}

// The name of a dtype that restride converts; None for an opaque one.
nb::object dtype_name(nb::handle dtype) {
  const std::optional<Dtype> parsed = parse_dtype(dtype);
  if (!parsed || parsed->element != parsed->element.dtype) return nb::none();
  return to_object(name_of(parsed->element.dtype));
}

}  // namespace

void bind_copies(nb::module_& module) {
  define<permute_one>(module, "permute_copy");
  define<permute_each>(module, "batched_permute");
  define<permute_quietly>(module, "permute_quietly");
  define<copy_each>(module, "foreach_copy");
  define<dtype_name>(module, "dtype_name");
}

}  // namespace restride::python
