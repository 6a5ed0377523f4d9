// The kernels in plain C++: all of them where Highway is missing, and otherwise those that move
// single units, for which vectors do nothing.
#pragma once

#include "cpu/kernels/kernels.h"

namespace restride::cpu {

Kernels portable_kernels();

/// Transposes any shape, a unit at a time.
Gather unit_transposing_gather(const GatherShape& shape);
Gather unit_periodic_gather(const GatherShape& shape);

}  // namespace restride::cpu
