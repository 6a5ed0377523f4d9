// The converting stages for each instruction set: casts in registers, and for what the compiler
// vectorises as well, the plain loops.
#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <utility>

#include "core/scaling.h"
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
void stream_map(const std::byte* src, std::byte* dst, int64_t lines, bool in_parts,
                Prefetcher& shared) {
  constexpr int64_t from = Map::from_bytes;
  constexpr int64_t to = Map::to_bytes;
  constexpr int64_t count = std::max(line_bytes / std::min(from, to), Map::group);
  constexpr int64_t group = count * to / line_bytes;
  Prefetcher prefetcher = shared;
  const int64_t steps = lines / group;
  take_steps(steps, in_parts, [&](int64_t step) RESTRIDE_INLINE_LAMBDA {
    prefetcher.advance(count * to);
    if (in_parts) prefetch_ahead<count * from>(src + step * count * from);
    Line result[group];
    Map::map(src + step * count * from, reinterpret_cast<std::byte*>(result), count);
    RESTRIDE_UNROLL for (int i = 0; i < group; ++i) {
      stream_line(dst + step * count * to + i * line_bytes, result[i].bytes);
    }
  });
  if (const int64_t rest = lines % group; rest > 0) {
    Line result[group];
    Map::store(src + steps * count * from, reinterpret_cast<std::byte*>(result),
               rest * line_bytes / to);
    dst += steps * count * to;
    for (int i = 0; i < rest; ++i) stream_line(dst + i * line_bytes, result[i].bytes);
  }
  shared = prefetcher;
}

template <class Map>
constexpr Stage stage_of = {.store = Map::store, .stream = stream_map<Map>};

#include "cpu/kernels/casts-inl.h"
#include "cpu/kernels/stages-inl.h"

using Apply = void (*)(const std::byte* src, std::byte* dst, int64_t count);

// Fewer numbers than a group go through two buffers that hold one.
HWY_NOINLINE void store_few(Apply apply, int64_t group, const std::byte* src, int64_t src_bytes,
                            std::byte* dst, int64_t dst_bytes) {
  Line from[16];
  Line to[2];
  for (int64_t at = 0; at < group * 16; at += vector_bytes) {
    store(from->bytes + at, hn::Zero(BytesTag()));
  }
  std::memcpy(from, src, src_bytes);
  apply(from->bytes, to->bytes, group);
  std::memcpy(dst, to, dst_bytes);
}

// A Map of a Cast.
template <class Cast>
struct CastMap : Cast {
  using Cast::apply, Cast::from_bytes, Cast::to_bytes, Cast::group;

  static HWY_INLINE void map(const std::byte* src, std::byte* dst, int64_t whole_groups) {
    for (int64_t i = 0; i < whole_groups; i += group)
      apply(src + i * from_bytes, dst + i * to_bytes);
  }

  // The first and the last group overlap those between, which are aligned on the side that gains
  // more.
  static void store(const std::byte* src, std::byte* dst, int64_t count) {
    if (count < group)
      return store_few(store, group, src, count * from_bytes, dst, count * to_bytes);
    const int64_t skew =
        from_bytes > 2 * to_bytes ? bytes_to_line(src) / from_bytes : bytes_to_line(dst) / to_bytes;
    const int64_t last = count - group;
    apply(src, dst);
    const bool is_long = count * std::min(from_bytes, to_bytes) > long_run_bytes;
    for (int64_t i = group - (-skew & (group - 1)); i < last; i += group) {
      if (is_long) {
        prefetch_ahead<group * from_bytes>(src + i * from_bytes);
        prefetch_ahead<group * to_bytes>(dst + i * to_bytes);
      }
      apply(src + i * from_bytes, dst + i * to_bytes);
    }
    apply(src + last * from_bytes, dst + last * to_bytes);
  }
};

constexpr bool has_lanes(DType dtype) {
  using enum DType;
  return dtype != opaque && dtype != float8_e4m3fn && dtype != float8_e5m2 && dtype != complex32 &&
         (dtype != float16 || RESTRIDE_TARGET_CONVERTS_FLOAT16);
}

constexpr DType unsigned_of(DType dtype) {
  constexpr int distance = static_cast<int>(DType::uint8) - static_cast<int>(DType::int8);
  return is_signed(dtype) ? static_cast<DType>(static_cast<int>(dtype) + distance) : dtype;
}

template <DType From, DType To>
void add_cast(Stages& stages) {
  constexpr auto is_whole = [](DType dtype) { return !is_float(part_of(dtype)); };
  if constexpr (!has_lanes(From) || !has_lanes(To) || From == To ||
                (is_complex(From) && is_complex(To))) {
  } else if constexpr (is_whole(From) && is_whole(To)) {
    if constexpr (size_of(From) >= 4 && size_of(From) > size_of(To)) {
      stages.convert[From][To] = stage_of<CastMap<Cast<unsigned_of(From), unsigned_of(To)>>>;
    }
  } else if constexpr (To != DType::boolean || size_of(From) >= 4) {
    stages.convert[From][To] = stage_of<CastMap<Cast<From, To>>>;
  }
}

void add_stages(Kernels& table) {
  add_plain_stages(table);
  [&]<size_t... Pairs>(std::index_sequence<Pairs...>) {
    (add_cast<static_cast<DType>(Pairs / dtype_count), static_cast<DType>(Pairs % dtype_count)>(
         table.stages),
     ...);
  }
  (std::make_index_sequence<dtype_count * dtype_count>());
  if (!has_lanes(DType::float16)) add_small_float<numbers::Float16>(table.stages, DType::float16);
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
