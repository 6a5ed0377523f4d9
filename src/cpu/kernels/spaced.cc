#include "cpu/kernels/spaced.h"

#include <algorithm>
#include <array>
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

// Calls move(from, to) for each element of the runs.
template <int64_t FromBytes, int64_t ToBytes, class Move>
[[gnu::always_inline]] inline void spread(const Runs& given, int64_t dst_step, Prefetcher& shared,
                                          Move move) {
  const Runs runs = given;
  Prefetcher prefetcher = shared;
  const int64_t turn = prefetcher.is_idle() ? runs.bytes : 16;
  for (int64_t i = 0; i < runs.count; ++i) {
    const std::byte* from = runs.src + runs.src_offsets[i];
    std::byte* to = runs.dst + runs.dst_offsets[i];
    for (int64_t left = runs.bytes; left > 0; left -= turn) {
      const int64_t count = std::min(left, turn);
      prefetcher.advance(count * ToBytes);
#pragma GCC unroll 2
      for (int64_t k = 0; k < count; ++k, from += FromBytes, to += dst_step) move(from, to);
    }
  }
  shared = prefetcher;
}

template <class From, int FromParts, class To, int ToParts>
void spread_cast(const Runs& runs, int64_t dst_step, const Scalars&, Prefetcher& prefetcher) {
  spread<FromParts * sizeof(From), ToParts * sizeof(To)>(
      runs, dst_step, prefetcher, [](const std::byte* from, std::byte* to) {
        cast_element<From, FromParts, To, ToParts>(from, to);
      });
}

// For real factors, which multiply each part by itself.
template <class T, int Parts>
void spread_factors(const Runs& runs, int64_t dst_step, const Scalars& scalars,
                    Prefetcher& prefetcher) {
  using Number = std::array<T, Parts>;
  const auto alpha = static_cast<T>(scalars.alpha.real());
  const auto beta = static_cast<T>(scalars.beta.real());
  const T alphas[] = {alpha, scalars.conjugates ? -alpha : alpha};
  const auto spread_with = [&](auto accumulates) {
    const auto move = [=](const std::byte* from, std::byte* to) {
      auto parts = load_as<Number>(from);
      for (int i = 0; i < Parts; ++i) {
        parts[i] *= alphas[i];
        if constexpr (accumulates) parts[i] += beta * load_as<T>(to + i * sizeof(T));
      }
      store_as(to, parts);
    };
    spread<sizeof(Number), sizeof(Number)>(runs, dst_step, prefetcher, move);
  };
  scalars.beta == 0.0 ? spread_with(std::false_type()) : spread_with(std::true_type());
}

template <class From, int FromParts = 1>
void add_spread_casts(PerDType<Spreader>& casts) {
  using enum DType;
  casts[float64] = spread_cast<From, FromParts, double, 1>;
  casts[complex64] = spread_cast<From, FromParts, float, 2>;
  casts[complex128] = spread_cast<From, FromParts, double, 2>;
  if constexpr (std::is_integral_v<From>)
    casts[int64] = casts[uint64] = spread_cast<From, 1, int64_t, 1>;
}

void add_spreaders(Stages& stages) {
  using enum DType;
  PerDType<PerDType<Spreader>>& casts = stages.spread_casts;
  add_spread_casts<uint8_t>(casts[uint8]);
  add_spread_casts<int16_t>(casts[int16]);
  add_spread_casts<int32_t>(casts[int32]);
  add_spread_casts<int64_t>(casts[int64]);
  add_spread_casts<float>(casts[float32]);
  add_spread_casts<double>(casts[float64]);
  add_spread_casts<float, 2>(casts[complex64]);
  add_spread_casts<double, 2>(casts[complex128]);
  casts[int64][float32] = spread_cast<int64_t, 1, float, 1>;
  casts[float64][float32] = spread_cast<double, 1, float, 1>;
  casts[complex64][float32] = spread_cast<float, 2, float, 1>;
  casts[complex128][float32] = spread_cast<double, 2, float, 1>;
  stages.spread_factors[float32] = spread_factors<float, 1>;
  stages.spread_factors[float64] = spread_factors<double, 1>;
  stages.spread_factors[complex64] = spread_factors<float, 2>;
  stages.spread_factors[complex128] = spread_factors<double, 2>;
}

}  // namespace

void add_spaced_casts(Stages& stages) {
  using enum DType;
  add_spreaders(stages);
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
