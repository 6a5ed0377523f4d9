// A front end's shortest way to permute one small tensor.
#pragma once

#include <functional>

#include "restride/export.h"
#include "restride/layout.h"
#include "restride/options.h"

namespace restride::detail {

/// Returns room for a result of this shape, in C order.
using Allocate = std::function<void*(const Dims& shape)>;

/// For a tensor that is too small to share between threads. The result has its dtype.
RESTRIDE_API void permute_small(const View& src, const Permutations& perm,
                                const RunOptions& options, const Allocate& allocate);

}  // namespace restride::detail
