// The Highway kernels. Each function puts those of the best enabled instruction set in a table, and
// leaves the portable ones where this CPU has none.
#pragma once

#include <hwy/detect_targets.h>

#include "cpu/kernels/kernels.h"

/// For `#if` in files that are compiled for each target: false for Highway's scalar stand-ins.
#define RESTRIDE_TARGET_HAS_VECTORS (HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128)

#define RESTRIDE_TARGET_HAS_F16C (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2)
#define RESTRIDE_TARGET_IS_AVX512 (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3)

#ifndef RESTRIDE_UNROLL
#define RESTRIDE_UNROLL _Pragma("GCC unroll 32")
#endif
#define RESTRIDE_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

namespace restride::cpu {

void add_simd_bands(Kernels& table);
void add_simd_gathers(Kernels& table);
void add_simd_stages(Kernels& table);
/// Also names the table.
void add_simd_writers(Kernels& table);

}  // namespace restride::cpu
