// Plain loops for the arithmetic that the engine's alpha and beta cannot express.
#pragma once

#include "tensor/array.h"

namespace restride {

/// The dtype that these loops compute in for a result of `dtype`: int64, which wraps, or a real or
/// complex float of 32 or 64 bits.
DType loop_dtype(DType dtype) noexcept;

/// Each expects arrays on the host, all of one loop_dtype, with no flag set. Sources may have any
/// strides; `out` is dense, and is either apart from them or one of them.
void add_on_host(const Array& a, const Array& b, const Array& out);
void multiply_on_host(const Array& a, const Array& b, const Array& out);
/// Sums x over the axes along which `out` broadcasts to it. Floats accumulate in 64 bits.
void sum_on_host(const Array& x, const Array& out);

}  // namespace restride
