// The copies on Python objects, and the checks that all of them share.
#pragma once

#include <optional>

#include "arguments.h"
#include "operands.h"
#include "restride/plan.h"

namespace restride::python {

/// The arguments that may change from run to run.
struct RunArguments {
  RunArguments() = default;
  RunArguments(nb::handle alpha, nb::handle beta, nb::handle conj, nb::handle stream);

  RunOptions options;  ///< Its stream is set by the call, from the next field or the tensors.
  std::optional<Stream> stream;
};

/// A batched permute into fresh results, which it returns with the sources' arity. If a source
/// requires a gradient, the call is recorded.
nb::object permute_fresh(const Operands& srcs, const Permutations& perms,
                         const std::optional<Dtype>& dtype, RunArguments& run);

/// The same by a plan whose destinations are dense. `perms` are the plan's, for the gradient.
nb::object run_fresh(const Plan& plan, const Operands& srcs, const Permutations& perms,
                     RunArguments& run);

/// A batched permute into the caller's tensors.
void permute_into(const Operands& srcs, const Permutations& perms, const Operands& dsts,
                  RunArguments& run);

/// Calls copy(), which writes `dsts` by run.options, with what every such call needs around it: no
/// gradient is lost, the stream is set, the GIL is released and version counters are raised.
template <class Copy>
void write_into(const Operands& srcs, const Operands& dsts, RunArguments& run, Copy copy) {
  srcs.refuse_gradients();
  dsts.refuse_gradients();
  run.options.stream = choose_stream(run.stream, srcs, &dsts);
  {
    const GilRelease release(dsts.views());
    copy();
  }
  dsts.note_writes();
}

constexpr bool discards_imaginary_part(DType from, DType to) noexcept {
  return is_complex(from) && !is_complex(to) && to != DType::boolean;
}

/// Checks a conversion for what the library cannot see: throws Error if both dtypes are opaque and
/// differ, and returns true if it discards an imaginary part.
bool check_conversion(Element from, nb::handle from_opaque, Element to, nb::handle to_opaque,
                      size_t index);
/// check_conversion for each pair, or for each source and one dtype; warns as NumPy does.
void check_conversions(const Operands& srcs, const Operands& dsts);
void check_conversions(const Operands& srcs, const Dtype& dtype);
void warn_of_discarded_imaginary_parts();

/// Throws Error unless every destination has this dtype.
void check_dtype_of_out(const Operands& dsts, const Dtype& dtype);
/// Throws Error unless beta is zero, as it must be without `out`.
void check_no_beta(const RunOptions& options);

}  // namespace restride::python
