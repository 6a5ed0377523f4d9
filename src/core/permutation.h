// Permuting and broadcasting layouts. Neither moves data: each gives a new view of the same bytes.
#pragma once

#include "restride/detail/message.h"
#include "restride/layout.h"

namespace restride {

/// `perm` with its negative axes wrapped. Throws unless it names each axis of `shape` once.
/// Expects a rank of at most 64.
Dims checked_permutation(const Dims& perm, const Dims& shape, Label label);

/// Value k of the result is values[perm[k]]. Expects a checked permutation.
Dims permuted(const Dims& values, const Dims& perm);
Layout permuted(const Layout& layout, const Dims& perm);

/// Expects a checked permutation.
Dims inverse_permutation(const Dims& perm);

/// `layout` seen with `shape`, by NumPy's rule for assignment. Throws if it does not broadcast.
Layout broadcast_to(const Layout& layout, const Dims& shape, Label label);

}  // namespace restride
