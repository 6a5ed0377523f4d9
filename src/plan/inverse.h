// A plan over blocks or groups, the other way round.
#pragma once

#include <cstdint>

#include "plan/describe.h"

namespace restride {

/// What becomes of a group's matrix. For blocks, both are the same.
enum class Reversal : uint8_t { inverse, adjoint };

/// Throws Error for a plan over tensors, for sources that overlap, and for a matrix that has no
/// inverse.
Description describe_reversed(const Description& description, Reversal reversal);

}  // namespace restride
