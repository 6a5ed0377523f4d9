// The converting stages for each instruction set: the plain loops, vectorised by the compiler, and
// by hand those that the hardware does better than the compiler finds.
#include <algorithm>
#include <bit>

#include "cpu/kernels/numbers.h"
#include "cpu/kernels/simd.h"
#include "cpu/memory/move_bytes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/simd_stages.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace restride::cpu::HWY_NAMESPACE {
namespace {

#if RESTRIDE_TARGET_HAS_VECTORS
#include "cpu/kernels/vectors-inl.h"

// Converts the fewest numbers that fill whole lines on both sides, which then stay in registers.
template <class Map>
void stream_map(const std::byte* src, std::byte* dst, int64_t lines, Prefetcher& shared) {
  constexpr int64_t from = sizeof(typename Map::From);
  constexpr int64_t to = sizeof(typename Map::To);
  constexpr int64_t count = line_bytes / std::min(from, to);
  constexpr int64_t group = count * to / line_bytes;
  Prefetcher prefetcher = shared;
  for (; lines >= group; lines -= group, src += count * from, dst += count * to) {
    prefetcher.advance(count * to);
    Line result[group];
    Map::map(src, reinterpret_cast<std::byte*>(result), count);
    RESTRIDE_UNROLL for (int i = 0; i < group; ++i)
        stream_line(dst + i * line_bytes, result[i].bytes);
  }
  if (group > 1 && lines > 0) {
    Line result[group];
    Map::store(src, reinterpret_cast<std::byte*>(result), lines * line_bytes / to);
    for (int i = 0; i < lines; ++i) stream_line(dst + i * line_bytes, result[i].bytes);
  }
  shared = prefetcher;
}

template <class Map>
constexpr Stage stage_of = {.store = Map::store, .stream = stream_map<Map>};

#include "cpu/kernels/stages-inl.h"

// Calls map(i) for groups of numbers that cover `count`, the last overlapping the one before it.
template <int64_t Group, class Function>
HWY_INLINE void for_groups(int64_t count, const Function& map) {
  int64_t i = 0;
  for (; i + Group <= count; i += Group) map(i);
  if (i < count) map(count - Group);
}

// A map of whole vectors by Convert::apply, with `Plain` where there are too few numbers.
template <class Convert, auto Plain>
struct VectorMap {
  using From = typename Map<Plain>::From;
  using To = typename Map<Plain>::To;
  static constexpr int64_t lanes = vector_bytes / std::min(sizeof(From), sizeof(To));

  static HWY_INLINE void map(const std::byte* src, std::byte* dst, int64_t count) {
    if (count < lanes) return Map<Plain>::store(src, dst, count);
    for_groups<lanes>(count, [&](int64_t i) RESTRIDE_INLINE_LAMBDA {
      Convert::apply(src + i * sizeof(From), dst + i * sizeof(To));
    });
  }
  static void store(const std::byte* src, std::byte* dst, int64_t count) { map(src, dst, count); }
};

// Two maps as one, for common pairs that would otherwise pass through a Chunk.
template <class First, class Second>
struct Chain {
  using From = typename First::From;
  using To = typename Second::To;
  static constexpr int64_t group = line_bytes / std::min(sizeof(From), sizeof(To));

  static HWY_INLINE void map(const std::byte* src, std::byte* dst, int64_t count) {
    alignas(line_bytes) std::byte between[group * sizeof(typename First::To)];
    if (count < group) {
      First::store(src, between, count);
      return Second::store(between, dst, count);
    }
    for_groups<group>(count, [&](int64_t i) RESTRIDE_INLINE_LAMBDA {
      First::map(src + i * sizeof(From), between, group);
      Second::map(between, dst + i * sizeof(To), group);
    });
  }
  static void store(const std::byte* src, std::byte* dst, int64_t count) { map(src, dst, count); }
};

using Floats = hn::Repartition<float, BytesTag>;
using Ints = hn::Repartition<int32_t, BytesTag>;

// These do what numbers.h does, in fewer instructions than the compiler finds.
struct Float32ToBFloat16 {
  static HWY_INLINE auto half(const std::byte* src) {
    return round_to_bfloat16(hn::BitCast(Floats(), load(src)));
  }
  static HWY_INLINE void apply(const std::byte* src, std::byte* dst) {
    const hn::Repartition<uint16_t, BytesTag> d;
    const auto tops =
        hn::ConcatOdd(d, hn::BitCast(d, half(src + vector_bytes)), hn::BitCast(d, half(src)));
    store(dst, hn::BitCast(BytesTag(), tops));
  }
};

struct Float32ToInt16 {
  static HWY_INLINE auto half(const std::byte* src) {
    auto x = hn::BitCast(Floats(), load(src));
    x = hn::Min(hn::IfThenElseZero(hn::Eq(x, x), x), hn::Set(Floats(), 32767));
    return hn::ConvertTo(Ints(), hn::Max(x, hn::Set(Floats(), -32768)));
  }
  static HWY_INLINE void apply(const std::byte* src, std::byte* dst) {
    const hn::Repartition<uint16_t, BytesTag> d;
    const auto lows =
        hn::ConcatEven(d, hn::BitCast(d, half(src + vector_bytes)), hn::BitCast(d, half(src)));
    store(dst, hn::BitCast(BytesTag(), lows));
  }
};

struct Int64ToSaturatedInt32 {
  static HWY_INLINE void apply(const std::byte* src, std::byte* dst) {
    const auto first = hn::BitCast(Ints(), load(src));
    const auto second = hn::BitCast(Ints(), load(src + vector_bytes));
    const auto low = hn::ConcatEven(Ints(), second, first);
    const auto high = hn::ConcatOdd(Ints(), second, first);
    const auto limit = hn::Xor(hn::ShiftRight<31>(high), hn::Set(Ints(), INT32_MAX));
    const auto fits = hn::Eq(high, hn::ShiftRight<31>(low));
    store(dst, hn::BitCast(BytesTag(), hn::IfThenElse(fits, low, limit)));
  }
};

#if RESTRIDE_TARGET_CONVERTS_FLOAT16
using Halves = hn::Rebind<hwy::float16_t, Floats>;

struct Float16ToFloat32 {
  static HWY_INLINE void apply(const std::byte* src, std::byte* dst) {
    for (int64_t at = 0; at < vector_bytes; at += vector_bytes / 2) {
      const auto x = hn::LoadU(Halves(), lanes_at<hwy::float16_t>(src + at));
      store(dst + 2 * at, hn::BitCast(BytesTag(), hn::PromoteTo(Floats(), x)));
    }
  }
};

struct Float32ToFloat16 {
  static HWY_INLINE auto half(const std::byte* src) {
    const auto narrow = hn::DemoteTo(Halves(), hn::BitCast(Floats(), load(src)));
    return hn::BitCast(hn::Half<BytesTag>(), narrow);
  }
  static HWY_INLINE void apply(const std::byte* src, std::byte* dst) {
    store(dst, hn::Combine(BytesTag(), half(src + vector_bytes), half(src)));
  }
};

using FromFloat16 = VectorMap<Float16ToFloat32, numbers::Float16::to_float>;
using ToFloat16 = VectorMap<Float32ToFloat16, numbers::Float16::from_float>;
#else
using FromFloat16 = Map<numbers::Float16::to_float>;
using ToFloat16 = Map<numbers::Float16::from_float>;
#endif

using ToBFloat16 = VectorMap<Float32ToBFloat16, numbers::BFloat16::from_float>;
using Saturated = VectorMap<Int64ToSaturatedInt32, numbers::saturate_to_int32>;
template <class Integer>
using ToFloat = Map<numbers::cast<Integer, float>>;

void add_stages(Kernels& table) {
  add_plain_stages(table);
  using enum DType;
  auto& convert = table.stages.convert;
  convert[float16][float32] = stage_of<FromFloat16>;
  convert[float32][float16] = stage_of<ToFloat16>;
  convert[float32][bfloat16] = stage_of<ToBFloat16>;
  convert[float32][int16] = stage_of<VectorMap<Float32ToInt16, numbers::saturate<float, int16_t>>>;
  table.stages.int64_to_saturated_int32 = stage_of<Saturated>;

  convert[float16][bfloat16] = stage_of<Chain<FromFloat16, ToBFloat16>>;
  convert[bfloat16][float16] = stage_of<Chain<Map<numbers::BFloat16::to_float>, ToFloat16>>;
  convert[uint8][float16] = stage_of<Chain<ToFloat<uint8_t>, ToFloat16>>;
  convert[uint8][bfloat16] = stage_of<Chain<ToFloat<uint8_t>, ToBFloat16>>;
  // Where float32 would round, float16 overflows anyway.
  convert[int32][float16] = stage_of<Chain<ToFloat<int32_t>, ToFloat16>>;
  convert[int64][float16] = stage_of<Chain<Saturated, Chain<ToFloat<int32_t>, ToFloat16>>>;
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
void add_simd_stages(int64_t target, Kernels& table) {
  dispatch(HWY_DISPATCH_TABLE(add_stages), target, table);
}

}  // namespace restride::cpu
#endif
