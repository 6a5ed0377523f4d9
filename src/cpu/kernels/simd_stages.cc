// The converting stages for each instruction set: the plain loops, vectorised by the compiler, and
// by hand those that the hardware does better than the compiler finds.
#include "cpu/kernels/move_bytes.h"
#include "cpu/kernels/numbers.h"
#include "cpu/kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/simd_stages.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace restride::cpu::HWY_NAMESPACE {
namespace {

#if RESTRIDE_TARGET_HAS_VECTORS
namespace hn = hwy::HWY_NAMESPACE;

#include "cpu/kernels/stages-inl.h"

// F16C. Highway's own float16 conversions are not exact on the other targets.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
constexpr hn::ScalableTag<float> floats;
constexpr hn::Rebind<hwy::float16_t, decltype(floats)> halves;
constexpr int64_t float_lanes = hn::MaxLanes(floats);

void float16_to_float32(const std::byte* src, std::byte* dst, int64_t count) {
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + float_lanes <= count; i += float_lanes) {
    const auto x = hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(src + 2 * i));
    hn::StoreU(hn::PromoteTo(floats, x), floats, reinterpret_cast<float*>(dst + 4 * i));
  }
  if (i < count) map_numbers<numbers::Float16::to_float>(src + 2 * i, dst + 4 * i, count - i);
}

void float32_to_float16(const std::byte* src, std::byte* dst, int64_t count) {
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + float_lanes <= count; i += float_lanes) {
    const auto x = hn::LoadU(floats, reinterpret_cast<const float*>(src + 4 * i));
    hn::StoreU(hn::DemoteTo(halves, x), halves, reinterpret_cast<hwy::float16_t*>(dst + 2 * i));
  }
  if (i < count) map_numbers<numbers::Float16::from_float>(src + 4 * i, dst + 2 * i, count - i);
}
#endif

void add_stages(Kernels& table) {
  add_plain_stages(table);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  table.stages.convert[DType::float16][DType::float32] = float16_to_float32;
  table.stages.convert[DType::float32][DType::float16] = float32_to_float16;
#endif
}
#else
void add_stages(Kernels&) {}
#endif

}  // namespace
}  // namespace restride::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::cpu {

HWY_EXPORT(add_stages);
void add_simd_stages(Kernels& table) { HWY_DYNAMIC_DISPATCH(add_stages)(table); }

}  // namespace restride::cpu
#endif
