// Kinds of fault that users of other libraries have met, each with its right result. A hang after
// fork() is in process_test.cc, and a silent wrong gradient is a matter for the Python tests.
#include <gmock/gmock.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "engine/arrays.h"
#include "support/refusal.h"
#include "support/trial.h"

namespace restride::testing {
namespace {

using ::testing::ElementsAre;

void permute_anew(const View& src, const Dims& perm, const View& dst,
                  const RunOptions& options = {}) {
  permute_by_new_plan({&src, 1}, perm, {&dst, 1}, options);
}

TEST(Faults, IndicesPast32Bits) {
#ifndef NDEBUG
  GTEST_SKIP() << "4 GiB take too long in a build that is not optimised";
#endif
  if (sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) < int64_t{8} << 30) {
    GTEST_SKIP() << "needs 4 GiB, and this machine has under 8";
  }
  // Element (i, j) is (3i + j) mod 251. Each row is then a piece of `by_one`, and each column a
  // piece of `by_three`, since 3 * 84 is 1 mod 251.
  constexpr int64_t n = 46341;
  std::vector<uint8_t> by_one(n + 251);
  std::vector<uint8_t> by_three(n + 251);
  for (size_t k = 0; k < by_one.size(); ++k) {
    by_one[k] = k % 251;
    by_three[k] = 3 * k % 251;
  }
  const auto src = std::make_unique_for_overwrite<uint8_t[]>(n * n);
  const auto dst = std::make_unique_for_overwrite<uint8_t[]>(n * n);
  for (int64_t i = 0; i < n; ++i) std::memcpy(&src[i * n], &by_one[3 * i % 251], n);

  const Layout square = Layout::contiguous({n, n}, DType::uint8);
  permute_copy({src.get(), square}, {1, 0}, {dst.get(), square});
  for (int64_t j = 0; j < n; ++j) {
    ASSERT_EQ(std::memcmp(&dst[j * n], &by_three[84 * j % 251], n), 0) << "row " << j;
  }
  EXPECT_EQ(dst[n * n - 1], 4 * (n - 1) % 251);
}

TEST(Faults, AnEmptyItemEndsTheBatch) {
  Floats in{1, 2, 3}, none, before(3), after(3);
  const View srcs[] = {dense(in, {3}), dense(none, {0}), dense(in, {3})};
  const View dsts[] = {dense(before, {3}), dense(none, {0}), dense(after, {3})};
  foreach_copy(dsts, srcs);
  EXPECT_EQ(before, in);
  EXPECT_EQ(after, in);

  const Profile profile;
  foreach_copy({}, {});
  batched_permute({}, {1, 0}, {});
  Plan::permute({}, {1, 0}).bind({}, {}).run();
  EXPECT_EQ(profile.counts().copies, 0);
}

TEST(Faults, AnExtentOfOneLeavesOutputUnwritten) {
  Floats in = counting(6), out(6, -1);
  permute_copy(dense(in, {2, 1, 3}), {2, 1, 0}, dense(out, {3, 1, 2}));
  EXPECT_THAT(out, ElementsAre(0, 3, 1, 4, 2, 5));
}

TEST(Faults, RankZero) {
  Floats in{7}, out{0};
  permute_copy(dense(in, {}), {}, dense(out, {}));
  EXPECT_EQ(out[0], 7);
}

TEST(Faults, OverlapMissedInAView) {
  Floats a = counting(8);
  permute_copy(strided(&a[0], {2, 3}, {4, 1}), {0, 1}, strided(&a[1], {2, 3}, {4, 1}));
  EXPECT_THAT(a, ElementsAre(0, 0, 1, 2, 4, 4, 5, 6));
}

TEST(Faults, ABroadcastSourceTakenAsDense) {
  Floats in{7, 8}, out(6);
  permute_copy(strided(in.data(), {3, 2}, {0, 1}), {1, 0}, dense(out, {2, 3}));
  EXPECT_THAT(out, ElementsAre(7, 7, 7, 8, 8, 8));
}

TEST(Faults, AStreamingStoreNeedsAlignment) {
  const Copy reversal = dense_copy({24, 16, 40}, {2, 1, 0}, DType::float64, DType::float64);
  const GuardedTensor src(reversal.src, 0);
  const GuardedTensor dst(reversal.dst, 8);
  auto* const in = static_cast<double*>(src.view().data);
  auto* const out = static_cast<double*>(dst.view().data);
  const int64_t count = reversal.src.count();
  std::iota(in, in + count, 0.0);
  const auto check = [&]() -> std::string {
    std::fill_n(out, count, -1);
    permute_anew(src.view(), reversal.perm, dst.view());
    for (int64_t at = 0; at < count; ++at) {
      if (out[at] != in[at % 24 * 640 + at / 24 % 16 * 40 + at / 384]) return std::to_string(at);
    }
    return "";
  };
  EXPECT_EQ(check_every_path(check), "");
}

TEST(Faults, ByteOrderIgnored) {
  std::vector<uint8_t> big_endian{0, 1, 0, 2, 0, 3, 0, 4};
  Element swapped = DType::int16;
  swapped.swapped = true;
  Floats out(4);
  permute_copy(dense(big_endian, {2, 2}, swapped), {1, 0}, dense(out, {2, 2}));
  EXPECT_THAT(out, ElementsAre(1, 3, 2, 4));
}

TEST(Faults, AShortcutForgetsConjugation) {
  using Values = std::vector<std::complex<float>>;
  for (const auto& [rows, columns] : {std::pair{5, 1}, {8, 8}, {64, 64}}) {
    Values in(rows * columns, {1, 2}), out(in.size());
    permute_copy(dense(in, {rows, columns}, DType::complex64), {1, 0},
                 dense(out, {columns, rows}, DType::complex64), {.conj = true});
    EXPECT_EQ(out, Values(in.size(), {1, -2}));
  }
}

TEST(Faults, ABetaOfZeroReadsTheDestination) {
  const auto check = [] {
    Floats ones(17 * 19, 1), out(17 * 19, NAN);
    permute_anew(dense(ones, {19, 17}), {1, 0}, dense(out, {17, 19}), {.alpha = 2.0});
    return out == Floats(17 * 19, 2) ? "" : "not all 2";
  };
  EXPECT_EQ(check_every_path(check), "");
}

TEST(Faults, TheFirstDTypeIsUsedForTheWholeList) {
  Floats in{1.5}, single(1);
  std::vector<uint16_t> half(1);
  std::vector<int64_t> whole(1);
  const View dsts[] = {dense(single, {1}), dense(half, {1}, DType::bfloat16),
                       dense(whole, {1}, DType::int64)};
  foreach_copy(dsts, std::vector(3, dense(in, {1})));
  EXPECT_EQ(single[0], 1.5);
  EXPECT_EQ(half[0], 0x3FC0);
  EXPECT_EQ(whole[0], 1);
}

TEST(Faults, RoundingTwice) {
  const auto check = [] {
    std::vector<double> almost_infinite(67, 65519.999);
    std::vector<int32_t> past_a_tie(67, (1 << 25) + (1 << 17) + 1);
    std::vector<uint16_t> half(67), brain(67);
    permute_anew(dense(almost_infinite, {67}, DType::float64), {0},
                 dense(half, {67}, DType::float16));
    permute_anew(dense(past_a_tie, {67}, DType::int32), {0}, dense(brain, {67}, DType::bfloat16));
    if (half != std::vector<uint16_t>(67, 0x7BFF)) return "not 65504";
    return brain == std::vector<uint16_t>(67, 0x4C01) ? "" : "not 0x4C01";
  };
  EXPECT_EQ(check_every_path(check), "");
}

TEST(Faults, TheVectorBodyAndTheTailDisagree) {
  const auto check = []() -> std::string {
    const float pattern[] = {-1.5F, 300.7F, NAN};
    Floats in;
    std::vector<uint8_t> expected;
    for (int64_t length = 1; length <= 200; ++length) {
      in.push_back(pattern[in.size() % 3]);
      expected.push_back(expected.size() % 3 == 1 ? 255 : 0);
      std::vector<uint8_t> out(length, 7);
      permute_anew(dense(in, {length}), {0}, dense(out, {length}, DType::uint8));
      if (out != expected) return "length " + std::to_string(length);
    }
    return "";
  };
  EXPECT_EQ(check_every_path(check), "");
}

TEST(Faults, ABadPermutationCrashes) {
  Floats in = counting(8), out(8, -1);
  const View src = dense(in, {2, 2, 2});
  const View dst = dense(out, {2, 2, 2});
  EXPECT_REFUSED(permute_copy(src, {0, 1}, dst), "value: perm (0, 1) has 2 axes");
  EXPECT_REFUSED(permute_copy(src, {0, 0, 1}, dst), "value: perm (0, 0, 1) repeats axis 0");
  EXPECT_REFUSED(permute_copy(src, {0, 1, 3}, dst), "axis: perm (0, 1, 3) names axis 3");
  EXPECT_EQ(out, Floats(8, -1));
}

}  // namespace
}  // namespace restride::testing
