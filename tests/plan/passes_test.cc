// Each pass of the planner alone. No memory is touched here.
#include <gmock/gmock.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "core/permutation.h"
#include "plan/describe.h"
#include "plan/hazards.h"
#include "plan/staging.h"
#include "support/random_case.h"
#include "support/reference.h"
#include "support/refusal.h"

namespace restride::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

// The offset in the destination and in the source of each element that is copied.
using Moves = std::vector<std::pair<int64_t, int64_t>>;

Moves moves_of(const NormalisedCopy& copy) {
  Moves moves{{copy.dst_offset, copy.src_offset}};
  for (const Loop& loop : copy.loops) {
    for (const auto& [to, from] : std::exchange(moves, {})) {
      for (int64_t i = 0; i < loop.extent; ++i) {
        moves.emplace_back(to + i * loop.dst_stride, from + i * loop.src_stride);
      }
    }
  }
  return moves;
}

Layout dense(Dims shape) { return Layout::contiguous(std::move(shape), DType::uint8); }
Layout strided(Dims shape, const Dims& strides) {
  return Layout::strided(std::move(shape), strides, DType::uint8);
}

// For copies of one layout, between these offsets of one buffer.
std::vector<size_t> hazards_of(const Layout& layout, const Dims& from, const Dims& to) {
  static std::byte buffer[100];
  BatchBuilder builder(from.size());
  std::vector<const void*> srcs(from.size());
  std::vector<void*> dsts(from.size());
  for (size_t i = 0; i < from.size(); ++i) {
    builder.add(layout, layout);
    srcs[i] = buffer + from[i];
    dsts[i] = buffer + to[i];
  }
  return find_hazards(std::move(builder).finish(), {srcs, dsts}).overwritten;
}

TEST(FuseLoops, JoinsHeightAndWidthWhenMovingChannelsLast) {
  // Bytes of shape (2, 3, 4, 5), NCHW to NHWC. Each loop is {extent, src, dst}.
  const Loop n{2, 60, 60}, h{4, 5, 15}, w{5, 1, 3}, c{3, 20, 1};
  EXPECT_EQ(fuse_loops({n, h, w, c}), (LoopNest{n, {20, 1, 3}, c}));
}

TEST(FuseLoops, KeepsPaddedRowsApart) {
  for (const LoopNest& padded : {LoopNest{{4, 8, 5}, {5, 1, 1}}, LoopNest{{4, 5, 8}, {5, 1, 1}}}) {
    EXPECT_EQ(fuse_loops(padded), padded);
  }
}

TEST(FuseLoops, IsNotFooledByAProductThatWraps) {
  const LoopNest nest{{2, INT64_MIN, 2}, {2, int64_t{1} << 62, 1}};
  EXPECT_EQ(fuse_loops(nest), nest);
}

TEST(Normalise, GivesOneLoopForAnyCopyBetweenEqualDenseLayouts) {
  const Layout scrambled = strided({2, 1, 3, 4}, {1, 77, -8, 2});
  const NormalisedCopy copy = normalise(scrambled, scrambled);
  EXPECT_EQ(copy.loops, (LoopNest{{24, 1, 1}}));
  EXPECT_EQ(copy.src_offset, -16);
  EXPECT_EQ(copy.dst_offset, -16);
}

TEST(Normalise, GivesNoLoopForOneElementAndAnEmptyLoopForNone) {
  EXPECT_EQ(normalise(dense({1, 1}), dense({1, 1})).loops, LoopNest{});
  EXPECT_EQ(normalise(dense({3, 0}), dense({3, 0})).loops, (LoopNest{{0, 0, 0}}));
}

TEST(Normalise, KeepsEveryMoveAndPutsThemInTheDestinationsOrder) {
  for (uint64_t seed = 0; seed < 500; ++seed) {
    const Case batch = random_case(seeded(seed), {1, 300, true});
    const Copy& copy = batch.copies[0];
    Moves expected;
    for_each_element(copy.src, copy.perm, copy.dst,
                     [&](int64_t from, int64_t to) { expected.emplace_back(to, from); });
    std::ranges::sort(expected);
    const NormalisedCopy normal = normalise(permuted(copy.src, copy.perm), copy.dst);
    ASSERT_EQ(moves_of(normal), expected) << describe(batch);
    EXPECT_EQ(fuse_loops(normal.loops), normal.loops) << describe(batch);
  }
}

TEST(Recipes, KnowTheirReach) {
  const Recipe recipe(DType::int16, DType::float32, {{3, -20, 40}, {5, 2, 4}});
  EXPECT_EQ(recipe.count, 15);
  EXPECT_EQ(recipe.src_reach, (Reach{-40, 10}));
  EXPECT_EQ(recipe.dst_reach, (Reach{0, 100}));
}

TEST(Recipes, DropFlagsThatChangeNothing) {
  Element byte = DType::uint8;
  byte.swapped = byte.conjugated = true;
  EXPECT_EQ(Recipe(byte, DType::uint8, {}).src, Element(DType::uint8));
}

TEST(BatchBuilder, SharesTheRecipesOfEqualCopies) {
  BatchBuilder builder(600);
  for (int64_t n = 1; n <= 300; ++n) builder.add(dense({2 * n}), dense({2 * n}));
  for (int64_t n = 1; n <= 300; ++n) builder.add(dense({2, n}), dense({2, n}));
  const Batch batch = std::move(builder).finish();
  EXPECT_EQ(batch.recipes.size(), 300U);
  for (size_t i = 0; i < 600; ++i) ASSERT_EQ(batch.items[i].recipe, i % 300);
  EXPECT_EQ(batch.src_bytes, 2 * 300 * 301);
}

TEST(BatchBuilder, RefusesWhatItCannotCount) {
  EXPECT_REFUSED(BatchBuilder{size_t{1} << 31}, "value: the batch has 2147483648 items");
  BatchBuilder builder(2);
  builder.add(dense({int64_t{1} << 60}), dense({int64_t{1} << 60}));
  EXPECT_REFUSED(builder.repeat(),
                 "value: with item 1, the call reads or writes more than 2^61 - 1");
}

TEST(Describe, KeepsEachTensorsOwnSignatureAndPermutation) {
  const View srcs[] = {dense({2, 3}), dense({2, 3}), dense({2, 3}), dense({0})};
  const std::vector<Dims> perms{{1, 0}, {1, 0}, {0, 1}, {0}};
  const Description description = describe_permute(srcs, perms, DType::int16);
  EXPECT_THAT(description.signature_index, ElementsAre(0, 0, 1, 2));
  EXPECT_EQ(description.signature_of(1).dst, Layout::contiguous({3, 2}, DType::int16));
  EXPECT_EQ(description.signature_of(2).dst, Layout::contiguous({2, 3}, DType::int16));
  EXPECT_EQ(description.batch.items.size(), 4U);
  EXPECT_EQ(description.batch.dst_bytes, 36);
}

TEST(FindHazards, NamesJustTheSourcesThatAreOverwritten) {
  EXPECT_THAT(hazards_of(dense({10}), {0, 20}, {10, 30}), IsEmpty());
  EXPECT_THAT(hazards_of(dense({10}), {0, 20, 50}, {60, 9, 29}), ElementsAre(0, 1));
  EXPECT_THAT(hazards_of(strided({10}, {-1}), {9, 50}, {40, 18}), ElementsAre(0));
  EXPECT_THAT(hazards_of(strided({10}, {4}), {0, 1}, {2, 3}), IsEmpty());
  EXPECT_THAT(hazards_of(strided({10}, {4}), {0, 1}, {37, 3}), ElementsAre(1));
  EXPECT_THAT(hazards_of(dense({0}), {0, 0}, {0, 0}), IsEmpty());
  EXPECT_REFUSED(hazards_of(dense({10}), {0, 0, 0}, {29, 50, 20}), "value: dst[2] overlaps dst[0]");
}

TEST(StageSources, SavesOnlyTheHazardsWithNoGapsRepeatsOrTransposes) {
  BatchBuilder builder(3);
  builder.add(strided({4, 5}, {1, 100}), dense({4, 5}));
  builder.add(dense({1000}), dense({1000}));
  builder.add(strided({1000, 3}, {0, 1}), dense({1000, 3}));
  const size_t hazards[] = {0, 2};
  const Staging staging = stage_sources(std::move(builder).finish(), hazards);
  EXPECT_EQ(staging.temporary_bytes, 128);
  EXPECT_EQ(staging.save.dst_bytes, 20 + 3);
  EXPECT_EQ(staging.save.recipe_of(0).loops, (LoopNest{{5, 100, 4}, {4, 1, 1}}));
  EXPECT_EQ(staging.finish.recipe_of(0).loops, (LoopNest{{4, 1, 5}, {5, 4, 1}}));
  EXPECT_EQ(staging.finish.recipe_of(2).loops, (LoopNest{{1000, 0, 3}, {3, 1, 1}}));
  EXPECT_EQ(staging.finish.items[2].src_offset, 64);
}

}  // namespace
}  // namespace restride::testing
