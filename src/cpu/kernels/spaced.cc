#include "cpu/kernels/spaced.h"

#include <cstdlib>
#include <type_traits>

#include "cpu/memory/move_bytes.h"

namespace restride::cpu {
namespace {

// One element, of so many parts on each side. A part that the source lacks is 0.
template <class From, int FromParts, class To, int ToParts>
[[gnu::always_inline]] inline void cast_element(const std::byte* src, std::byte* dst) {
  if constexpr (ToParts == 1) {
    store_as(dst, static_cast<To>(load_as<From>(src)));
  } else {
    using Pair [[gnu::vector_size(2 * sizeof(To))]] = To;
    const To imag = FromParts == 2 ? static_cast<To>(load_as<From>(src + sizeof(From))) : 0;
    store_as(dst, Pair{static_cast<To>(load_as<From>(src)), imag});
  }
}

// Two elements. Floats are converted as vectors.
template <class From, int FromParts, class To, int ToParts>
[[gnu::always_inline]] inline void cast_two(const std::byte* src, int64_t step, std::byte* dst) {
  constexpr bool widens_parts = sizeof(From) < sizeof(To);
  if constexpr (std::is_integral_v<From> || FromParts < ToParts || (widens_parts && ToParts == 1)) {
    cast_element<From, FromParts, To, ToParts>(src, dst);
    cast_element<From, FromParts, To, ToParts>(src + step, dst + ToParts * sizeof(To));
  } else if constexpr (widens_parts) {
    using Words [[gnu::vector_size(16)]] = uint64_t;
    using Narrow [[gnu::vector_size(16)]] = From;
    using Wide [[gnu::vector_size(32)]] = To;
    const auto both = (Narrow)Words{load_as<uint64_t>(src), load_as<uint64_t>(src + step)};
    const Wide wide = __builtin_convertvector(both, Wide);
    using Pair [[gnu::vector_size(16)]] = To;
    store_as(dst, Pair{wide[0], wide[1]});
    store_as(dst + sizeof(Pair), Pair{wide[2], wide[3]});
  } else {
    using Wide [[gnu::vector_size(16)]] = From;
    using Narrow [[gnu::vector_size(2 * sizeof(To))]] = To;
    for (int i = 0; i < ToParts; ++i) {
      const Wide pair = ToParts == 2 ? load_as<Wide>(src + i * step)
                                     : Wide{load_as<From>(src), load_as<From>(src + step)};
      store_as(dst + i * sizeof(Narrow), __builtin_convertvector(pair, Narrow));
    }
  }
}

template <class From, int FromParts, class To, int ToParts>
void cast_spaced(const std::byte* src, int64_t step, std::byte* dst, int64_t count,
                 Prefetcher& shared) {
  constexpr int64_t group = 16;
  constexpr int64_t size = ToParts * sizeof(To);
  Prefetcher prefetcher = shared;
  int64_t i = 0;
  for (; i + group <= count; i += group) {
    prefetcher.advance(group * size);
    const auto cast = [&](int64_t k) __attribute__((always_inline)) {
      cast_two<From, FromParts, To, ToParts>(src + k * step, step, dst + k * size);
    };
    if (std::abs(step) <= line_bytes) {
#pragma GCC unroll 8
      for (int64_t k = i; k < i + group; k += 2) cast(k);
    } else {
      // The hardware fetches several strides ahead of each load. Unrolled, that reaches so far past
      // a small source that it takes lines from a thread that writes there.
#pragma GCC unroll 2
      for (int64_t k = i; k < i + group; k += 2) cast(k);
    }
  }
  prefetcher.advance((count - i) * size);
  for (; i < count; ++i) cast_element<From, FromParts, To, ToParts>(src + i * step, dst + i * size);
  shared = prefetcher;
}

}  // namespace

void add_spaced_casts(Stages& stages) {
  using enum DType;
  PerDType<PerDType<SpacedCast>>& casts = stages.spaced;
  casts[int32][int64] = casts[int32][uint64] = cast_spaced<int32_t, 1, int64_t, 1>;
  casts[uint32][int64] = casts[uint32][uint64] = cast_spaced<uint32_t, 1, int64_t, 1>;
  casts[int32][float32] = cast_spaced<int32_t, 1, float, 1>;
  casts[int32][float64] = cast_spaced<int32_t, 1, double, 1>;
  casts[float32][float64] = cast_spaced<float, 1, double, 1>;
  casts[int64][float32] = cast_spaced<int64_t, 1, float, 1>;
  casts[int64][float64] = cast_spaced<int64_t, 1, double, 1>;
  casts[int64][complex64] = cast_spaced<int64_t, 1, float, 2>;
  casts[int64][complex128] = cast_spaced<int64_t, 1, double, 2>;
  casts[float64][float32] = casts[complex128][float32] = cast_spaced<double, 1, float, 1>;
  casts[complex128][float64] = cast_spaced<double, 1, double, 1>;
  casts[complex128][complex64] = cast_spaced<double, 2, float, 2>;
  casts[complex64][complex128] = cast_spaced<float, 2, double, 2>;
}

}  // namespace restride::cpu
