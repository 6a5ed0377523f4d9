// The one-shot copies: permute_copy, batched_permute and foreach_copy.
#include "calls.h"
#include "kinds/plain_array.h"
#include "module.h"
#include "restride/copy.h"

namespace restride::python {
namespace {

using namespace nb::literals;

// The result for one plain NumPy array of a few kilobytes; for anything else, a null object. Such a
// copy takes less time than keeping track of lists, kinds, gradients and streams.
nb::object permute_small_array(nb::handle x, const Permutations& perm, const RunOptions& options) {
  View src;
  if (!read_plain_array(x, src) || GilRelease::is_worthwhile({&src, 1})) return {};
  check_no_beta(options);
  const Plan plan = cached_permute_plan({&src, 1}, perm);
  void* dst = nullptr;
  nb::object result = new_plain_array(x, plan.dst_layout(0).shape, dst);
  plan.run_fresh({&src, 1}, {&dst, 1}, options);
  return result;
}

// `perms_for(count)` gives the permutations of that many tensors.
template <class PermsFor>
nb::object permute(nb::handle xs, Arity arity, PermsFor perms_for, nb::handle out, nb::handle dtype,
                   RunArguments& run) {
  // Parsing may run the caller's code, so the tensors are read as late as can be.
  const std::optional<Dtype> wanted = parse_dtype(dtype);
  const Operands srcs(xs, arity, Access::read);
  const Permutations& perms = perms_for(srcs.size());
  if (out.is_none()) return permute_fresh(srcs, perms, wanted, run);

  const Operands dsts(out, arity, Access::write);
  if (wanted) check_dtype_of_out(dsts, *wanted);
  permute_into(srcs, perms, dsts, run);
  return nb::borrow(out);
}

nb::object permute_one(nb::handle x, nb::handle perm, nb::handle out, nb::handle dtype,
                       nb::handle alpha, nb::handle beta, nb::handle conj, nb::handle stream) {
  return Entry{"permute_copy", "x", "out", false}([&] {
    RunArguments run(alpha, beta, conj, stream);
    const Permutations perms = parse_dims(perm, "perm");
    if (out.is_none() && dtype.is_none()) {
      if (nb::object result = permute_small_array(x, perms, run.options)) return result;
    }
    const auto perms_for = [&](size_t) -> const Permutations& { return perms; };
    return permute(x, Arity::one, perms_for, out, dtype, run);
  });
}

nb::object permute_each(nb::handle xs, nb::handle perm, nb::handle out, nb::handle dtype,
                        nb::handle alpha, nb::handle beta, nb::handle conj, nb::handle stream) {
  return Entry{"batched_permute", "xs", "out"}([&] {
    RunArguments run(alpha, beta, conj, stream);
    const auto perms_for = [&](size_t count) { return parse_permutations(perm, count); };
    return permute(xs, Arity::list, perms_for, out, dtype, run);
  });
}

void copy_each(nb::handle destinations, nb::handle sources, nb::handle stream) {
  Entry{"foreach_copy", "srcs", "dsts"}([&] {
    RunArguments run;
    run.stream = parse_stream(stream);
    const Operands dsts(destinations, Arity::list, Access::write);
    const Operands srcs(sources, Arity::list, Access::read);
    check_conversions(srcs, dsts);
    write_into(srcs, dsts, run, [&] { foreach_copy(dsts.views(), srcs.views(), run.options); });
  });
}

// For gradients, whose imaginary parts are dropped on purpose: it does not warn.
void permute_gradients(nb::handle xs, nb::handle perm, nb::handle out, nb::handle alpha,
                       bool conj) {
  Entry{"backward"}([&] {
    RunArguments run;
    run.options = {.alpha = parse_scalars(alpha, "alpha"), .conj = conj};
    const Operands srcs(xs, Arity::list, Access::read), dsts(out, Arity::list, Access::write);
    const Permutations perms = parse_permutations(perm, srcs.size());
    write_into(srcs, dsts, run,
               [&] { batched_permute(srcs.views(), perms, dsts.views(), run.options); });
  });
}

const char* const permute_copy_doc =
    R"(Permutes the axes of one tensor into new memory, or into `out`.

Computes `out = convert(alpha * permute(x) + beta * out)` in one pass. Axis k of the result is
axis `perm[k]` of `x`. A fresh result is C-contiguous, of the kind of `x` and on its device.

>>> x = np.arange(6).reshape(2, 3)
>>> rs.permute_copy(x, (1, 0)).tolist()
[[0, 3], [1, 4], [2, 5]]
>>> rs.permute_copy(x, (-1, 0), dtype="float16", alpha=0.5).tolist()
[[0.0, 1.5], [0.5, 2.0], [1.0, 2.5]]
>>> total = np.ones((3, 2))
>>> rs.permute_copy(x, (1, 0), out=total, beta=1).tolist()
[[1.0, 4.0], [2.0, 5.0], [3.0, 6.0]]
)";

const char* const batched_permute_doc =
    R"(Permutes a list of tensors in one pass, or one GPU launch.

Computes `out[i] = convert(alpha[i] * permute(xs[i]) + beta[i] * out[i])`. Each of `perm`, `alpha`
and `beta` is one value for the batch, or a list with one for each tensor. Returns a list of fresh
results, or `out`.

>>> xs = [np.ones((2, 3)), np.ones((4, 5))]
>>> [y.shape for y in rs.batched_permute(xs, (1, 0))]
[(3, 2), (5, 4)]
>>> ys = rs.batched_permute(xs, [(1, 0), (0, 1)], alpha=[2, 3], dtype=np.float32)
>>> [(y.shape, y.dtype.name, y.item(0)) for y in ys]
[((3, 2), 'float32', 2.0), ((4, 5), 'float32', 3.0)]
)";

const char* const foreach_copy_doc =
    R"(Does `dsts[i][...] = srcs[i]` for every i, in one pass or one GPU launch.

Dtypes and strides may differ from item to item. Each source is broadcast to its destination.

>>> dsts = [np.empty(2, np.int8), np.empty((2, 2), np.float16)]
>>> rs.foreach_copy(dsts, [np.array([-1.5, 300.0]), np.array([7, 8])])
>>> [dst.tolist() for dst in dsts]
[[-1, 127], [[7.0, 8.0], [7.0, 8.0]]]
)";

void bind_permute(nb::module_& module, const char* name, decltype(&permute_one) function,
                  const char* tensors, const char* doc) {
  module.def(name, function, nb::arg(tensors).none(), "perm"_a.none(), nb::kw_only(),
             "out"_a = nb::none(), "dtype"_a = nb::none(), "alpha"_a.none() = 1,
             "beta"_a.none() = 0, "conj"_a = false, "stream"_a = nb::none(), doc);
}

}  // namespace

void bind_copies(nb::module_& module) {
  bind_permute(module, "permute_copy", &permute_one, "x", permute_copy_doc);
  bind_permute(module, "batched_permute", &permute_each, "xs", batched_permute_doc);
  module.def("foreach_copy", &copy_each, "dsts"_a.none(), "srcs"_a.none(), nb::kw_only(),
             "stream"_a = nb::none(), foreach_copy_doc);
  module.def("_permute_gradients", &permute_gradients);
}

}  // namespace restride::python
