// The Highway kernels. Each function puts those of the best enabled instruction set in a table, and
// leaves the portable ones where this CPU has none.
#pragma once

#include <hwy/detect_targets.h>

#include "cpu/kernels/kernels.h"

/// For `#if` in files that are compiled for each target: false for Highway's scalar stand-ins.
#define RESTRIDE_TARGET_HAS_VECTORS (HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128)

namespace restride::cpu {

void add_simd_gathers(Kernels& table);
void add_simd_stages(Kernels& table);
/// Also names the table.
void add_simd_writers(Kernels& table);

}  // namespace restride::cpu
