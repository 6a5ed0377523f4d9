// Plain loops for wide elements with a step or a flip, on either side. Such elements take a load or
// a store each anyway, so a gather would only add a pass. They serve every instruction set.
#pragma once

#include "cpu/kernels/kernels.h"

namespace restride::cpu {

void add_spaced_loops(Stages& stages);

}  // namespace restride::cpu
