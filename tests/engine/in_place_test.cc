// Destinations that are their own sources, as they are or under a permutation.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "engine/arrays.h"
#include "plan/mirror.h"
#include "support/random_case.h"
#include "support/reference.h"
#include "support/settings.h"

namespace restride::testing {
namespace {

// Runs the batch with each source's values put where its destination is. The two layouts of a copy
// differ in their dtypes at most.
void permute_in_place(std::span<const View> srcs, const Permutations& perms,
                      std::span<const View> dsts, const RunOptions& options) {
  std::vector<View> within(srcs.begin(), srcs.end());
  for (size_t i = 0; i < srcs.size(); ++i) {
    Dims same(srcs[i].layout.rank());
    std::iota(same.begin(), same.end(), 0);
    for_each_element(srcs[i].layout, same, dsts[i].layout, [&](int64_t from, int64_t to) {
      std::memcpy(static_cast<std::byte*>(dsts[i].data) + to,
                  static_cast<const std::byte*>(srcs[i].data) + from, srcs[i].layout.element.size);
    });
    within[i].data = dsts[i].data;
  }
  permute_by_new_plan(within, perms, dsts, options);
}

// Some axes change places in pairs. Any may have a step or go backwards.
Copy mirrored_copy(const Choose& choose) {
  const int64_t rank = 1 + choose(5);
  const int64_t longest[] = {20000, 200, 35, 14, 8};
  Dims shape, perm, strides(rank);
  for (int64_t k = 0; k < rank; ++k) {
    const int64_t other = choose(k + 1);
    shape.push_back(1 + choose(longest[rank - 1]));
    perm.push_back(k);
    if (perm[other] != other) continue;
    std::swap(perm[k], perm[other]);
    shape[k] = shape[other];
  }
  for (int64_t k = rank, stride = 1; k-- > 0;
       stride = std::abs(strides[k]) * shape[k] + choose(2)) {
    strides[k] = stride * (choose(6) == 0 ? 2 : 1) * (choose(8) == 0 ? -1 : 1);
  }
  std::vector<DType> dtypes = all_dtypes();
  const DType from = dtypes[choose(std::ssize(dtypes))];
  std::erase_if(dtypes, [from](DType dtype) { return size_of(dtype) != size_of(from); });
  const DType to = choose(2) == 0 ? from : dtypes[choose(std::ssize(dtypes))];
  const bool scales = !is_integer(to) && to != DType::boolean && choose(2) == 0;
  return {Layout::strided(shape, strides, from), perm, Layout::strided(shape, strides, to),
          scales ? -1.5 : 1.0};
}

TEST(InPlace, RandomMirroredBatches) {
  for (uint64_t seed = 0; seed < 150 * test_rounds(); ++seed) {
    const Choose choose = seeded(seed);
    Case batch{.copies = {}, .conj = choose(4) == 0};
    for (int64_t i = choose(3); i >= 0; --i) batch.copies.push_back(mirrored_copy(choose));
    Trial trial(batch, seed);
    ASSERT_EQ(check_every_path([&] { return trial.check(permute_in_place); }), "") << seed;
  }
}

TEST(InPlace, RowsAreScaledOrConjugatedOnlyOnceWhereTheirVectorsOverlap) {
  using enum DType;
  for (const bool conj : {false, true}) {
    Case batch{.copies = {}, .conj = conj};
    for (const DType dtype : {float16, bfloat16, complex64, complex128}) {
      for (const int64_t length : {9, 33, 70, 1001}) {
        const Layout layout = Layout::strided({3, length}, {length + 1, 1}, dtype);
        for (const double alpha : {1.0, -1.5})
          batch.copies.push_back({layout, {0, 1}, layout, alpha});
      }
    }
    Trial trial(batch, conj);
    ASSERT_EQ(check_every_path([&] { return trial.check(permute_in_place); }), "");
  }
}

TEST(InPlace, AnotherItemReadsTheOldValues) {
  constexpr int64_t n = 150;
  const UseSettings use({cpu::usual_settings().kernels, &tiny_tuning()}, 2);
  Floats mirrored = counting(n * n), negated = mirrored, sums(n * n, 1), copied(n * n);
  const auto square = [](Floats& values) { return dense(values, {n, n}); };
  const std::vector srcs{square(mirrored), square(negated), square(mirrored), square(negated)};
  const std::vector dsts{square(mirrored), square(negated), square(sums), square(copied)};
  using Factors = std::vector<std::complex<double>>;
  const BoundPlan bound =
      Plan::permute(srcs, std::vector<Dims>{{1, 0}, {0, 1}, {0, 1}, {0, 1}}, dsts).bind(srcs, dsts);
  bound.run({.alpha = Factors{1, -1, 1, 1}, .beta = Factors{2, 0, 1, 0}});
  for (int64_t at = 0; at < n * n; ++at) {
    ASSERT_EQ(mirrored[at], at % n * n + at / n + 2 * at) << at;
    ASSERT_EQ(negated[at], -at) << at;
    ASSERT_EQ(sums[at], at + 1) << at;
    ASSERT_EQ(copied[at], at) << at;
  }
}

// A plan keeps its passes for the first few ways in which its tensors overlap.
TEST(InPlace, OnePlanMeetsManyOverlapsInTurn) {
  constexpr int64_t n = 70, area = n * n;
  constexpr int64_t places[] = {0, 3, 2 * area, 2 * area + 5, 4 * area};
  const auto squares = [](Floats& values, int64_t first, int64_t second) {
    return std::vector{strided(&values[first], {n, n}, {n, 1}),
                       strided(&values[second], {n, n}, {n, 1})};
  };
  const Floats before = counting(5 * area);
  Floats planned = before;
  const Plan plan = Plan::permute(squares(planned, 0, 0), {1, 0}, squares(planned, 0, 2 * area));
  for (const int threads : {1, 2, 1}) {
    const UseSettings use({cpu::usual_settings().kernels, &tiny_tuning()}, threads);
    for (const int64_t first : places) {
      for (const int64_t second : places) {
        Floats found = before, expected = before;
        for (int64_t at = 0; at < area; ++at) {
          expected[at] = before[first + at % n * n + at / n];
          expected[2 * area + at] = before[second + at % n * n + at / n];
        }
        plan.run(squares(found, first, second), squares(found, 0, 2 * area));
        ASSERT_EQ(found, expected) << first << " and " << second;
      }
    }
  }
}

TEST(InPlace, ARotationOfThreeAxesIsSavedWhole) {
  constexpr int64_t n = 30;
  const UseSettings use({cpu::usual_settings().kernels, &tiny_tuning()}, 1);
  Floats cube = counting(n * n * n);
  const Profile profile;
  permute_by_new_plan(std::vector{dense(cube, {n, n, n})}, {1, 2, 0},
                      std::vector{dense(cube, {n, n, n})}, {});
  EXPECT_EQ(profile.counts().copies, 2);
  for (int64_t at = 0; at < n * n * n; ++at) ASSERT_EQ(cube[at], at % n * n * n + at / n) << at;
}

TEST(MirroredBoxes, FitTheirBytesAndPairUp) {
  const Recipe recipe(DType::float32, DType::float32,
                      {{3, 4'000'000, 4'000'000}, {1000, 4, 4000}, {1000, 4000, 4}});
  const MirroredBoxes boxes(recipe, 64 << 10);
  int64_t bytes = 0;
  for (int64_t i = 0; i < boxes.count(); ++i) {
    EXPECT_EQ(boxes[boxes[i].image].image, i);
    EXPECT_EQ(boxes[boxes[i].image].dst_offset, boxes[i].src_offset);
    EXPECT_LE(boxes.batch_of(boxes[i].kind).src_bytes, 64 << 10);
    bytes += boxes.batch_of(boxes[i].kind).src_bytes;
  }
  EXPECT_EQ(bytes, 12'000'000);
}

}  // namespace
}  // namespace restride::testing
