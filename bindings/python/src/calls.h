// The steps that all copies of Python objects share.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "arguments.h"
#include "conversions.h"
#include "gil.h"
#include "operands.h"
#include "restride/detail/tensors.h"
#include "restride/plan.h"
#include "values.h"

namespace restride::python {

/// The arguments that may change from run to run.
class RunArguments {
 public:
  RunArguments() = default;
  RunArguments(nb::handle alpha, nb::handle beta, nb::handle conj, nb::handle stream);

  /// Comes before the sources are read. It may throw NeedsOperator.
  void take_values(const GivenValues& given, const Listed& srcs) {
    if (given.are_defaults()) [[likely]]
      return;
    values = std::make_unique<ValueArguments>(given, srcs.size(), srcs.arity() == Arity::list);
  }
  /// Sets the stream of `options`, and makes all tensors ready on it.
  void choose_stream(const Operands& srcs, const Operands* dsts = nullptr) {
    options.stream = python::choose_stream(stream, srcs, dsts);
    if (values && !srcs.are_on_cpu()) hand_over(values->tensors(), srcs, stream, options.stream);
  }
  /// With the values as they are now, so no Python code may run before the library's call.
  void read_values() {
    if (values) options.values = &values->read();
  }
  /// Throws NeedsOperator if PyTorch has to record a scale, which only its operators do.
  void check_recordable(const Operands& srcs) const;
  /// Gives a restride.Tensor its node by link(result), and then that of the item's scale, if it has
  /// one. That goes with the result split into `shape`.
  Tensor with_nodes(const Tensor& result, DType src, size_t item, const Dims& shape,
                    const std::function<Tensor(const Tensor&)>& link) const;

  /// What the library is to read. A `conj` that differs among them becomes their lazy flags.
  std::span<const View> sources(const Operands& srcs) {
    return conj.shared() ? srcs.views() : conjugated(srcs);
  }
  void warn_if(bool discards) const {
    if (discards && warns) warn_of_discarded_imaginary_parts();
  }
  /// Throws Error if these need an `out`, or a dtype for results that would be integers.
  void check_fresh(const Operands& srcs, const Dtypes& dtypes) const;

  RunOptions options;  ///< Its stream is set by the call, from the next field or the tensors.
  std::optional<Stream> stream;
  Flags conj = 0;
  std::unique_ptr<ValueArguments> values;  ///< Null if all are defaults.
  bool warns = true;                       ///< Gradients drop their imaginary parts on purpose.

 private:
  std::span<const View> conjugated(const Operands& srcs);

  std::vector<View> conjugated_;
};

/// The plan of a permute into fresh results of these dtypes.
Plan plan_fresh(std::span<const View> srcs, const Permutations& perms, const Dtypes& dtypes,
                Strategy strategy);

/// Runs a plan whose destinations are dense into fresh results, which it returns with the sources'
/// arity. If a source requires a gradient, the call is recorded. The plan was made for `perms` and
/// `dtypes`.
nb::object run_fresh(const Plan& plan, const Operands& srcs, const Permutations& perms,
                     const Dtypes& dtypes, RunArguments& run);

/// Nullopt unless source i is a restride.Tensor that needs a node.
std::optional<detail::Term> term_of(const Operands& srcs, size_t i, const RunArguments& run);

/// The kind whose graph has to record the call, or null. Throws if there are two.
const Kind* recorder_of(const Operands& srcs);

/// Calls copy(sources), which writes the destinations by run.options, with what every such call
/// needs around it: no gradient or trace misses it, the stream is set, the GIL is released and
/// version counters are raised.
template <class Copy>
void write_into(const Sides& sides, RunArguments& run, Copy copy) {
  const auto& [srcs, dsts] = sides;
  dsts.check_unrecorded();
  srcs.check_unrecorded(dsts.size() != 0 ? dsts[0].kind : nullptr);
  const std::span<const View> sources = run.sources(srcs);
  run.choose_stream(srcs, &dsts);
  srcs.confirm();
  dsts.confirm();
  run.read_values();
  {
    const GilRelease release(dsts.views());
    copy(sources);
  }
  dsts.note_writes();
  srcs.finish();
  mend_byte_order(srcs, dsts);
}

/// The tensors along the first axis of a destination that holds the results of `count` sources.
std::vector<View> rows_of(const View& batch, size_t count);

/// Throws Error unless beta is zero, as it must be without `out`.
void check_no_beta(const RunOptions& options);

}  // namespace restride::python
