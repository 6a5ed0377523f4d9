// Random batches for the planner and the engine, where Trial's are for the kernels.
#pragma once

#include <string>

#include "support/random_case.h"

namespace restride::testing {

/// Puts all tensors of a random batch in one small buffer, so that they interleave and overlap, and
/// runs it by a random entry point. It must be refused, with nothing written, just if destinations
/// share a byte, and else match the reference. Empty if so; else what went wrong.
std::string check_crowded_batch(const Choose& choose);

/// Plans a random batch in which some numbers are absurd, and runs nothing. True if it was refused.
bool plan_absurd_batch(const Choose& choose);

}  // namespace restride::testing
