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

// A *cast* converts a fixed `group` of numbers in each call of `apply`. The loops here make a Stage
// of one.
template <class Cast>
HWY_INLINE void apply_to_groups(const std::byte* src, std::byte* dst, int64_t count) {
  for (int64_t i = 0; i < count; i += Cast::group) {
    Cast::apply(src + i * Cast::from_bytes, dst + i * Cast::to_bytes);
  }
}

// Copies so many bytes, which lie in whole vectors on the `to` side or else on the `from` side.
template <bool PadsTo>
HWY_INLINE void move_padded(const std::byte* from, std::byte* to, int64_t bytes) {
  int64_t at = 0;
  for (; at + vector_bytes < bytes; at += vector_bytes) store(to + at, load(from + at));
#if RESTRIDE_TARGET_IS_AVX512
  const __mmask64 rest = _bzhi_u64(~uint64_t{0}, bytes - at);
  PadsTo ? store(to + at, Bytes{_mm512_maskz_loadu_epi8(rest, from + at)})
         : _mm512_mask_storeu_epi8(to + at, rest, load(from + at).raw);
#else
  move_few_bytes(to + at, from + at, bytes - at);
#endif
}

// Fewer numbers than a group go through two buffers that hold one.
HWY_NOINLINE void store_few(void (*store_groups)(const Runs&), int64_t group, int64_t from_bytes,
                            int64_t to_bytes, const Runs& runs) {
  Line from[16];
  Line to[16];
  const int64_t count = runs.bytes;
  for (int64_t at = count * from_bytes & -vector_bytes; at < group * from_bytes;
       at += vector_bytes) {
    store(from->bytes + at, hn::Zero(BytesTag()));
    asm("");  // Or the compiler would call memset.
  }
  for (int64_t i = 0; i < runs.count; ++i) {
    move_padded<true>(runs.src + runs.src_offsets[i], from->bytes, count * from_bytes);
    store_groups(one_run(from->bytes, to->bytes, group));
    move_padded<false>(to->bytes, runs.dst + runs.dst_offsets[i], count * to_bytes);
  }
}

// The last group of a run overlaps the one before it. In a long run so does the second, which
// aligns the rest on the side that gains more.
template <class Cast, int Direction = 1>
HWY_NOINLINE void store_cast(const Runs& given) {
  constexpr int64_t from = Cast::from_bytes;
  constexpr int64_t to = Cast::to_bytes;
  constexpr int64_t group = Cast::group;
  constexpr int64_t pair = 2 * group;
  static_assert(group * std::max(from, to) <= 16 * line_bytes);
  if constexpr (Direction > 0) {
    if (given.bytes < group) return store_few(store_cast<Cast>, group, from, to, given);
    if constexpr (from == to) {
      if (given.goes_back) return store_cast<Cast, -1>(given);
    }
  }
  const Runs runs = given;
  const int64_t last = runs.bytes - group;
  for_each_run(runs, [&](const std::byte* src, std::byte* dst) RESTRIDE_INLINE_LAMBDA {
    if constexpr (Direction < 0) src += last * from, dst += last * to;
    const auto apply = [&](int64_t i) RESTRIDE_INLINE_LAMBDA {
      Cast::apply(src + Direction * i * from, dst + Direction * i * to);
    };
    for (int64_t i = 0;; i = std::min(i, last)) {
      apply(i);
      if (i == last) break;
      i += group;
      if (last < 6 * group || i > group) continue;
      i -= -(from > 2 * to ? bytes_to_line(src) / from : bytes_to_line<Direction>(dst) / to) &
           (group - 1);
      for (; i <= last - pair; i += pair) {
        if (runs.prefetches) {
          prefetch_ahead<pair * from>(src + Direction * i * from, Direction);
          prefetch_ahead<pair * to>(dst + Direction * i * to, Direction);
        }
        apply(i);
        apply(i + group);
      }
    }
  });
}

// Converts the fewest numbers that fill whole lines on both sides, which then stay in registers.
template <class Cast>
void stream_cast(const std::byte* src, std::byte* dst, int64_t lines, bool in_parts,
                 Prefetcher& shared) {
  constexpr int64_t from = Cast::from_bytes;
  constexpr int64_t to = Cast::to_bytes;
  constexpr int64_t count = std::max(line_bytes / std::min(from, to), Cast::group);
  constexpr int64_t group = count * to / line_bytes;
  Prefetcher prefetcher = shared;
  const int64_t steps = lines / group;
  take_steps(steps, in_parts, [&](int64_t step) RESTRIDE_INLINE_LAMBDA {
    prefetcher.advance(count * to);
    if (in_parts) prefetch_ahead<count * from>(src + step * count * from);
    Line result[group];
    apply_to_groups<Cast>(src + step * count * from, reinterpret_cast<std::byte*>(result), count);
    RESTRIDE_UNROLL for (int i = 0; i < group; ++i) {
      stream_line(dst + step * count * to + i * line_bytes, result[i].bytes);
    }
  });
  if (const int64_t rest = lines % group; rest > 0) {
    Line result[group];
    store_cast<Cast>(one_run(src + steps * count * from, reinterpret_cast<std::byte*>(result),
                             rest * line_bytes / to));
    dst += steps * count * to;
    for (int i = 0; i < rest; ++i) stream_line(dst + i * line_bytes, result[i].bytes);
  }
  shared = prefetcher;
}

template <class Cast>
constexpr Stage cast_stage = {
    .store = store_cast<Cast>, .stream = stream_cast<Cast>, .group = Cast::group};

// A plain loop, over as many numbers as fill a vector on the narrower side.
template <class Map>
struct MapCast : Map {
  static constexpr int64_t group = vector_bytes / std::min(Map::from_bytes, Map::to_bytes);

  static HWY_INLINE void apply(const std::byte* src, std::byte* dst) { Map::map(src, dst, group); }
};

template <class Map>
constexpr Stage stage_of = cast_stage<MapCast<Map>>;

#include "cpu/kernels/casts-inl.h"
#include "cpu/kernels/stages-inl.h"
#if RESTRIDE_TARGET_CONVERTS_FLOAT16
#include "cpu/kernels/codecs-inl.h"
#endif

constexpr bool has_lanes(DType dtype) {
  using enum DType;
  return dtype != opaque && !is_float8(dtype) && dtype != complex32 &&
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
      stages.convert[From][To] = cast_stage<Cast<unsigned_of(From), unsigned_of(To)>>;
    } else if constexpr (size_of(From) < 8 && size_of(To) == 8) {
      stages.convert[From][To] = cast_stage<Cast<From, DType::uint64>>;
    }
  } else if constexpr (To != DType::boolean || size_of(From) >= 4) {
    stages.convert[From][To] = cast_stage<Cast<From, To>>;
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
#if RESTRIDE_TARGET_CONVERTS_FLOAT16
  for_pairs_with_bytes([&table]<DType From, DType To>() {
    if constexpr (is_float8(From) || is_float8(To)) {
      table.stages.convert[From][To] = cast_stage<Float8Cast<From, To>>;
    }
  });
#else
  add_small_float<DType::float16>(table.stages);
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

void add_simd_stages(int64_t target, Kernels& table) {
  RESTRIDE_VERSION_FOR(target, add_stages)(table);
}

}  // namespace restride::cpu
#endif
