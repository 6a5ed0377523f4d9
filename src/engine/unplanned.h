// One small tensor with no plan, which would take several times as long to make as to run.
#pragma once

#include "restride/detail/small.h"

namespace restride {

/// True if the call only moves bits, and has one permutation.
bool can_go_unplanned(const View& src, const Permutations& perm, const RunOptions& options);

/// For a small matrix, which takes less time to transpose than its plan takes to find. For anything
/// else it does nothing, and returns false.
bool transpose_unplanned(const View& src, const Dims& perm, const detail::Allocate& allocate);

/// As detail::permute_small, with the checks that a plan would make.
void permute_unplanned(const View& src, const Dims& perm, const detail::Allocate& allocate);

}  // namespace restride
