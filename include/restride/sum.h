// The sum of several permuted tensors, in one pass. For sums of blocks, see Plan::from_groups.
#pragma once

#include <complex>
#include <span>

#include "restride/export.h"
#include "restride/layout.h"
#include "restride/options.h"

namespace restride {

struct Term {
  std::complex<double> coefficient;
  View tensor;
  Dims perm;
};

/// dst = convert(alpha * (sum of coefficient * permute(tensor, perm)) + beta * dst)
///
///   const Term terms[] = {{2.0, t, {0, 1, 2, 3}}, {-1.0, t, {0, 1, 3, 2}}};
///   permute_sum(terms, out);
///
/// Each product is rounded, and they are added in order. `dst` may be among the tensors. Throws
/// Error before it writes a byte, and calls the tensors "src".
RESTRIDE_API void permute_sum(std::span<const Term> terms, const View& dst,
                              const RunOptions& options = {});

}  // namespace restride
