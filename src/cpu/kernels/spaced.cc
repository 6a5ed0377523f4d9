#include "cpu/kernels/spaced.h"

#include <cstdlib>
#include <cstring>
#include <limits>
#include <type_traits>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "cpu/kernels/numbers.h"
#include "cpu/memory/move_bytes.h"

namespace restride::cpu {
namespace {

// GCC drops the attribute of an alias template.
template <class T, int Lanes>
struct VectorOf {
  using Type [[gnu::vector_size(Lanes * sizeof(T))]] = T;
};
template <class T>
using Pair = typename VectorOf<T, 2>::Type;
template <class T>
using Vector = typename VectorOf<T, 16 / sizeof(T)>::Type;

template <class To, class From>
[[gnu::always_inline]] inline To cast_number(From x) {
  if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
#ifdef __x86_64__
    // The hardware gives the least integer for all that do not fit, and nearly all do.
    To whole;
    if constexpr (sizeof x == 4) {
      whole = sizeof whole == 4 ? _mm_cvttss_si32(_mm_set1_ps(x)) : _mm_cvttss_si64(_mm_set1_ps(x));
    } else {
      whole = sizeof whole == 4 ? _mm_cvttsd_si32(_mm_set1_pd(x)) : _mm_cvttsd_si64(_mm_set1_pd(x));
    }
    if (whole != std::numeric_limits<To>::min()) [[likely]]
      return whole;
#endif
    return numbers::saturate<From, To>(x);
  } else {
    return numbers::cast<From, To>(x);
  }
}

// One element, of so many parts on each side. A part that the source lacks is 0.
template <class From, int FromParts, class To, int ToParts>
[[gnu::always_inline]] inline void cast_element(const std::byte* src, std::byte* dst) {
  if constexpr (ToParts == 1) {
    store_as(dst, cast_number<To>(load_as<From>(src)));
  } else {
    const To imag = FromParts == 2 ? cast_number<To>(load_as<From>(src + sizeof(From))) : 0;
    store_as(dst, Pair<To>{cast_number<To>(load_as<From>(src)), imag});
  }
}

// Two elements. Floats are converted as vectors.
template <class From, int FromParts, class To, int ToParts>
[[gnu::always_inline]] inline void cast_two(const std::byte* src, int64_t step, std::byte* dst) {
  constexpr bool widens_parts = sizeof(From) < sizeof(To);
  if constexpr (std::is_integral_v<From> || std::is_integral_v<To> || FromParts < ToParts ||
                (widens_parts && ToParts == 1)) {
    cast_element<From, FromParts, To, ToParts>(src, dst);
    cast_element<From, FromParts, To, ToParts>(src + step, dst + ToParts * sizeof(To));
  } else if constexpr (widens_parts) {
    using Narrow [[gnu::vector_size(16)]] = From;
    using Wide [[gnu::vector_size(32)]] = To;
    const auto both = (Narrow)Pair<uint64_t>{load_as<uint64_t>(src), load_as<uint64_t>(src + step)};
    const Wide wide = __builtin_convertvector(both, Wide);
    store_as(dst, Pair<To>{wide[0], wide[1]});
    store_as(dst + sizeof(Pair<To>), Pair<To>{wide[2], wide[3]});
  } else {
    using Wide = Pair<From>;
    using Narrow = Pair<To>;
    for (int i = 0; i < ToParts; ++i) {
      const Wide pair = ToParts == 2 ? load_as<Wide>(src + i * step)
                                     : Wide{load_as<From>(src), load_as<From>(src + step)};
      store_as(dst + i * sizeof(Narrow), __builtin_convertvector(pair, Narrow));
    }
  }
}

// Into one contiguous run.
template <class From, int FromParts, class To, int ToParts>
[[gnu::always_inline]] inline void cast_row(const std::byte* src, int64_t step, std::byte* dst,
                                            int64_t count, Prefetcher& prefetcher) {
  constexpr int64_t group = 16;
  constexpr int64_t size = ToParts * sizeof(To);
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
}

// Calls move(from, to) for each element of the runs.
template <int64_t ToBytes, class Move>
[[gnu::noinline]] void for_each_element(const SpacedRuns& given, Prefetcher& shared, Move move) {
  const auto [runs, src_step, dst_step] = given;
  Prefetcher prefetcher = shared;
  for (int64_t i = 0; i < runs.count; ++i) {
    const std::byte* from = runs.src + runs.src_offsets[i];
    std::byte* to = runs.dst + runs.dst_offsets[i];
    for (int64_t left = runs.bytes / 4; left > 0;
         --left, from += 4 * src_step, to += 4 * dst_step) {
      prefetcher.advance(4 * ToBytes);
#pragma GCC unroll 4
      for (int64_t k = 0; k < 4; ++k) move(from + k * src_step, to + k * dst_step);
    }
    prefetcher.advance((runs.bytes & 3) * ToBytes);
    for (int64_t k = 0; k < (runs.bytes & 3); ++k) move(from + k * src_step, to + k * dst_step);
  }
  shared = prefetcher;
}

template <class From, int FromParts, class To, int ToParts>
void cast_spaced(const SpacedRuns& given, const Factors&, Prefetcher& shared) {
  if (given.dst_step != ToParts * sizeof(To)) {
    return for_each_element<ToParts * sizeof(To)>(
        given, shared, [](const std::byte* from, std::byte* to) {
          cast_element<From, FromParts, To, ToParts>(from, to);
        });
  }
  const Runs runs = given.runs;
  Prefetcher prefetcher = shared;
  for (int64_t i = 0; i < runs.count; ++i) {
    cast_row<From, FromParts, To, ToParts>(runs.src + runs.src_offsets[i], given.src_step,
                                           runs.dst + runs.dst_offsets[i], runs.bytes, prefetcher);
  }
  shared = prefetcher;
}

// Into the first lanes.
template <class T, int64_t Bytes>
[[gnu::always_inline]] inline Vector<T> load_lanes(const std::byte* from) {
  if constexpr (Bytes == 16) return load_as<Vector<T>>(from);
  using Word = std::conditional_t<Bytes == 4, uint32_t, uint64_t>;
  return (Vector<T>)Vector<Word>{load_as<Word>(from)};
}

// Sets each element y of the destination to make(x, y), for its x in the source.
template <class T, int64_t Bytes, class Make>
void update_each(SpacedRuns given, Prefetcher& prefetcher, Make make) {
  auto& [runs, src_step, dst_step] = given;
  if constexpr (Bytes == 8) {  // Two share a store.
    if (const int64_t step = src_step, pairs = runs.bytes / 2; dst_step == Bytes) {
      SpacedRuns in_pairs{runs, 2 * step, 2 * Bytes};
      in_pairs.runs.bytes = pairs;
      for_each_element<2 * Bytes>(in_pairs, prefetcher, [=](const std::byte* from, std::byte* to) {
        const Pair<double> x{load_as<double>(from), load_as<double>(from + step)};
        store_as(to, make((Vector<T>)x, load_as<Vector<T>>(to)));
      });
      if ((runs.bytes %= 2) == 0) return;
      runs.src += 2 * pairs * step;
      runs.dst += 2 * pairs * Bytes;
    }
  }
  for_each_element<Bytes>(given, prefetcher, [=](const std::byte* from, std::byte* to) {
    const Vector<T> y = make(load_lanes<T, Bytes>(from), load_lanes<T, Bytes>(to));
    std::memcpy(to, &y, Bytes);
  });
}

template <class T>
Vector<T> by_turns(double even, double odd) {
  Vector<T> lanes;
  for (size_t i = 0; i < 16 / sizeof(T); ++i) lanes[i] = static_cast<T>(i % 2 == 0 ? even : odd);
  return lanes;
}

// Calls use(times), where times(x) is the factor times x, or times its conjugate. A real factor
// multiplies each part by itself.
template <class T, int Parts, class Use>
void with_factor(std::complex<double> factor, bool conjugates, Use use) {
  const double real = factor.real(), imag = factor.imag();
  const Vector<T> straight = by_turns<T>(real, conjugates ? -real : real);
  if (imag == 0) return use([=](Vector<T> x) { return straight * x; });
  if constexpr (Parts == 2) {
    use([straight, crossed = by_turns<T>(conjugates ? imag : -imag, imag)](Vector<T> x) {
      if constexpr (sizeof(T) == 4) {
        return straight * x + crossed * Vector<T>{x[1], x[0], x[3], x[2]};
      } else {
        return straight * x + crossed * Vector<T>{x[1], x[0]};
      }
    });
  }
}

template <class T, int Parts>
void scale_spaced(const SpacedRuns& runs, const Factors& factors, Prefetcher& prefetcher) {
  const auto update = [&](auto make) { update_each<T, Parts * sizeof(T)>(runs, prefetcher, make); };
  if (!is_scaled(factors.alpha, factors.beta)) {
    const auto signs = (Vector<uint64_t>)by_turns<T>(0, factors.conjugates ? -0.0 : 0);
    return update([=](Vector<T> x, Vector<T>) { return (Vector<T>)((Vector<uint64_t>)x ^ signs); });
  }
  with_factor<T, Parts>(factors.alpha, factors.conjugates, [&](auto alpha) {
    if (factors.beta == 0.0) return update([=](Vector<T> x, Vector<T>) { return alpha(x); });
    with_factor<T, Parts>(factors.beta, false, [&](auto beta) {
      update([=](Vector<T> x, Vector<T> y) { return alpha(x) + beta(y); });
    });
  });
}

template <class From, int FromParts = 1>
void add_casts(PerDType<SpacedLoop>& loops) {
  using enum DType;
  loops[int64] = cast_spaced<From, FromParts, int64_t, 1>;
  loops[float64] = cast_spaced<From, FromParts, double, 1>;
  loops[complex64] = cast_spaced<From, FromParts, float, 2>;
  loops[complex128] = cast_spaced<From, FromParts, double, 2>;
  if constexpr (std::is_integral_v<From>) loops[uint64] = loops[int64];
  if constexpr (FromParts * sizeof(From) >= 8) {
    loops[float32] = cast_spaced<From, FromParts, float, 1>;
    if constexpr (!std::is_integral_v<From>)
      loops[int32] = cast_spaced<From, FromParts, int32_t, 1>;
  }
}

}  // namespace

void add_spaced_loops(Stages& stages) {
  using enum DType;
  PerDType<PerDType<SpacedLoop>>& loops = stages.spaced;
  add_casts<int8_t>(loops[int8]);
  add_casts<uint8_t>(loops[uint8]);
  add_casts<int16_t>(loops[int16]);
  add_casts<uint16_t>(loops[uint16]);
  add_casts<int32_t>(loops[int32]);
  add_casts<uint32_t>(loops[uint32]);
  add_casts<int64_t>(loops[int64]);
  add_casts<float>(loops[float32]);
  add_casts<double>(loops[float64]);
  add_casts<float, 2>(loops[complex64]);
  add_casts<double, 2>(loops[complex128]);
  loops[int32][float32] = cast_spaced<int32_t, 1, float, 1>;
  loops[float32][float32] = scale_spaced<float, 1>;
  loops[float64][float64] = scale_spaced<double, 1>;
  loops[complex64][complex64] = scale_spaced<float, 2>;
  loops[complex128][complex128] = scale_spaced<double, 2>;
}

}  // namespace restride::cpu
