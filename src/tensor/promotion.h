// The dtype of a result whose operands differ. The rules are PyTorch's, extended to the pairs that
// it refuses.
#pragma once

#include <complex>

#include "restride/dtype.h"
#include "restride/tensor.h"

namespace restride {

/// True for the dtypes that can be scaled and can have a gradient.
constexpr bool is_inexact(DType dtype) noexcept { return is_float(dtype) || is_complex(dtype); }

/// Each throws for an opaque dtype.
DType promote(DType a, DType b);
DType promote(DType tensor, Number number);

std::complex<double> as_complex(Number number);

}  // namespace restride
