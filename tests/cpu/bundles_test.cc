// Streaks of small items, which move in bundles, against the reference.
#include <gtest/gtest.h>

#include "batch_of.h"
#include "cpu/choose.h"
#include "support/random_case.h"
#include "support/settings.h"
#include "support/trial.h"

namespace restride::testing {
namespace {

using namespace cpu;
using enum DType;

// Of the batch's first item.
int64_t bundle_length(const Case& batch, const Settings& settings) {
  return Choices(batch_of(batch.copies), settings, Form::plain)[0].bare.bundled;
}

void add_streak(Case& batch, const Copy& copy, int64_t count) {
  batch.copies.insert(batch.copies.end(), count, copy);
}

// Threads cut the streaks anywhere. Under the tiny tuning, large items bring in the rounds.
void expect_right(const Case& batch, uint64_t seed) {
  Tuning tuning = seed % 2 == 0 ? tiny_tuning() : huge_tuning();
  tuning.profile.thread_bytes = tuning.part_bytes = 2 << 10;
  tuning.profile.leading_bytes = seed % 4 < 2 ? 0 : 2 << 10;
  Trial trial(batch, seed);
  for (const Kernels& kernels : all_kernels()) {
    const Settings settings{&kernels, &tuning};
    const UseSettings use(settings, seed % 3 == 0 ? 3 : 1);
    ASSERT_EQ(trial.check(permute_by_new_plan), "") << to_text(settings);
  }
}

TEST(Bundles, TakeOnlySmallItemsThatFollowEachOther) {
  const Settings settings{&all_kernels().front(), &huge_tuning()};
  const auto bundled = [&](const Copy& copy, int64_t count) {
    return bundle_length({std::vector(count, copy)}, settings);
  };
  const Copy tiny = dense_copy({3, 5}, {1, 0}, float32, float32);
  EXPECT_EQ(bundled(tiny, 3), 0);
  EXPECT_EQ(bundled(tiny, 4), 32);
  EXPECT_EQ(bundled(dense_copy({20, 20}, {1, 0}, float32, float32), 100), 4);
  EXPECT_EQ(bundled(dense_copy({16}, {0}, float32, float32), 100), 32);
  EXPECT_EQ(bundled(dense_copy({3, 5}, {1, 0}, float32, float64), 100), 0);

  Case in_turn;
  for (int i = 0; i < 50; ++i) {
    in_turn.copies.insert(in_turn.copies.end(), {tiny, dense_copy({5, 3}, {1, 0}, uint8, uint8)});
  }
  EXPECT_EQ(bundle_length(in_turn, settings), 0);
}

TEST(Bundles, RandomStreaksAreRight) {
  int64_t bundled = 0;
  const uint64_t seeds = 150 * test_rounds();
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    const Choose choose = seeded(seed);
    Case batch;
    for (const Copy& copy : random_case(choose, {3, 20 + choose(200), true}).copies) {
      add_streak(batch, copy, 4 + choose(70));
    }
    if (batch.copies.empty()) continue;
    if (choose(3) == 0) add_streak(batch, dense_copy({70, 90}, {1, 0}, float32, float32), 1);
    add_streak(batch, Copy(batch.copies.front()), choose(6));
    bundled += bundle_length(batch, {&all_kernels().front(), &huge_tuning()}) != 0;
    expect_right(batch, seed);
  }
  EXPECT_GT(bundled, seeds / 3);
}

TEST(Bundles, FlatItemsOfEveryShortLengthAreRight) {
  Case batch;
  for (int64_t bytes = 1; bytes <= 400; ++bytes) {
    add_streak(batch, dense_copy({bytes}, {0}, uint8, uint8), bytes % 2 == 0 ? 5 : 1);
  }
  expect_right(batch, 1);
}

TEST(Bundles, LeaveEachItemItsOwnScalars) {
  Case batch;
  add_streak(batch, dense_copy({4, 3, 5}, {2, 0, 1}, float32, float32), 40);
  batch.copies[7].alpha = 3;
  batch.copies[20].beta = 0.5;
  expect_right(batch, 1);
}

}  // namespace
}  // namespace restride::testing
