// Layouts, permutations, names, and the vector that holds them.
#include "core/layout.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cstdint>

#include "core/permutation.h"
#include "restride/options.h"
#include "support/refusal.h"

namespace restride {
namespace {

constexpr Label label{"src", 3};
constexpr int64_t power(int exponent) { return int64_t{1} << exponent; }

TEST(Layouts, ContiguousStridesCountAnExtentOfZeroAsOne) {
  EXPECT_EQ(Layout::contiguous({2, 3, 4}, DType::int16).byte_strides, (Dims{24, 8, 2}));
  EXPECT_EQ(Layout::contiguous({2, 0, 4}, DType::int16).byte_strides, (Dims{8, 8, 2}));
  EXPECT_EQ(Layout::contiguous({}, DType::int16).count(), 1);
  EXPECT_EQ(Layout::strided({2, 3}, {-1, 2}, DType::float64).byte_strides, (Dims{-8, 16}));
}

TEST(Layouts, TheLargestSizeHas63Bits) {
  EXPECT_EQ(Layout::contiguous({INT64_MAX}, DType::uint8).count(), INT64_MAX);
  const char* const refusal = "value: the tensor has shape";
  EXPECT_REFUSED(Layout::contiguous({power(62)}, DType::int16), refusal);
  EXPECT_REFUSED(Layout::contiguous({power(32), power(32)}, DType::uint8), refusal);  // Wraps to 0.
  EXPECT_REFUSED(Layout::contiguous({0, power(32), power(31)}, DType::uint8), refusal);
  EXPECT_REFUSED(Layout::contiguous({2, -1}, DType::uint8),
                 "value: the tensor has shape (2, -1) with a negative extent");
}

TEST(Layouts, TheFarthestReachHas63Bits) {
  const auto refusal = [](Dims shape, Dims strides) {
    const Layout layout{DType::uint8, std::move(shape), std::move(strides)};
    return testing::refusal_of([&] { check_layout(layout, label); });
  };
  const auto overflows = ::testing::EndsWith("whose reach overflows 63 bits");
  EXPECT_EQ(refusal({2}, {INT64_MAX - 1}), "no error");
  EXPECT_EQ(refusal({1}, {INT64_MIN}), "no error");
  EXPECT_THAT(refusal({2}, {INT64_MAX}), overflows);
  EXPECT_THAT(refusal({2}, {INT64_MIN}), overflows);
  EXPECT_THAT(refusal({5}, {power(62)}), overflows);
  EXPECT_THAT(refusal({2, 2}, {power(62), -power(62)}), overflows);
  EXPECT_EQ(refusal({2, 2}, {1}), "value: src[3] has shape (2, 2) but 1 strides");
  EXPECT_REFUSED(Layout::strided({2}, {power(61)}, DType::float64), "value: the tensor");
}

TEST(Layouts, RankGoesUpTo64) {
  EXPECT_EQ(Layout::contiguous(Dims(64, 1), DType::uint8).rank(), 64U);
  EXPECT_REFUSED(Layout::contiguous(Dims(65, 1), DType::uint8),
                 "value: the tensor has rank 65; the most is 64");
}

TEST(Layouts, ElementsThatDoNotExistAreRefused) {
  Element resized = DType::float32;
  resized.size = 3;
  Element negated = DType::boolean;
  negated.negated = true;
  Element swapped = Element::opaque(4);
  swapped.swapped = true;
  for (const Element bad : {resized, negated, swapped, Element::opaque(-1), Element(DType{200})}) {
    EXPECT_REFUSED(check_element(bad, label), "type: src[3] ");
  }
}

TEST(Layouts, StridesThatAreNeverSteppedAlongDoNotCount) {
  const Layout dense = Layout::contiguous({2, 1, 3}, DType::uint8);
  const Layout odd = Layout::strided({2, 1, 3}, {3, 99, 1}, DType::uint8);
  const Layout padded = Layout::strided({2, 1, 3}, {4, 3, 1}, DType::uint8);
  const Layout empty = Layout::strided({2, 0}, {7, 7}, DType::uint8);
  EXPECT_TRUE(same_geometry(dense, odd) && is_c_contiguous(odd));
  EXPECT_FALSE(same_geometry(dense, padded) || is_c_contiguous(padded));
  EXPECT_TRUE(same_geometry(empty, Layout::contiguous({2, 0}, DType::uint8)));
  EXPECT_FALSE(same_geometry(empty, Layout::contiguous({0, 2}, DType::uint8)));
}

TEST(Permutations, OnlyTheTruePermutationsOfRankThreePass) {
  int passed = 0;
  for (int64_t code = 0; code < 512; ++code) {
    const Dims perm{code % 8 - 4, code / 8 % 8 - 4, code / 64 - 4};
    Dims wrapped = perm;
    for (int64_t& axis : wrapped) axis += axis < 0 ? 3 : 0;
    const auto check = [&] { return checked_permutation(perm, {5, 6, 7}, label); };
    if (std::ranges::min(perm) < -3 || std::ranges::max(perm) > 2) {
      EXPECT_REFUSED(check(), "axis: perm");
    } else if (!std::ranges::is_permutation(wrapped, Dims{0, 1, 2})) {
      EXPECT_REFUSED(check(), "value: perm");
    } else {
      EXPECT_EQ(check(), wrapped);
      EXPECT_EQ(permuted(permuted({5, 6, 7}, wrapped), inverse_permutation(wrapped)),
                (Dims{5, 6, 7}));
      ++passed;
    }
  }
  EXPECT_EQ(passed, 6 * 8);
}

TEST(Permutations, FollowNumPy) {
  EXPECT_EQ(permuted(Layout::contiguous({2, 3, 4}, DType::uint8), {2, 0, 1}),
            Layout::strided({4, 2, 3}, {1, 12, 4}, DType::uint8));
}

TEST(Permutations, ARepeatOfTheSixtyFourthAxisIsSeen) {
  Dims perm;
  for (int64_t axis = 0; axis < 64; ++axis) perm.push_back(axis);
  EXPECT_EQ(checked_permutation(perm, Dims(64, 1), label), perm);
  perm[31] = -1;
  EXPECT_REFUSED(checked_permutation(perm, Dims(64, 1), label), "value: perm");
}

TEST(Broadcasting, FollowsNumPysAssignment) {
  const Layout column = Layout::contiguous({1, 3, 1}, DType::int16);
  EXPECT_EQ(broadcast_to(column, {5, 2, 3, 4}, label).byte_strides, (Dims{0, 0, 2, 0}));
  EXPECT_EQ(broadcast_to(column, {3, 0}, label).byte_strides, (Dims{2, 0}));
  EXPECT_REFUSED(broadcast_to(column, {3}, label), "value: src[3] has shape (1, 3, 1), which");
  EXPECT_REFUSED(broadcast_to(column, {1, 1, 1}, label), "value: src[3]");
}

TEST(Names, GoBothWays) {
  for (uint8_t i = 1; DType{i} <= DType::complex128; ++i) {
    EXPECT_EQ(dtype_named(name_of(DType{i})), DType{i});
  }
  for (const char* name : {"cpu", "cuda:0", "hip:3", "opencl:32767", "xpu:1"}) {
    EXPECT_EQ(name_of(device_named(name)), name);
  }
  EXPECT_EQ(name_of(DType::bfloat16), "bfloat16");
  EXPECT_EQ(name_of(device_named("cuda")), "cuda:0");
  EXPECT_EQ(strategy_named("grouptile"), Strategy::grouptile);
}

TEST(Names, UnknownOnesAreRefused) {
  EXPECT_REFUSED(dtype_named("opaque"), "type: unknown dtype \"opaque\"; expected one of bool, ");
  EXPECT_REFUSED(strategy_named(""), "value: unknown strategy");
  for (const char* name : {"", "mps", "cpu:1", "cuda:", "cuda:-1", "cuda:1x", "cuda:32768"}) {
    EXPECT_REFUSED(device_named(name), "value: ") << name;
  }
}

TEST(SmallVectors, CopyAndMoveOnBothSidesOfTheInlineSize) {
  for (const size_t from : {0, 6, 7, 40}) {
    for (const size_t to : {0, 6, 7, 40}) {
      Dims values;
      for (size_t i = 0; i < from; ++i) values.push_back(static_cast<int64_t>(i));
      Dims copied(to, -1);
      Dims moved(to, -1);
      copied = values;
      moved = Dims(values);
      values.resize(50, -2);
      values[0] = -2;
      ASSERT_EQ(copied.size(), from);
      for (size_t i = 0; i < from; ++i) EXPECT_EQ(copied[i], static_cast<int64_t>(i));
      EXPECT_EQ(moved, copied);
    }
  }
}

}  // namespace
}  // namespace restride
