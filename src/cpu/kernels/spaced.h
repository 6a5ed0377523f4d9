// Casts that read a row with a step or a flip where it is. They serve every instruction set.
#pragma once

#include "cpu/kernels/kernels.h"

namespace restride::cpu {

void add_spaced_casts(Stages& stages);

}  // namespace restride::cpu
