// Restride has no matrix product of its own. It hands views, transposed or not, to this hook.
#pragma once

#include "restride/export.h"
#include "restride/layout.h"

namespace restride {

/// Sets out = a @ b, for shapes (..., m, k), (..., k, n) and (..., m, n) in the host's memory.
///
/// All three have the same dtype and leading shape, and none is empty. The dtype is float32,
/// float64, complex64, complex128, an integer or bool. Each matrix of `a` and `b` is aligned and is
/// row-major or column-major, perhaps with padding; a leading stride may be 0. `out` is in C order.
using MatmulHook = void (*)(const View& a, const View& b, const View& out);

/// Replaces the hook for the whole process and returns the one before. Null restores the default,
/// which calls CBLAS.
RESTRIDE_API MatmulHook set_matmul_hook(MatmulHook hook) noexcept;

}  // namespace restride
