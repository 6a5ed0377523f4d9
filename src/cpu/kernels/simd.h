// The Highway kernels. Each function puts those of one instruction set in a table, and leaves the
// portable ones if that has no vectors.
#pragma once

#include <hwy/targets.h>

#include "cpu/kernels/kernels.h"

/// For `#if` in files that are compiled for each target: false for Highway's scalar stand-ins.
#define RESTRIDE_TARGET_HAS_VECTORS (HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128)

#define RESTRIDE_TARGET_IS_AVX512 (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3)

/// In hardware. Highway's stand-ins on the other targets are not exact.
#define RESTRIDE_TARGET_CONVERTS_FLOAT16 \
  ((HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || HWY_ARCH_ARM_A64)

#ifndef RESTRIDE_UNROLL
#define RESTRIDE_UNROLL _Pragma("GCC unroll 32")
#endif
#define RESTRIDE_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

namespace restride::cpu {

void add_simd_bands(int64_t target, Kernels& table);
void add_simd_flats(int64_t target, Kernels& table);
void add_simd_gathers(int64_t target, Kernels& table);
void add_simd_stages(int64_t target, Kernels& table);
/// Also names the table.
void add_simd_writers(int64_t target, Kernels& table);

/// As HWY_DYNAMIC_DISPATCH, but to a given target, and with no state that other threads share.
template <size_t Count>
void dispatch(void (*const (&versions)[Count])(Kernels&), int64_t target, Kernels& table) {
  hwy::ChosenTarget chosen;
  chosen.Update(target);
  versions[Count == 1 ? 0 : chosen.GetIndex()](table);
}

}  // namespace restride::cpu
