// The choice alone: no tensor is moved here.
#include "cpu/choose.h"

#include <gmock/gmock.h>

#include <cmath>

#include "batch_of.h"
#include "cpu/methods/table.h"
#include "cpu/survey.h"
#include "support/random_case.h"
#include "support/refusal.h"
#include "support/settings.h"
#include "support/trial.h"

namespace restride::testing {
namespace {

using namespace cpu;
using ::testing::HasSubstr;
using ::testing::Not;
using enum DType;

Copy matrix(int64_t side, DType to = float32) {
  return dense_copy({side, side}, {1, 0}, float32, to);
}

class Choosing : public ::testing::Test {
 protected:
  Option option_for(const Copy& copy, Form form = Form::plain) const {
    return Choices(batch_of({copy}), settings, form)[0].option;
  }
  std::string explained(const Copy& copy) const {
    const UseSettings use(settings, 1);
    const View src(copy.src), dst(copy.dst);
    return Plan::permute({&src, 1}, copy.perm, {&dst, 1}).explain();
  }

  Tuning tuning{Machine{4096, {32 << 10, 8}, {512 << 10, 8}, 32 << 20}};
  Settings settings{&all_kernels().front(), &tuning};
};

class ChoosingStreams : public Choosing {
 protected:
  void SetUp() override {
    if (!settings.kernels->can_stream()) GTEST_SKIP() << "only the SIMD kernels stream";
  }
};

TEST_F(Choosing, TakesTheLeastPredictedTime) {
  tuning.profile.fitted_sizes = size_count;
  const Batch batch = batch_of({matrix(3000)});
  const Contender first = contenders(batch, settings, Form::plain).front();
  const Work chosen = work_of(batch, settings, Form::plain);
  EXPECT_DOUBLE_EQ(time_of(chosen, tuning.profile.costs.back()), first.nanoseconds);
}

TEST_F(ChoosingStreams, OnlyASmallRecipeFollowsAChoiceThatIsSlowForIt) {
  tuning.profile.costs.fill(
      {.buffered_lines = 2, .band_lines = 1, .relayed_lines = 10, .stacked_lines = 5});
  settings.forcing.stream = true;
  const auto after_whole_lines = [this](const Dims& shape) {
    const Choices choices(batch_of({dense_copy({64, 400}, {1, 0}, float32, float32),
                                    dense_copy(shape, {1, 0}, float32, float32)}),
                          settings, Form::plain);
    EXPECT_EQ(choices[0].option.method, &bands_method);
    return choices[1].option.method;
  };
  EXPECT_EQ(after_whole_lines({80, 400}), &bands_method);
  EXPECT_NE(after_whole_lines({67, 400}), &bands_method);
  EXPECT_EQ(after_whole_lines({67, 200}), &bands_method);
}

TEST_F(Choosing, FollowsTheCosts) {
  tuning.profile.costs.fill({.fetched_src_lines = 1});
  EXPECT_FALSE(option_for(matrix(3000)).policy.prefetch);
  tuning.profile.costs.fill({.buffered_lines = 1, .unfetched_src_runs = 1, .streamed_lines = 1});
  EXPECT_TRUE(option_for(matrix(3000)).policy.prefetch);
  EXPECT_EQ(option_for(matrix(3000)).method, &direct_method);
}

TEST_F(Choosing, TinyItemsSkipIt) {
  tuning.profile.costs.fill({.fetched_src_lines = -1});
  EXPECT_EQ(option_for(matrix(8)).method, &small_method);
  EXPECT_EQ(option_for(matrix(8)).policy, (Policy{false, false}));
}

TEST_F(Choosing, ShortRowsThatFitL1SkipItWhileTheyAreInTheCaches) {
  const Copy rows = dense_copy({24, 2, 48}, {1, 0, 2}, float32, float32);
  EXPECT_EQ(option_for(rows).method, &small_method);
  EXPECT_NE(option_for(rows, Form::scaled).method, &small_method);
  EXPECT_NE(Choices(batch_of(std::vector(2000, rows)), settings, Form::plain)[0].option.method,
            &small_method);
}

TEST_F(Choosing, TriesOnlyTheSizesThatTheCostsWereFittedWith) {
  tuning.profile.costs.fill({.tiles = 1});
  EXPECT_GT(option_for(matrix(3000)).size, 1);
  tuning.profile.fitted_sizes = 2;
  EXPECT_EQ(option_for(matrix(3000)).size, 1);
}

TEST_F(Choosing, LeavesAFewLongRunsInTheCacheToTheHardware) {
  tuning.profile.costs.fill({.unfetched_src_runs = 1});
  const auto prefetches = [this](const Dims& shape, const Dims& perm) {
    return option_for(dense_copy(shape, perm, float32, float32)).policy.prefetch;
  };
  EXPECT_FALSE(prefetches({5, 500000}, {1, 0}));
  EXPECT_FALSE(prefetches({500000, 5}, {1, 0}));
  EXPECT_TRUE(prefetches({50, 50000}, {1, 0}));
  EXPECT_TRUE(prefetches({5, 800000}, {1, 0}));  // Nearly all of the last cache.
  EXPECT_TRUE(prefetches({5, 5000000}, {1, 0}));
  const Copy run = dense_copy({1 << 26}, {0}, float32, float32);
  EXPECT_TRUE(option_for(run).policy.prefetch);
  EXPECT_FALSE(option_for(run, Form::updated).policy.prefetch);
  tuning.profile.follows_large_items = false;
  EXPECT_TRUE(prefetches({5, 500000}, {1, 0}));
}

TEST_F(Choosing, LeavesLargeItemsInTheLastCacheToTheHardwareWhereTheProfileAsks) {
  tuning.profile.costs.fill({.unfetched_src_runs = 1});
  tuning.profile.follows_large_items = false;
  const auto prefetches = [this](const Copy& copy, Form form = Form::plain) {
    return option_for(copy, form).policy.prefetch;
  };
  const auto rows = [](int64_t mebibytes) {
    return dense_copy({32, mebibytes << 4, 256}, {1, 0, 2}, float32, float32);
  };
  EXPECT_TRUE(prefetches(rows(40)));
  tuning.profile.follows_last_cache = true;
  EXPECT_FALSE(prefetches(rows(40)));
  EXPECT_TRUE(prefetches(rows(41)));
  EXPECT_TRUE(prefetches(rows(8), Form::updated));
  EXPECT_FALSE(prefetches(matrix(1000)));
  EXPECT_TRUE(prefetches(matrix(1100)));
  settings.is_shared = true;
  EXPECT_FALSE(prefetches(rows(56)));
  EXPECT_TRUE(prefetches(rows(57)));
}

TEST_F(Choosing, ACachedCopyOfLongRowsHasOneStripInATile) {
  settings.forcing = {&rows_method, 1, false, false};
  const auto strips_per_tile = [this](int64_t row, DType to) {
    const Batch batch = batch_of({dense_copy({64, 256, row}, {1, 0, 2}, float32, to)});
    const Work work = work_of(batch, settings, Form::plain);
    return work.strips / work.tiles;
  };
  EXPECT_EQ(strips_per_tile(128, float32), 1);
  EXPECT_GT(strips_per_tile(64, float32), 1);
  EXPECT_GT(strips_per_tile(128, float16), 1);
}

TEST_F(Choosing, ATransposeFetchesItsDestinationWhereTheProfileAsks) {
  const auto work = [this](const Copy& copy, size_t size, bool prefetch = false) {
    settings.forcing = {&direct_method, size, prefetch, false};
    return work_of(batch_of({copy}), settings, Form::plain);
  };
  EXPECT_EQ(work(matrix(500), 2).led_lines, 0);
  tuning.profile.leading_bytes = 6 << 10;
  EXPECT_GT(work(matrix(500), 2).led_lines, 0);
  EXPECT_EQ(work(matrix(500), 2, true).led_lines, 0);
  // L1 loses the lines of these rows, so their blocks go across, and fetch a small strip whole.
  const Copy crowded = dense_copy({500, 1024}, {1, 0}, float32, float32);
  EXPECT_GT(work(crowded, 2).led_crossed_lines, 0);
  EXPECT_EQ(work(crowded, 0).led_lines, 0);
  // Short columns go across too. Among a few strips, the next one is too often guessed wrong.
  EXPECT_GT(work(dense_copy({16, 500}, {1, 0}, float32, float32), 2).led_lines, 0);
  EXPECT_EQ(work(dense_copy({16, 144}, {1, 0}, float32, float32), 2).led_lines, 0);
  if (!settings.kernels->can_stream()) return;  // The rest takes vectors.
  EXPECT_GT(work(matrix(500), 0).led_lines, 0);
  EXPECT_EQ(work(matrix(500), 0).led_crossed_lines, 0);
  EXPECT_EQ(work(dense_copy({16, 500}, {1, 0}, float32, float32), 0).led_lines, 0);
  // Pixels lead on their way to planes, unless L1 holds them all.
  EXPECT_GT(work(dense_copy({90000, 3}, {1, 0}, float32, float32), 2).led_lines, 0);
  EXPECT_EQ(work(dense_copy({900, 3}, {1, 0}, float32, float32), 2).led_lines, 0);
}

TEST_F(Choosing, ThreadsDoNotShareOutShortRunsOfTheDestination) {
  const auto tiles_of = [this](bool is_shared) {
    settings.forcing = {&direct_method, 4, false, false};
    settings.is_shared = is_shared;
    const Batch batch = batch_of({dense_copy({900, 2000}, {1, 0}, float32, float32)});
    return Choices(batch, settings, Form::plain)[0].candidate->describe();
  };
  EXPECT_THAT(tiles_of(true), HasSubstr(", 900) and strips"));
  EXPECT_THAT(tiles_of(false), Not(HasSubstr(", 900) and strips")));
}

TEST_F(Choosing, PrefetchesShortSlabsOnceTheyCrowdTheCache) {
  const auto prefetches = [this](int64_t mebibytes, int64_t rows) {
    const Dims shape{(mebibytes << 15) / rows, rows, 4};
    return option_for(dense_copy(shape, {0, 2, 1}, float32, float32)).policy.prefetch;
  };
  EXPECT_FALSE(prefetches(16, 256));
  EXPECT_TRUE(prefetches(17, 256));
  EXPECT_FALSE(prefetches(17, 2048));
  settings.is_shared = true;
  EXPECT_FALSE(prefetches(24, 256));
  EXPECT_TRUE(prefetches(25, 256));
  for (const int64_t mebibytes : {40, 41}) {
    const Copy wide = dense_copy({mebibytes << 7, 64, 4}, {0, 2, 1}, complex128, complex128);
    EXPECT_EQ(option_for(wide).policy.prefetch, mebibytes > 40);
  }
}

TEST_F(Choosing, CopiesRowsThatCrowdTheCacheInLargeStripsAndNoRounds) {
  tuning.profile.costs.fill({.unfetched_src_runs = 1, .stored_lines = 1});
  const auto is_in_rows = [this](int64_t mebibytes, int64_t row, Form form = Form::plain) {
    const Dims shape{32, (mebibytes << 12) / row, row};
    const Option option = option_for(dense_copy(shape, {1, 0, 2}, float32, float32), form);
    return option.size == tuning.size_for_rows(4 * row) && option.policy == Policy{};
  };
  EXPECT_TRUE(is_in_rows(32, 256));
  EXPECT_FALSE(is_in_rows(32, 256, Form::scaled));
  EXPECT_FALSE(is_in_rows(33, 256));
  EXPECT_FALSE(is_in_rows(32, 64));
  settings.is_shared = true;
  EXPECT_TRUE(is_in_rows(48, 64));
  EXPECT_FALSE(is_in_rows(49, 64));
  EXPECT_FALSE(is_in_rows(48, 16));
}

TEST_F(Choosing, LeavesASparseRegularSourceToTheHardwareAtAnySize) {
  tuning.profile.costs.fill({.unfetched_src_runs = 1});
  const auto prefetches = [this](const Dims& shape, const Dims& strides) {
    const Copy copy{
        Layout::strided(shape, strides, float32), {0, 1}, Layout::contiguous(shape, float32)};
    return option_for(copy).policy.prefetch;
  };
  EXPECT_FALSE(prefetches({1000000, 32}, {128, 1}));
  EXPECT_TRUE(prefetches({1000000, 32}, {64, 1}));
  EXPECT_TRUE(prefetches({1000000, 32}, {512, 1}));
  EXPECT_FALSE(prefetches({1000000, 12}, {512, 4}));
  EXPECT_FALSE(prefetches({5000000, 5}, {2, 10000000}));
}

TEST_F(Choosing, PrefetchesTinyRowsWithAStepFromMemory) {
  tuning.profile.costs.fill({.fetched_src_lines = 1});
  const auto prefetches = [this](const Dims& shape) {
    const Copy copy{Layout::strided(shape, {4 * shape[1], 2}, float32),
                    {0, 1},
                    Layout::contiguous(shape, float32)};
    return option_for(copy).policy.prefetch;
  };
  EXPECT_TRUE(prefetches({1000000, 5}));
  EXPECT_FALSE(prefetches({10000, 5}));
  EXPECT_FALSE(prefetches({1000000, 50}));
}

TEST_F(Choosing, TakesACastOfIntegersForACopyWhereItCan) {
  const auto is_copied = [this](DType from, DType to, int64_t step, Form form = Form::plain) {
    const Copy copy{Layout::strided({9000}, {step}, from), {0}, Layout::contiguous({9000}, to)};
    const Choices choices(batch_of({copy}), settings, form);
    return choices[0].src == choices[0].dst;
  };
  EXPECT_TRUE(is_copied(int64, uint64, 1));
  EXPECT_TRUE(is_copied(int64, uint8, 2));
  EXPECT_FALSE(is_copied(int64, uint8, 1));
  EXPECT_FALSE(is_copied(int32, int64, 2));
  EXPECT_FALSE(is_copied(int8, boolean, 2));
  EXPECT_FALSE(is_copied(int64, uint8, 2, Form::scaled));
}

TEST_F(Choosing, SizesAreSharesOfTheMachine) {
  const Tuning twice(Machine{4096, {64 << 10, 8}, {1 << 20, 8}, 64 << 20});
  for (size_t i = 0; i < size_count; ++i) {
    EXPECT_EQ(twice.sizes[i].strip_bytes, 2 * tuning.sizes[i].strip_bytes);
    EXPECT_EQ(twice.sizes[i].tile_bytes, 2 * tuning.sizes[i].tile_bytes);
  }
  EXPECT_EQ(tuning.level_of(600 << 10), Level::last);
  EXPECT_EQ(twice.level_of(600 << 10), Level::l2);
}

TEST_F(Choosing, ABatchThatIsWorthSeveralThreadsHasTilesForThem) {
  tuning.profile.costs.fill({.tiles = 1});
  EXPECT_GE(Choices(batch_of({matrix(400)}), settings, Form::plain)[0].tile_count, 4);
}

TEST_F(Choosing, ASmallCastThatThreadsShareHasTilesForThem) {
  tuning.profile.costs.fill({.tiles = 1});
  const Batch batch = batch_of({dense_copy({96000}, {0}, uint8, bfloat16)});
  EXPECT_EQ(Choices(batch, settings, Form::plain)[0].tile_count, 1);
  settings.is_shared = true;
  EXPECT_GE(Choices(batch, settings, Form::plain)[0].tile_count, 4);
}

TEST_F(Choosing, AStripOfWideUnitsHasNoMoreAliasedRowsThanL1HasWays) {
  settings.forcing = {&direct_method, 0};
  const auto strips = [this](int64_t columns) {
    return explained(dense_copy({64, columns, 16}, {1, 0, 2}, float32, float32));
  };
  EXPECT_THAT(strips(64), HasSubstr("strips of (32, 8, 16)"));
  EXPECT_THAT(strips(61), HasSubstr(", 64, 16)\n"));
}

Copy into_gaps(int64_t rows, int64_t length, int64_t pitch, DType dtype) {
  const Dims shape{rows, length};
  return {Layout::contiguous(shape, dtype), {0, 1}, Layout::strided(shape, {pitch, 1}, dtype)};
}

TEST_F(Choosing, AGatherLeavesTheGapsOfADestinationAndIsPrefetchedFromMemory) {
  const Option near = option_for(into_gaps(1 << 20, 1, 3, float32));
  EXPECT_EQ(near.method, &direct_method);
  tuning.profile.costs.fill({.fetched_src_lines = 1});
  EXPECT_FALSE(option_for(into_gaps(1 << 20, 1, 3, float32)).policy.prefetch);
  EXPECT_TRUE(option_for(into_gaps(3 << 20, 1, 3, float32)).policy.prefetch);
  EXPECT_FALSE(option_for(into_gaps(3 << 19, 1, 3, float64)).policy.prefetch);
}

TEST(TouchedBytes, CountTheLinesOfADestinationWithGaps) {
  const auto touched = [](int64_t length, int64_t pitch) {
    return touched_bytes(batch_of({into_gaps(1000, length, pitch, uint8)})) / 1000 - length;
  };
  EXPECT_EQ(touched(1, 3), 3);
  EXPECT_EQ(touched(1, 1000), 64);
  EXPECT_EQ(touched(32, 40), 40);
  EXPECT_EQ(touched(128, 1000), 128 + 63);
}

TEST(TouchedBytes, CountWhatTheHardwareReadsOfALargeSourcesGaps) {
  const auto touched = [](int64_t rows, int64_t length, int64_t pitch) {
    const Dims shape{rows, length};
    return touched_bytes(batch_of({{Layout::strided(shape, {pitch, 1}, uint8),
                                    {0, 1},
                                    Layout::contiguous(shape, uint8)}})) /
           rows;
  };
  EXPECT_EQ(touched(8192, 512, 640), 640 + 512);
  EXPECT_EQ(touched(8192, 512, 4096), 2 * 512 + 512);
  EXPECT_EQ(touched(8192, 4096, 8192), 4096 + 1024 + 4096);
  EXPECT_EQ(touched(100, 512, 640), 512 + 512);
}

TEST_F(Choosing, TheGapsOfABroadcastColumnDoNotShrinkItsTiles) {
  settings.forcing = {&direct_method, 0};
  const auto tiles = [this](int64_t stride) {
    const Dims shape{8000, 300};
    const Copy copy{Layout::strided(shape, {stride, 0}, DType::uint8),
                    {0, 1},
                    Layout::contiguous(shape, DType::uint8)};
    return Choices(batch_of({copy}), settings, Form::plain)[0].tile_count;
  };
  EXPECT_EQ(tiles(143), tiles(1));
}

TEST_F(Choosing, OnlyPrefetchedItemsOfAFewPagesTakeFronts) {
  const auto turn_for = [this](const std::vector<Copy>& copies) {
    return Choices(batch_of(copies), settings, Form::plain).turn();
  };
  settings.forcing.prefetch = true;
  EXPECT_EQ(turn_for({matrix(32)}), 0);
  tuning.profile.has_fronts = true;
  tuning.profile.lead_bytes = 48 << 10;
  EXPECT_EQ(turn_for({matrix(32)}), 3);
  EXPECT_EQ(turn_for({matrix(64)}), 1);
  EXPECT_EQ(turn_for({matrix(16)}), 0);
  EXPECT_EQ(turn_for({matrix(32), matrix(256)}), 0);
  settings.forcing.prefetch = false;
  EXPECT_EQ(turn_for({matrix(32)}), 0);
}

TEST_F(Choosing, ACompactSmallSourceIsFetchedEarlyPastL2WhereTheProfileAsks) {
  const auto early_bytes = [this](const Copy& copy, size_t count) {
    const Choices choices(batch_of(std::vector(count, copy)), settings, Form::plain);
    EXPECT_EQ(choices.fetch_early(), choices[0].early_bytes != 0);
    return choices[0].early_bytes;
  };
  EXPECT_EQ(early_bytes(matrix(20), 1000), 0);
  tuning.profile.fetches_next_item = true;
  EXPECT_EQ(early_bytes(matrix(20), 1000), 1600);
  EXPECT_EQ(early_bytes(dense_copy({5000}, {0}, float32, float32), 100), tuning.small_bytes);
  EXPECT_EQ(early_bytes(matrix(20), 100), 0);
  EXPECT_EQ(early_bytes(matrix(8), 10000), 0);
  EXPECT_EQ(early_bytes(matrix(200), 10), 0);
  Copy cropped = matrix(20);
  cropped.src.byte_strides[0] *= 3;
  EXPECT_EQ(early_bytes(cropped, 1000), 0);
}

TEST_F(Choosing, ShortRowsAreWovenWhereTheProfileAsks) {
  const auto is_woven = [this](const Dims& shape) {
    const Choices choices(batch_of({dense_copy(shape, {1, 0, 2}, float32, float32)}), settings,
                          Form::plain);
    return choices[0].bare.shape->may_weave;
  };
  EXPECT_FALSE(is_woven({6, 20, 5}));
  tuning.profile.weaves_rows = true;
  EXPECT_TRUE(is_woven({6, 20, 5}));
  EXPECT_FALSE(is_woven({6, 20, 4}));
  EXPECT_FALSE(is_woven({4, 20, 5}));
  EXPECT_FALSE(is_woven({6, 3, 5}));
}

TEST_F(Choosing, AMachineTakesItsMakersProfileWithTheNearestCaches) {
  const auto name_for = [](int64_t l2, int64_t l1, bool is_intel = false) {
    return Tuning(Machine{4096, {l1, 8}, {l2, 8}, 32 << 20, is_intel}).profile.name;
  };
  EXPECT_STREQ(name_for(256 << 10, 32 << 10), "zen3");
  EXPECT_STREQ(name_for(512 << 10, 48 << 10), "zen3");
  EXPECT_STREQ(name_for(1 << 20, 32 << 10), "zen4");
  EXPECT_STREQ(name_for(1 << 20, 48 << 10), "zen5");
  EXPECT_STREQ(name_for(2 << 20, 64 << 10), "zen5");
  EXPECT_STREQ(name_for(256 << 10, 32 << 10, true), "skylake");
  EXPECT_STREQ(name_for(1 << 20, 32 << 10, true), "skylake");
  EXPECT_STREQ(name_for(2 << 20, 48 << 10, true), "icelake");
}

TEST_F(Choosing, EveryRecipeHasAnOptionWithFiniteCountsWhateverIsForced) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    const Batch batch =
        batch_of(random_case(seeded(seed), {4, int64_t{1} << (8 + seed % 20), false}).copies);
    const Method* const method = methods()[seed % methods().size()];
    const Settings forced{settings.kernels,
                          seed % 5 == 0 ? &huge_tuning() : &tuning,
                          {method, seed % size_count, {}, seed % 7 < 4}};
    const double time = time_of(work_of(batch, forced, static_cast<Form>(seed % form_count)),
                                tuning.profile.costs.back());
    EXPECT_TRUE(std::isfinite(time) && (time > 0) == (batch.dst_bytes > 0)) << "seed " << seed;
  }
}

TEST_F(Choosing, EveryRecipeHasAnOptionWhenItCanAffordOneSize) {
  for (const int64_t l1 : {16 << 10, 32 << 10, 48 << 10, 64 << 10, 128 << 10}) {
    tuning = Tuning(Machine{4096, {l1, 8}, {1 << 20, 8}, 32 << 20});
    tuning.choice_bytes = int64_t{1} << 40;
    settings.forcing.prefetch = true;  // Or it would not search at all.
    for (int64_t length = 1000; length < 70000; length += length / 23) {
      const Layout cropped = Layout::strided({9, length / 8}, {length / 8 + 1, 1}, float32);
      for (const Copy& copy : {dense_copy({length}, {0}, float32, float16),
                               dense_copy({length / 50, 50}, {1, 0}, float32, float16),
                               Copy{cropped, {0, 1}, Layout::contiguous(cropped.shape, float16)}}) {
        ASSERT_NE(option_for(copy).method, nullptr) << l1 << describe({{copy}});
      }
    }
  }
}

TEST_F(ChoosingStreams, OnlyAboveTheCacheUnlessForcedAndNeverWithBeta) {
  tuning.profile.costs.fill({.stored_lines = 1});
  EXPECT_TRUE(option_for(matrix(3000)).policy.stream);
  EXPECT_FALSE(option_for(matrix(300)).policy.stream);
  settings.forcing.stream = true;
  EXPECT_TRUE(option_for(matrix(300)).policy.stream);
  EXPECT_FALSE(option_for(matrix(3000), Form::updated).policy.stream);
}

TEST_F(ChoosingStreams, OnlyShufflesDoBeforeTheCacheIsFull) {
  tuning.profile.costs.fill({.stored_lines = 1});
  EXPECT_TRUE(option_for(matrix(2001)).policy.stream);
  EXPECT_FALSE(option_for(dense_copy({3200, 31, 31}, {0, 2, 1}, float32, float32)).policy.stream);
  EXPECT_TRUE(option_for(dense_copy({3400, 31, 31}, {0, 2, 1}, float32, float32)).policy.stream);
  const auto streams = [this](int64_t mebibytes, DType to) {
    const int64_t count = (mebibytes << 20) / (size_of(float32) + size_of(to));
    return option_for(dense_copy({count}, {0}, float32, to)).policy.stream;
  };
  EXPECT_FALSE(streams(32, float16));
  EXPECT_TRUE(streams(33, float16));
  EXPECT_FALSE(streams(40, float32));
  EXPECT_TRUE(streams(41, float32));
  tuning.profile.kept_share = 0.5;
  EXPECT_FALSE(streams(20, float32));
  EXPECT_TRUE(streams(21, float32));
}

TEST_F(ChoosingStreams, SeveralThreadsKeepShufflesForLonger) {
  tuning.profile.costs.fill({.stored_lines = 1, .stored_band_lines = 1});
  const auto streams = [this](int64_t mebibytes) {
    const Dims shape{mebibytes << 16, 2};
    return option_for(dense_copy(shape, {1, 0}, float32, float32)).policy.stream;
  };
  EXPECT_TRUE(streams(25));
  EXPECT_TRUE(option_for(matrix(1700)).policy.stream);
  settings.is_shared = true;
  EXPECT_FALSE(option_for(matrix(1700)).policy.stream);
  EXPECT_TRUE(option_for(matrix(1800)).policy.stream);
  for (const int64_t side : {1100, 1200}) {
    const Copy wide = dense_copy({side, side}, {1, 0}, complex128, complex128);
    EXPECT_EQ(option_for(wide).policy.stream, side > 1100);
  }
  EXPECT_FALSE(option_for(dense_copy({11 << 20}, {0}, uint8, float32)).policy.stream);
  EXPECT_TRUE(option_for(dense_copy({12 << 20}, {0}, uint8, float32)).policy.stream);
  EXPECT_FALSE(streams(56));
  EXPECT_TRUE(streams(57));
  EXPECT_FALSE(option_for(dense_copy({2, 2 << 20}, {1, 0}, float32, float64)).policy.stream);
  EXPECT_TRUE(option_for(dense_copy({2, 3 << 20}, {1, 0}, float32, float64)).policy.stream);
  EXPECT_FALSE(option_for(dense_copy({6 << 20}, {0}, float32, float32)).policy.stream);
  EXPECT_TRUE(option_for(dense_copy({7 << 20}, {0}, float32, float32)).policy.stream);
  EXPECT_FALSE(option_for(dense_copy({7000, 31, 31}, {0, 2, 1}, float32, float32)).policy.stream);
  EXPECT_TRUE(option_for(dense_copy({3400, 33, 33}, {0, 2, 1}, float32, float32)).policy.stream);
}

TEST_F(ChoosingStreams, ThreadsThatShareNoBandwidthStreamWhereOneDoes) {
  tuning.profile.costs.fill({.stored_lines = 1});
  const Copy widened = dense_copy({11 << 20}, {0}, uint8, float32);
  settings.is_shared = true;
  EXPECT_FALSE(option_for(widened).policy.stream);
  tuning.profile.shares_bandwidth = false;
  EXPECT_TRUE(option_for(widened).policy.stream);
}

TEST_F(ChoosingStreams, MergedPlanesStayCachedLongest) {
  tuning.profile.costs.fill({.stored_lines = 1});
  const auto streams = [this](int64_t mebibytes) {
    return option_for(dense_copy({2, mebibytes << 16}, {1, 0}, float32, float32)).policy.stream;
  };
  EXPECT_FALSE(streams(32));
  EXPECT_TRUE(streams(33));
  settings.is_shared = true;
  EXPECT_FALSE(streams(80));
  EXPECT_TRUE(streams(81));
}

TEST_F(ChoosingStreams, APlanFollowsTheThreadsOfEachRun) {
  tuning.profile.costs.fill({.stored_lines = 1});
  const Copy planes = dense_copy({2, 3 << 20}, {1, 0}, float32, float32);
  const View src(planes.src), dst(planes.dst);
  const UseSettings use(settings, 1);
  const Plan plan = Plan::permute({&src, 1}, planes.perm, {&dst, 1});
  EXPECT_THAT(plan.explain(), HasSubstr("streaming stores"));
  set_num_threads(2);
  EXPECT_THAT(plan.explain(), Not(HasSubstr("streaming stores")));
}

TEST_F(ChoosingStreams, NeitherABroadcastNorALikenessMakesATranspose) {
  tuning.profile.costs.fill({.stored_lines = 1});
  const Dims shape{4000, 1001};
  const Layout column = Layout::strided(shape, {1, 0}, float32);
  EXPECT_FALSE(option_for({column, {0, 1}, Layout::contiguous(shape, float32)}).policy.stream);

  const Choices choices(
      batch_of({dense_copy({150, 33, 33}, {0, 2, 1}, float32, float32),
                dense_copy({150, 31, 31}, {0, 2, 1}, float32, float32), matrix(1500)}),
      settings, Form::plain);
  EXPECT_TRUE(choices[0].option.policy.stream);
  EXPECT_FALSE(choices[1].option.policy.stream);
}

TEST_F(ChoosingStreams, BandsDescendAliasedColumnsWhereTheProfileAsks) {
  settings.forcing = {.method = &bands_method, .size = 0, .stream = false};
  const auto descends = [this](int64_t side) {
    return work_of(batch_of({matrix(side)}), settings, Form::plain).descending_lines > 0;
  };
  EXPECT_FALSE(descends(512));
  tuning.profile.descends_aliased_columns = true;
  for (size_t size = 0; size < size_count; ++size) {
    settings.forcing.size = size;
    EXPECT_TRUE(descends(256)) << size;
    EXPECT_TRUE(descends(512)) << size;
  }
  settings.forcing.size = 0;
  EXPECT_FALSE(descends(528));
}

TEST_F(ChoosingStreams, BlocksDescendColumnsThatCrowdL1WhereTheProfileAsks) {
  settings.forcing = {&direct_method, 0, false, false};
  const auto crosses = [this](int64_t rows, int64_t columns, DType dtype) {
    const Batch batch = batch_of({dense_copy({rows, columns}, {1, 0}, dtype, dtype)});
    return work_of(batch, settings, Form::plain).crossed_lines > 0;
  };
  EXPECT_TRUE(crosses(4096, 16, float32));
  EXPECT_TRUE(crosses(200, 64, uint8));
  tuning.profile.descends_aliased_columns = true;
  EXPECT_FALSE(crosses(4096, 16, float32));
  EXPECT_FALSE(crosses(4096, 16, uint8));
  EXPECT_FALSE(crosses(200, 64, uint8));
  EXPECT_TRUE(crosses(4096, 8, float32));
  EXPECT_TRUE(crosses(4000, 16, float32));
}

TEST_F(ChoosingStreams, StoredBandsCountTheColumnsThatL1HasNoRoomFor) {
  settings.forcing = {&bands_method, 0, false, false};
  const auto lines = [this](int64_t rows, int64_t columns) {
    const Batch batch = batch_of({dense_copy({rows, columns}, {1, 0}, float32, float32)});
    return work_of(batch, settings, Form::plain).overflowing_band_lines;
  };
  EXPECT_EQ(lines(4096, 16), 4096);
  EXPECT_EQ(lines(4096, 8), 0);
  EXPECT_EQ(lines(4112, 16), 0);
}

TEST_F(Choosing, ASmallItemBesideTheLargestIsPrefetched) {
  const Dims shape{int64_t{1} << 56};
  const Copy vast{Layout::strided(shape, {64}, uint8), {0}, Layout::contiguous(shape, uint8)};
  EXPECT_TRUE(
      Choices(batch_of({matrix(8), vast}), settings, Form::plain)[0].option.policy.prefetch);
}

TEST_F(ChoosingStreams, AForcedMethodServesTheRecipesThatItCan) {
  settings.forcing = {.method = &bands_method, .prefetch = false};
  const Choices choices(
      batch_of({matrix(3000), matrix(3000, int8), dense_copy({90000}, {0}, int8, int8)}), settings,
      Form::plain);
  EXPECT_EQ(choices[0].option.method, &bands_method);
  EXPECT_NE(choices[1].option.method, &bands_method);
  EXPECT_EQ(choices[2].option.method, &rows_method);
  for (const uint32_t i : {0, 1, 2}) EXPECT_FALSE(choices[i].option.policy.prefetch);
}

TEST_F(ChoosingStreams, ExplainSaysWhatRunsAndWhy) {
  settings.forcing = {.method = &bands_method, .prefetch = true};
  const std::string text = explained(matrix(3000));
  EXPECT_THAT(
      text, HasSubstr("the batch exceeds the caches\n1 item: bands, prefetched, streaming stores\n"
                      "    (3000, 3000) of float32, as 3000 rows by 3000 columns, in tiles of "));
  EXPECT_THAT(text, HasSubstr("not rows: no row of a cache line stays as it is\n"));
  EXPECT_THAT(text, HasSubstr("not tiles: predicted to take "));
  EXPECT_THAT(text.substr(text.find("with beta: ")), HasSubstr("cached stores"));

  EXPECT_THAT(explained(dense_copy({1 << 24}, {0}, float32, float32)),
              HasSubstr("not bands: they are not transposed\n"));

  const Layout gaps = Layout::strided({3000, 3000}, {6000, 2}, float32);
  EXPECT_THAT(explained({matrix(3000).src, {1, 0}, gaps}), Not(HasSubstr(", streaming stores")));
}

TEST(Settings, AreReadFromTextAndWrittenAsIt) {
  const std::string text = "simd=none,method=tiles,size=3,prefetch=off,stores=streaming";
  EXPECT_EQ(to_text(parse_settings(text)), text);
  EXPECT_EQ(to_text(parse_settings(" Method = TILES, simd=None ,\r\n")), "simd=none,method=tiles");
  EXPECT_EQ(parse_settings("").kernels, usual_settings().kernels);
  EXPECT_REFUSED(parse_settings("speed=high"), "value: a key is 'speed'; expected one of simd, ");
  EXPECT_REFUSED(parse_settings("prefetch"), "value: prefetch is ''; expected one of off, on");
  EXPECT_REFUSED(parse_settings("size=99"), "value: size is '99'");
}

}  // namespace
}  // namespace restride::testing
