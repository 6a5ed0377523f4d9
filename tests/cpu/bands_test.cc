// Transposes that move in bands: shifted with seams, relayed through the ring, and converted.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "cpu/caches.h"
#include "cpu/kernels/kernels.h"
#include "support/random_case.h"
#include "support/trial.h"

namespace restride::testing {
namespace {

class Bands : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!cpu::kernels().has_bands()) GTEST_SKIP() << "only the SIMD kernels move bands";
  }

  static bool is_banded(const Copy& copy) {
    const View src(copy.src);
    const View dst(copy.dst);
    cpu::pretend_cache_bytes(1);
    const std::string text = Plan::permute({&src, 1}, copy.perm, {&dst, 1}).explain();
    cpu::pretend_cache_bytes(0);
    return text.find("by bands") != std::string::npos;
  }

  // Copies of the item lie at different distances from the start of a line.
  static void expect_right(const Copy& copy, size_t copies, uint64_t seed = 0) {
    Trial trial({std::vector<Copy>(copies, copy)}, seed);
    EXPECT_EQ(check_every_path(trial), "") << "seed " << seed;
  }

  static void expect_banded_and_right(const Copy& copy, size_t copies = 4) {
    EXPECT_TRUE(is_banded(copy)) << describe({{copy}});
    expect_right(copy, copies, copy.src.count());
  }
};

TEST_F(Bands, SeamsJoinColumnsOfOneLine) {
  expect_banded_and_right(dense_copy({3, 16, 270}, {0, 2, 1}, DType::float32, DType::float32), 8);
  expect_banded_and_right(dense_copy({64, 1100}, {1, 0}, DType::uint8, DType::uint8));
}

TEST_F(Bands, ColumnsOfSeveralLoops) {
  expect_banded_and_right(
      dense_copy({3, 3, 256, 3, 3}, {4, 3, 0, 1, 2}, DType::float32, DType::float32));
  expect_banded_and_right(dense_copy({1040, 7, 6}, {1, 2, 0}, DType::float32, DType::float32));
  expect_banded_and_right(dense_copy({1041, 7, 6}, {2, 1, 0}, DType::float64, DType::float64));
}

TEST_F(Bands, TheRingStartsAgainInALongColumn) {
  expect_banded_and_right(dense_copy({5001, 3}, {1, 0}, DType::complex128, DType::complex128), 2);
}

// Under TSan, this shows that a thread which starts at the second band leaves the heads alone.
TEST_F(Bands, ThreadsMeetBetweenSingleBands) {
  expect_banded_and_right(dense_copy({577, 600}, {1, 0}, DType::uint8, DType::uint8), 1);
}

TEST_F(Bands, ShortRowsMoveAsPieces) {
  for (const int64_t length : {2, 4, 8, 12, 44}) {
    expect_banded_and_right(
        dense_copy({80, 33, length}, {1, 0, 2}, DType::float32, DType::float32));
  }
}

TEST_F(Bands, CastsWhileLoadingAndThroughStages) {
  using enum DType;
  const std::pair<DType, DType> pairs[] = {
      {float32, float16},  {float16, float32},   {float32, bfloat16},
      {bfloat16, float32}, {float32, float64},   {float64, float32},
      {uint8, float32},    {int64, float8_e5m2}, {int8, complex128}};
  for (const auto& [from, to] : pairs) {
    expect_banded_and_right(dense_copy({64, 273}, {1, 0}, from, to), 2);
    expect_banded_and_right(dense_copy({531, 27}, {1, 0}, from, to), 2);
  }
}

Copy random_transpose(const Choose& choose) {
  using enum DType;
  constexpr DType dtypes[] = {uint8, float16, float32, float32, float64, complex64, complex128};
  const DType from = dtypes[choose(std::size(dtypes))];
  const DType to = choose(4) == 0 ? dtypes[choose(std::size(dtypes))] : from;
  Dims shape;
  for (int64_t left = 3000 + choose(40000); left > 1 && shape.size() < 5; left /= shape.back()) {
    const int64_t most = std::min<int64_t>(left, choose(2) == 0 ? 12 : 1500);
    const int64_t multiple = choose(2) == 0 && most >= 64 ? 64 / size_of(to) : 1;
    shape.push_back(std::max<int64_t>(2, (1 + choose(most / multiple)) * multiple));
  }
  Dims perm(shape.size(), 0);
  std::iota(perm.begin(), perm.end(), 0);
  for (size_t k = shape.size(); k > 1; --k) {
    std::swap(shape[k - 1], shape[choose(static_cast<int64_t>(k))]);
    std::swap(perm[k - 1], perm[choose(static_cast<int64_t>(k))]);
  }
  Copy copy = dense_copy(shape, perm, from, to);
  if (choose(5) == 0) {  // Gaps in the destination, of whole lines or not.
    const int64_t factor = 2 + choose(2);
    const int64_t last = choose(static_cast<int64_t>(shape.size()));
    for (int64_t k = 0; k < last; ++k) copy.dst.byte_strides[k] *= factor;
  }
  if (to != uint8 && choose(2) == 0) {
    copy.alpha = {1.5, is_complex(to) && choose(3) == 0 ? 0.25 : 0};
    copy.beta = choose(2) == 0 ? -0.3 : 0;
  }
  return copy;
}

TEST_F(Bands, RandomTransposes) {
  const uint64_t wanted = 150 * test_rounds();
  for (uint64_t seed = 0, found = 0; found < wanted && !HasFailure(); ++seed) {
    ASSERT_LT(seed, 20 * wanted) << "too few cases move in bands";
    const Copy copy = random_transpose(seeded(seed));
    if (!is_banded(copy)) continue;
    expect_right(copy, 2, seed);
    ++found;
  }
}

}  // namespace
}  // namespace restride::testing
