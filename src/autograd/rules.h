// The differentiable operations that have no public name. Each backward rule is written in terms of
// differentiable operations, which is all that higher derivatives take.
#pragma once

#include <complex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "restride/detail/regrouping.h"
#include "restride/tensor.h"
#include "tensor/array.h"

namespace restride {

/// Views. The shape of `reshape` may only add or drop extents of 1.
Tensor conjugate(const Tensor& x);
Tensor reshape(const Tensor& x, const Dims& shape);

/// Sums x over the axes along which `shape` broadcasts to it.
Tensor sum_to(const Tensor& x, const Dims& shape);

/// A new tensor in C order, by one copy.
Tensor regroup(const Tensor& x, const Regrouping& regrouping);

// For results that a caller has filled itself, with a batch of copies. Each returns `result` as a
// tensor, with a node if a source is tracked.

/// result = convert(alpha * permute(x, perm)), with x conjugated first if `conj`.
Tensor record_permute_copy(Array result, const Tensor& x, const Dims& perm,
                           std::complex<double> alpha, bool conj);
Tensor record_regroup(Array result, const Tensor& x, const Regrouping& regrouping);
/// Nullopt stands for a source that is no Tensor.
Tensor record_stacked_regroup(Array result, std::span<const std::optional<Tensor>> xs,
                              const Regrouping& regrouping);

}  // namespace restride
