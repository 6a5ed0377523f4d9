// Scales and shifts in calls and plans: what is kept, what is read at each run, and what is
// refused.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "engine/arrays.h"
#include "support/refusal.h"

namespace restride::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

struct Operands : ::testing::Test {
  void permute(const ValueOptions& values) const {
    batched_permute(srcs, {1, 0}, dsts, {.values = &values});
  }

  Floats x = counting(6), y = Floats(6, -1), z = Floats(6, -1), factors = {1, 10};
  const View srcs[2] = {dense(x, {2, 3}), dense(x, {3, 2})};
  const View dsts[2] = {dense(y, {3, 2}), dense(z, {2, 3})};
  const View scale = dense(factors, {2});
};

TEST_F(Operands, APlanReadsTheirPresentValues) {
  const Plan plan = Plan::permute({srcs, 1}, {1, 0}).with_values({.scale = scale, .shift = 0.5});
  const BoundPlan bound =
      plan.tuned({srcs, 1}, {dsts, 1}, {.seconds = 1e-3}).bind({srcs, 1}, {dsts, 1});
  plan.run(srcs[0], dsts[0]);
  EXPECT_THAT(y, ElementsAre(0.5, 30.5, 1.5, 40.5, 2.5, 50.5));
  factors[1] = -1;
  bound.run({.alpha = 2.0});
  EXPECT_THAT(y, ElementsAre(1, -5, 3, -7, 5, -9));
  plan.with_values({}).run(srcs[0], dsts[0]);
  EXPECT_THAT(y, ElementsAre(0, 3, 1, 4, 2, 5));
  const ValueOptions others{.shift = 1.0};
  plan.run(srcs[0], dsts[0], {.values = &others});
  EXPECT_THAT(y, ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_REFUSED(bound.run({.values = &others}), "value: a bound plan keeps");
}

// More kinds of values than a plan keeps, each with new numbers and addresses.
TEST_F(Operands, NoCallSeesThoseOfAnother) {
  for (int round = 0; round < 40; ++round) {
    Floats own(1 + round % 20, static_cast<float>(round));
    const ValueOptions values{.scale = strided(own.data(), {1}, {round % 20}),
                              .shift = round + 0.5};
    permute(values);
    EXPECT_EQ(y[1], 4 * round + 0.5);
    batched_permute(srcs, {1, 0}, dsts);
    EXPECT_EQ(y[1], 3);
  }
}

TEST_F(Operands, ServeACopyInPlace) {
  Floats square = counting(size_t{700} * 700), each = counting(700);
  const ValueOptions values{.shift = dense(each, {700})};
  permute_copy(dense(square, {700, 700}), {1, 0}, dense(square, {700, 700}), {.values = &values});
  permute_copy(dense(square, {700, 700}), {0, 1}, dense(square, {700, 700}), {.values = &values});
  for (size_t i = 0; i < square.size(); ++i) ASSERT_EQ(square[i], i % 700 * 702 + i / 700) << i;
}

TEST_F(Operands, TheSameCopyTwiceNeedsTheSameOnes) {
  const View twice[] = {srcs[0], srcs[0]}, into[] = {dsts[0], dsts[0]};
  ValueOptions values{.scale = std::vector<NumberOrView>{2.0, 3.0}};
  EXPECT_REFUSED(batched_permute(twice, {1, 0}, into, {.values = &values}),
                 "value: dst[1] overlaps dst[0]");
  values.scale = scale;
  batched_permute(twice, {1, 0}, into, {.values = &values});
  EXPECT_EQ(y[1], 30);
}

TEST_F(Operands, BadOnesAreRefusedBeforeAnyWrite) {
  const auto second = [](const View& view) { return std::vector<NumberOrView>{1.0, view}; };
  EXPECT_REFUSED(permute({.scale = scale}),
                 "value: the scale for src[1] has shape (2,), which does not broadcast to the "
                 "result's shape (2, 3)");
  EXPECT_REFUSED(permute({.shift = second(dense(x, {2, 3})), .scale_block = {1, 2}}),
                 "value: the shift for src[1] has shape (2, 3), which does not broadcast to (2, "
                 "2), the blocks of (1, 2) in the result's shape (2, 3)");
  EXPECT_REFUSED(permute({.scale = second(dense(x, {3}, DType::complex64))}),
                 "type: the scale for src[1] has shape (3,) and holds complex64, but the result of "
                 "shape (2, 3)");
  const Layout three = Layout::contiguous({3}, DType::float32);
  EXPECT_REFUSED(permute({.scale = second({x.data(), three, {DeviceKind::cuda, 0}})}),
                 "value: the scale for src[1] has shape (3,) and is on cuda:0, but the result of "
                 "shape (2, 3) is on cpu");
  EXPECT_REFUSED(permute({.scale = second(three)}),
                 "value: the scale for src[1] has shape (3,), but has a null");
  EXPECT_REFUSED(permute({.scale = second(dense(y, {3}))}),
                 "value: the scale for src[1] overlaps a destination");
  EXPECT_REFUSED(permute({.scale = std::vector<NumberOrView>{1.0}}),
                 "value: scale has 1 values for 2 items");
  EXPECT_REFUSED(permute({.scale_block = {2}}),
                 "value: scale_block is (2,), but the result of src[0]");
  EXPECT_REFUSED(permute({.scale_block = {2, 0}}), "value: scale_block is (2, 0)");
  EXPECT_REFUSED(permute({.rounding = Rounding::up}), "type: dst[0] has dtype float32, but only");
  EXPECT_REFUSED(permute({.rounding = Rounding{7}}), "value: unknown rounding 7");
  EXPECT_THAT(y, Each(-1));
  EXPECT_THAT(z, Each(-1));

  Floats wide(8);
  const ValueOptions values{.scale = scale};
  EXPECT_REFUSED(
      permute_copy(srcs[0], {1, 0}, strided(wide.data(), {3, 2}, {2, 3}), {.values = &values}),
      "value: dst[0] has shape (3, 2) and byte strides (8, 12), whose axes interleave");
  const Block block{{2}};
  EXPECT_REFUSED(Plan::from_blocks({&block, 1}, {0}, DType::float32).with_values(values),
                 "value: a plan over blocks");
}

TEST_F(Operands, MayLieBetweenTheElementsOfADestination) {
  Floats both = {0, 2, 0, 3};
  const ValueOptions values{.scale = strided(&both[1], {2}, {2})};
  permute_copy(scale, {0}, strided(both.data(), {2}, {2}), {.values = &values});
  EXPECT_THAT(both, ElementsAre(2, 2, 30, 3));
}

}  // namespace
}  // namespace restride::testing
