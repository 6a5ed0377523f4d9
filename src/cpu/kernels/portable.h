// The kernels in plain C++: all of them where Highway is missing, and otherwise those that move
// single units, for which vectors do nothing.
#pragma once

#include "cpu/kernels/kernels.h"

namespace restride::cpu {

Kernels portable_kernels();

/// Moves any shape, a unit at a time.
GatherKernel unit_gather_for(const GatherShape& shape);

}  // namespace restride::cpu
