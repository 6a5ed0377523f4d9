// The gradients that leaves keep between backward passes. One lock guards them all, so that threads
// may run backward into shared leaves.
#pragma once

#include <vector>

#include "restride/tensor.h"

namespace restride {

struct LeafGradient {
  Tensor leaf;
  Tensor gradient;  ///< With the leaf's shape, dtype and device.
};

/// Adds each gradient to its leaf's, in the leaf's layout. Unless nodes are being recorded, that is
/// one batch for each device, with beta = 1 for the leaves that have a gradient already.
void accumulate(const std::vector<LeafGradient>& gradients);

}  // namespace restride
