// The matrix product of two arrays: NumPy's rules for shapes, and the hook for the arithmetic.
#pragma once

#include <cstdint>
#include <optional>

#include "tensor/array.h"

namespace restride {

/// How a BLAS sees the last two axes of a layout.
struct BlasMatrix {
  bool transposed;  ///< Column-major.
  int64_t leading;  ///< The elements from one row to the next; if transposed, one column.
};

/// Empty for strides that no BLAS takes.
std::optional<BlasMatrix> as_blas_matrix(const Layout& layout);

/// The default hook. It loads the library at its first call, so that no program depends on one.
void cblas_matmul(const View& a, const View& b, const View& out);

Array matmul(const Array& a, const Array& b);

}  // namespace restride
