// Decides whether a copy moves in bands, and how; see band_mover.h.
#pragma once

#include "cpu/tiling.h"

namespace restride::cpu {

/// Expects a tiling with its elements, loops and by_src. If bands suit it, sets its banding and its
/// loops' roles and panels, and returns true.
bool choose_bands(Tiling& tiling);

}  // namespace restride::cpu
