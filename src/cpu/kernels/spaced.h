// Plain loops for wide elements that have gaps on one side: casts that read a row with a step or a
// flip where it is, and the Spreaders. Such elements take a load or a store each anyway, so a
// gather would only add a pass. They serve every instruction set.
#pragma once

#include "cpu/kernels/kernels.h"

namespace restride::cpu {

void add_spaced_casts(Stages& stages);

}  // namespace restride::cpu
