// The Highway kernels. Each function puts those of one instruction set in a table, and leaves the
// portable ones if that has no vectors.
#pragma once

#include <hwy/targets.h>

#include "cpu/kernels/kernels.h"
#include "plan/loops.h"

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

/// A function's version for one of the targets that runnable_targets() gives. Highway's own
/// dispatch would need its shared library, whose builds do not load on the oldest systems that our
/// wheels do.
#define RESTRIDE_VERSION_FOR(target, function)                                               \
  ::restride::cpu::version_for(target, HWY_CHOOSE_AVX3(function), HWY_CHOOSE_AVX2(function), \
                               HWY_CHOOSE_SSE4(function), &HWY_STATIC_DISPATCH(function))

namespace restride::cpu {

using AddKernels = void (*)(Kernels&);

inline AddKernels version_for(int64_t target, AddKernels avx512, AddKernels avx2, AddKernels sse4,
                              AddKernels baseline) {
  return target == HWY_AVX3   ? avx512
         : target == HWY_AVX2 ? avx2
         : target == HWY_SSE4 ? sse4
                              : baseline;
}

void add_simd_bands(int64_t target, Kernels& table);
void add_simd_factors(int64_t target, Kernels& table);
void add_simd_flats(int64_t target, Kernels& table);
void add_simd_gathers(int64_t target, Kernels& table);
void add_simd_scales(int64_t target, Kernels& table);
void add_simd_stages(int64_t target, Kernels& table);
void add_simd_sums(int64_t target, Kernels& table);
/// Also names the table.
void add_simd_writers(int64_t target, Kernels& table);

}  // namespace restride::cpu
