// Conversions and scaling, on every instruction set, against exact arithmetic.
#include <gtest/gtest.h>

#include <cfenv>
#include <cmath>
#include <cstring>
#include <numeric>
#include <set>

#include "core/scaling.h"
#include "support/random_case.h"
#include "support/reference.h"
#include "support/trial.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace restride::testing {
namespace {

// Converts the values whose bits are `patterns`.
// `like` has the rule of the cast. With a scale of 1, other kernels convert them.
void expect_converts(DType from, const std::vector<uint64_t>& patterns, DType to, Case like = {},
                     const NumberOrLayout& scale = {}) {
  like.copies = {dense_copy({static_cast<int64_t>(patterns.size())}, {0}, from, to)};
  like.copies[0].scale = scale;
  Trial trial(like, static_cast<uint64_t>(to), [&](const View& src) {
    for (size_t i = 0; i < patterns.size(); ++i) {
      std::memcpy(static_cast<std::byte*>(src.data) + i * size_of(from), &patterns[i],
                  size_of(from));
    }
  });
  ASSERT_EQ(check_every_path(trial), "");
}

// The patterns of `dtype` nearest to each value, and both their neighbours.
std::vector<uint64_t> around(const std::vector<Real>& values, DType dtype) {
  std::set<uint64_t> patterns;
  for (const Real value : values) {
    uint64_t bits = 0;
    write_value({value}, reinterpret_cast<std::byte*>(&bits), dtype);
    patterns.insert({bits - 1, bits, bits + 1});
  }
  return {patterns.begin(), patterns.end()};
}

Real value_of(uint64_t bits, DType dtype) {
  return read_value(reinterpret_cast<const std::byte*>(&bits), dtype).real;
}

// Halfway from each float of `dtype` to the next larger, also past the largest; every `step`th.
std::vector<Real> midpoints(DType dtype, uint64_t step) {
  std::vector<Real> points;
  for (uint64_t bits = 0; std::isfinite(value_of(bits, dtype)); bits += step) {
    const Real value = value_of(bits, dtype);
    const Real next = value_of(bits + 1, dtype);
    const Real gap = std::isfinite(next) ? next - value : value - value_of(bits - 1, dtype);
    points.insert(points.end(), {value + gap / 2, -value - gap / 2});
  }
  return points;
}

constexpr DType wide_dtypes[] = {DType::int32,  DType::uint32,  DType::int64,
                                 DType::uint64, DType::float32, DType::float64};

TEST(Reference, AgreesWithKnownValues) {
  EXPECT_EQ(around({65519.999L}, DType::float16)[1], 0x7BFFU);
  EXPECT_EQ(around({65520}, DType::float16)[1], 0x7C00U);
  EXPECT_EQ(around({1000}, DType::float8_e4m3fn)[1], 0x7EU);
  EXPECT_EQ(value_of(0x7E, DType::float8_e4m3fn), 448);
  EXPECT_EQ(value_of(0x7B, DType::float8_e5m2), 57344);
  EXPECT_EQ(value_of(0x7F, DType::float8_e4m3fnuz), 240);
  EXPECT_EQ(value_of(0x81, DType::float8_e4m3fnuz), -0x1p-10L);
  EXPECT_EQ(value_of(0x7F, DType::float8_e5m2fnuz), 57344);
  EXPECT_TRUE(std::isnan(value_of(0x80, DType::float8_e5m2fnuz)));
  EXPECT_EQ(value_of(0, DType::float8_e8m0fnu), 0x1p-127L);
  EXPECT_EQ(around({3}, DType::float8_e8m0fnu)[1], 129U);
  EXPECT_EQ(value_of(1, DType::float16), std::ldexp(1.0L, -24));
  EXPECT_EQ(value_of(0xC049, DType::bfloat16), -3.140625L);
  EXPECT_EQ(value_of(std::bit_cast<uint64_t>(0.1), DType::float64), 0.1);
}

TEST(Conversions, EveryNarrowValueIntoEveryDType) {
  for (const DType from : all_dtypes()) {
    if (size_of(from) > 2) continue;
    std::vector<uint64_t> patterns(size_t{1} << 8 * size_of(from));
    for (size_t i = 0; i < patterns.size(); ++i) patterns[i] = i;
    for (const DType to : all_dtypes()) expect_converts(from, patterns, to);
  }
}

TEST(Conversions, BothSidesOfEveryMidpoint) {
  for (const DType to : all_dtypes()) {
    if (!is_float(to) || to == DType::float64) continue;
    // float32 has two thousand million; an odd step samples both parities of every exponent.
    const std::vector<Real> points = midpoints(to, to == DType::float32 ? 100003 : 1);
    for (const DType from : wide_dtypes) expect_converts(from, around(points, from), to);
  }
}

TEST(CastRules, BothSidesOfEveryMidpointAndOfOverflow) {
  for (const DType to : all_dtypes()) {
    if (!is_float(to) && !is_complex(to)) continue;
    std::vector<Real> points = {INFINITY, -INFINITY,         NAN,   0,       -0.0L,
                                1e300L,   -3.4028235677e38L, 65520, 3.39e38L};
    for (uint64_t bits = 0; size_of(to) == 1 && bits < 256; ++bits)
      points.push_back(value_of(bits, to));
    if (size_of(to) == 1) std::ranges::copy(midpoints(to, 1), std::back_inserter(points));
    for (const DType from : {DType::bfloat16, DType::float32, DType::float64, DType::int64, to}) {
      if (is_complex(from)) continue;
      const std::vector<uint64_t> patterns = around(points, from);
      for (const std::optional<bool> saturate : {std::optional<bool>(), {true}, {false}}) {
        expect_converts(from, patterns, to, {.copies = {}, .saturate = saturate});
        expect_converts(from, patterns, to, {.copies = {}, .saturate = saturate}, 1.0);
        if (to != DType::float8_e8m0fnu) continue;
        expect_converts(from, patterns, to, {{}, false, Rounding::up, saturate});
      }
    }
  }
}

TEST(CastRules, HalvesRoundToEven) {
  std::vector<Real> points = {INFINITY, -INFINITY, NAN};
  for (int twice = -600; twice <= 600; ++twice) points.push_back(twice / 2.0L);
  for (const int exponent : {15, 16, 22, 23, 24, 31, 32, 51, 52, 53, 63, 64}) {
    for (const Real near : {-1.5L, -0.5L, 0.5L, 1.5L}) {
      points.insert(points.end(),
                    {std::ldexp(1.0L, exponent) + near, -std::ldexp(1.0L, exponent) + near});
    }
  }
  for (const DType from : {DType::float16, DType::float32, DType::float64}) {
    const std::vector<uint64_t> patterns = around(points, from);
    for (const DType to : all_dtypes()) {
      if (!is_integer(to)) continue;
      expect_converts(from, patterns, to, {{}, false, Rounding::nearest});
      expect_converts(from, patterns, to, {{}, false, Rounding::nearest}, 1.0);
      expect_converts(from, patterns, to, {}, 1.0);
    }
  }
}

TEST(Scaling, EveryValueOfAByteOrOfTwo) {
  for (const DType from : all_dtypes()) {
    if (size_of(from) > 2) continue;
    std::vector<uint64_t> patterns(size_t{1} << 8 * size_of(from));
    std::iota(patterns.begin(), patterns.end(), 0);
    for (const DType to : all_dtypes()) {
      const bool has_a_byte = size_of(from) == 1 || (is_float(from) && size_of(to) == 1);
      if (has_a_byte || (from == to && is_float(to))) expect_converts(from, patterns, to, {}, 1.0);
    }
  }
}

TEST(Conversions, EdgesOfEveryRangeIntoEveryDType) {
  std::vector<Real> edges = {0, -0.0L, INFINITY, -INFINITY, NAN};
  for (int exponent = -1080; exponent <= 1024; ++exponent) {
    for (const Real mantissa : {1.0L, 1 + 0x1p-24L, 1 + 0x1p-53L, 1 + 0x3p-53L, 1.5L}) {
      if (std::abs(exponent) > 160 && mantissa != 1) continue;
      const Real edge = std::ldexp(mantissa, exponent);
      edges.insert(edges.end(), {edge, -edge, edge - 1, -edge - 1});
    }
  }
  for (const DType from : wide_dtypes) {
    const std::vector<uint64_t> patterns = around(edges, from);
    for (const DType to : all_dtypes()) expect_converts(from, patterns, to);
  }
}

TEST(Conversions, EveryPairAtOddLengthsAndScaled) {
  for (const DType from : all_dtypes()) {
    Case batch;
    for (const DType to : all_dtypes()) {
      for (const int64_t length : {0, 1, 7, 13, 29, 47, 67, 601}) {
        batch.copies.push_back(dense_copy({length}, {0}, from, to));
      }
      if (!is_float(to) && !is_complex(to)) continue;
      Copy scaled = dense_copy({19, 21}, {1, 0}, from, to);
      scaled.alpha = {0.3, is_complex(from) || is_complex(to) ? -1.7 : 0};
      batch.copies.push_back(scaled);
      scaled.beta = scaled.alpha + 1.0;
      batch.copies.push_back(scaled);
    }
    Trial trial(batch, static_cast<uint64_t>(from));
    ASSERT_EQ(check_every_path(trial), "");
  }
}

bool can_scale(DType to) { return is_float(to) || is_complex(to); }

// Each kind of alpha with each kind of beta, as far as the dtypes allow.
void add_with_factors(Copy copy, Case& batch) {
  const double imag = is_complex(copy.dst.element.dtype) ? 1.7 : 0;
  for (const std::complex<double> alpha : {std::complex{-0.3}, {0.3, imag}}) {
    for (const std::complex<double> beta : {std::complex{0.0}, {1.25}, {-0.7, -imag}}) {
      copy.alpha = alpha;
      copy.beta = beta;
      batch.copies.push_back(copy);
    }
  }
}

std::string check_also_conjugated(Case batch, DType from) {
  std::string faults;
  for (int conj = 0; conj <= int{is_complex(from)}; ++conj) {
    batch.conj = conj != 0;
    Trial trial(batch, static_cast<uint64_t>(from));
    faults += check_every_path(trial);
  }
  return faults;
}

TEST(Scaling, EveryPairInRowsOfAboutALineAndOfMany) {
  for (const DType from : all_dtypes()) {
    Case batch;
    for (const DType to : all_dtypes()) {
      if (!can_scale(to) || is_float8(to)) continue;
      const int64_t line = 64 / size_of(to);
      for (const int64_t length : {line - 1, line, line + 1, 5 * line - 1}) {
        add_with_factors({Layout::strided({3, length}, {length + 2, 1}, from),
                          {0, 1},
                          Layout::strided({3, length}, {length + 1, 1}, to)},
                         batch);
      }
    }
    ASSERT_EQ(check_also_conjugated(batch, from), "");
  }
}

TEST(Conversions, EveryPairIntoElementsWithGaps) {
  for (const DType from : all_dtypes()) {
    Case batch;
    int64_t turn = 0;
    for (const DType to : all_dtypes()) {
      // A copy takes every step and every overlap of its last vector, and a cast some in turn.
      for (int64_t i = 0; i < (from == to ? 68 : 3); ++i, ++turn) {
        const int64_t step = 2 + turn % 4, length = 15 + turn / 4 % 17 + (i == 0 ? 600 : 0);
        const Copy copy{Layout::contiguous({2, length}, from),
                        {0, 1},
                        Layout::strided({2, length}, {length * step + 1, step}, to)};
        batch.copies.push_back(copy);
        if (can_scale(to) && i == 1) add_with_factors(copy, batch);
      }
    }
    ASSERT_EQ(check_also_conjugated(batch, from), "");
  }
}

TEST(Scaling, WideElementsWithAStepOnEitherSide) {
  using enum DType;
  for (const DType dtype : {float32, float64, complex64, complex128}) {
    Case batch;
    for (const auto& [src_step, dst_step] : {std::pair{2, 1}, {-1, 1}, {3, 2}, {-2, 3}}) {
      const Dims shape{41, 67};
      const Copy copy{Layout::strided(shape, {203, src_step}, dtype),
                      {0, 1},
                      Layout::strided(shape, {205, dst_step}, dtype)};
      batch.copies.push_back(copy);
      add_with_factors(copy, batch);
    }
    ASSERT_EQ(check_also_conjugated(batch, dtype), "");
  }
}

TEST(Conversions, ShortRowsIntoRowsWithGaps) {
  using enum DType;
  Case batch;
  for (const auto& [from, to] : {std::pair{uint8, float32}, {float64, float16}, {uint8, uint16}}) {
    for (const int64_t length : {2, 3, 7, 8, 15, 16, 17, 31, 32, 33}) {
      Copy copy{Layout::contiguous({301, length}, from),
                {0, 1},
                Layout::strided({301, length}, {length + 1, 1}, to)};
      batch.copies.push_back(copy);
      if (can_scale(to)) add_with_factors(copy, batch);
    }
  }
  Trial trial(batch, 0);
  ASSERT_EQ(check_every_path(trial), "");
}

// The kernel for complex factors serves real ones too, where the source is conjugated.
TEST(Scaling, ARealFactorKeepsAnInfinityFromTheOtherPartOfALongRun) {
  constexpr int64_t count = 40;
  const std::vector<std::complex<double>> x(count, {INFINITY, 0.0});
  std::vector<std::complex<double>> y(count, {-0.0, -0.0});
  const Layout layout = Layout::contiguous({count}, DType::complex128);
  permute_copy({x.data(), layout}, {0}, {y.data(), layout}, {.alpha = 2, .beta = 3, .conj = true});
  for (const std::complex<double> value : y) {
    EXPECT_EQ(value, std::complex<double>(INFINITY, 0));
    EXPECT_TRUE(std::signbit(value.imag()));
  }
}

TEST(Scaling, ByOneKeepsInfinitiesAndNegativeZero) {
  const std::complex<float> x[] = {{INFINITY, 1}, {-0.0F, -0.0F}};
  std::complex<float> y[] = {{1, -INFINITY}, {-0.0F, -0.0F}};
  const Layout layout = Layout::contiguous({2}, DType::complex64);
  permute_copy({x, layout}, {0}, {y, layout}, {.alpha = 1, .beta = 1});
  EXPECT_EQ(y[0], std::complex<float>(INFINITY, -INFINITY));
  EXPECT_TRUE(std::signbit(y[1].real()) && std::signbit(y[1].imag()));
}

TEST(FloatMode, TheCallersModeChangesNoBitAndIsKept) {
  Copy scaled = dense_copy({3000}, {0}, DType::float32, DType::float32);
  scaled.alpha = 0.1;
  Trial trial({{scaled, dense_copy({3000}, {0}, DType::float64, DType::float16),
                dense_copy({3000}, {0}, DType::bfloat16, DType::float64)}},
              1);
  EXPECT_EQ(trial.check([](auto srcs, const auto& perms, auto dsts, const auto& options) {
    std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
    _mm_setcsr(_mm_getcsr() | 0x8040);  // Flush subnormals, in and out.
#endif
    batched_permute(srcs, perms, dsts, options);
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
    std::fesetenv(FE_DFL_ENV);
  }),
            "");
}

}  // namespace
}  // namespace restride::testing
