// The gathers for each instruction set.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <type_traits>

#include "cpu/kernels/portable.h"
#include "cpu/kernels/simd.h"
#include "cpu/memory/move_bytes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/simd_gathers.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace restride::cpu::HWY_NAMESPACE {

GatherKernel channel_gather(const GatherShape& shape);  // In simd_channels.cc.

namespace {

#if RESTRIDE_TARGET_HAS_VECTORS
#include "cpu/kernels/vectors-inl.h"
// These build on that.
#include "cpu/kernels/blocks-inl.h"
#include "cpu/kernels/triple_block-inl.h"
#if RESTRIDE_TARGET_IS_AVX512
#include "cpu/kernels/line_block-inl.h"
#endif

#include "cpu/kernels/gathering-inl.h"
// And these on all of them.
#include "cpu/kernels/covering-inl.h"
#include "cpu/kernels/shuffling-inl.h"
#include "cpu/kernels/strided-inl.h"
#include "cpu/kernels/transposing-inl.h"

GatherKernel gather_for(const GatherShape& shape) {
  if (shape.kind == GatherShape::Kind::transposing) return transposing_gather(shape);
  if (shape.kind == GatherShape::Kind::shuffling) return Programs::gather_for(shape);
  return strided_gather(shape);
}

void add_gathers(Kernels& table) {
  table.gather_for = gather_for;
  table.shuffle_vectors = shuffle_vectors();
}
#else
void add_gathers(Kernels&) {}
#endif

}  // namespace
}  // namespace restride::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::cpu {

void add_simd_gathers(int64_t target, Kernels& table) {
  RESTRIDE_VERSION_FOR(target, add_gathers)(table);
}

}  // namespace restride::cpu
#endif
