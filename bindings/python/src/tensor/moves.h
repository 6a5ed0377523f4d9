// Regrouping any kind of tensor into fresh results of its kind, with its framework's gradient.
#pragma once

#include <span>

#include "calls.h"
#include "restride/detail/regrouping.h"

namespace restride::python {

/// A result from each source, in the sources' arity.
nb::object regroup_each(const Operands& srcs, std::span<const Regrouping> regroupings,
                        const Dtypes& dtypes, RunArguments& run);

/// One result, of the kind of the first source, from the stack of them all.
nb::object regroup_stacked(const Operands& srcs, const Regrouping& regrouping, const Dtype& dtype,
                           RunArguments& run);

/// A copy of one source, which is no restride.Tensor, that is dense in `order`.
nb::object copy_in_order(const Operands& src, const Dims& order, const Dtype& dtype,
                         std::optional<Stream> stream);

}  // namespace restride::python
