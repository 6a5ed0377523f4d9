// Plans, bound plans, block plans, the cache of plans, overlapping sources and the profile.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <optional>
#include <random>
#include <thread>

#include "engine/arrays.h"
#include "restride/detail/small.h"
#include "support/crowded_trial.h"
#include "support/random_case.h"
#include "support/refusal.h"
#include "support/settings.h"

namespace restride::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;

TEST(Plans, AreBuiltWithNoDataAndRunOnAny) {
  const View shape_only(Layout::contiguous({2, 3}, DType::float32));
  const Plan plan = Plan::permute({&shape_only, 1}, {-1, 0}, {.dtype = DType::int16});
  EXPECT_EQ(plan.dst_layout(0), Layout::contiguous({3, 2}, DType::int16));

  Floats first = counting(6), second{9, 8, 7, 6, 5, 4};
  std::vector<int16_t> out(6);
  plan.run(dense(first, {2, 3}), {out.data(), plan.dst_layout(0)});
  EXPECT_THAT(out, ElementsAre(0, 3, 1, 4, 2, 5));
  plan.run_fresh(std::vector{dense(second, {2, 3})}, std::vector<void*>{out.data()});
  EXPECT_THAT(out, ElementsAre(9, 6, 8, 5, 7, 4));
}

TEST(Plans, FollowHowEachTensorIsStored) {
  Floats in{1, 2}, out(2);
  View src = dense(in, {1}, DType::complex64);
  View dst = dense(out, {1}, DType::complex64);
  const Plan plan = Plan::permute({&src, 1}, {0});
  src.layout.element.conjugated = true;
  plan.run(src, dst);
  EXPECT_THAT(out, ElementsAre(1, -2));
  dst.layout.element.negated = true;
  plan.bind({&src, 1}, {&dst, 1}).run();
  EXPECT_THAT(out, ElementsAre(-1, 2));
  plan.run_fresh({&src, 1}, {&dst.data, 1});
  EXPECT_THAT(out, ElementsAre(1, -2));
}

TEST(Plans, ExplainThemselves) {
  const std::vector<View> srcs(3, Layout::contiguous({64, 64}, DType::float32));
  const std::string text = Plan::permute(srcs, std::vector<Dims>{{1, 0}, {0, 1}, {1, 0}}).explain();
  EXPECT_THAT(text, HasSubstr("items: 3, of 2 shapes\n"
                              "bytes: 49152 read, 49152 written\ndevice: cpu\n"));
}

TEST(TunedPlans, RunLikeTheirPlanAndListWhatWasTried) {
  Floats in = counting(300 * 200), expected(in.size()), out(in.size());
  const std::vector srcs{dense(in, {300, 200})}, dsts{dense(out, {200, 300})};
  const Plan plan = Plan::permute(srcs, {1, 0});
  plan.run(srcs[0], dense(expected, {200, 300}));
  const Plan tuned = plan.tuned(srcs, dsts, {.seconds = 0.01});
  EXPECT_EQ(out, expected);
  tuned.run(srcs, dsts, {.alpha = 3, .beta = -2});
  EXPECT_EQ(out, expected);
  EXPECT_THAT(tuned.explain(), ::testing::AllOf(HasSubstr("tuned: timed "), HasSubstr("  kept ")));
  EXPECT_THAT(plan.explain(), ::testing::Not(HasSubstr("tuned")));
  EXPECT_THAT(Plan::permute({}, {1, 0}).tuned({}, {}).explain(), HasSubstr("timed 1 of 1 "));
}

TEST(TunedPlans, RefuseBeforeTheyWrite) {
  Floats in = counting(4), out(4, -1);
  const std::vector srcs{dense(in, {2, 2})}, dsts{dense(out, {2, 2})}, flat{dense(out, {4})};
  const Plan plan = Plan::permute(srcs, {1, 0});
  for (const double seconds : {0.0, -1.0, double{NAN}, double{INFINITY}}) {
    EXPECT_REFUSED(plan.tuned(srcs, dsts, {.seconds = seconds}), "value: seconds is ");
  }
  EXPECT_REFUSED(plan.tuned(srcs, flat), "value: dst[0]");
  EXPECT_REFUSED(plan.tuned(srcs, srcs), "value: src[0] overlaps a destination");
  EXPECT_EQ(in, counting(4));
  EXPECT_EQ(out, Floats(4, -1));
}

TEST(BoundPlans, OutliveTheirPlanAndViewsAndReadTheCurrentValues) {
  Floats in = counting(4), out(4);
  const BoundPlan bound = [&] {
    const std::vector srcs{dense(in, {2, 2})}, dsts{dense(out, {2, 2})};
    return Plan::permute(srcs, {1, 0}).bind(srcs, dsts);
  }();
  bound.run();
  in[1] = 100;
  bound.run({.alpha = 2.0, .beta = -1.0});
  EXPECT_THAT(out, ElementsAre(0, 2, 199, 3));
}

TEST(BoundPlans, SaveOverlappedSourcesAtEveryRun) {
  Floats a{1}, b{2};
  const std::vector srcs{dense(a, {}), dense(b, {})}, dsts{dense(b, {}), dense(a, {})};
  const BoundPlan swap = Plan::copy(srcs, dsts).bind(srcs, dsts);
  swap.run();
  EXPECT_EQ(std::pair(a[0], b[0]), std::pair(2.0F, 1.0F));
  swap.run();
  EXPECT_EQ(std::pair(a[0], b[0]), std::pair(1.0F, 2.0F));
}

TEST(Overlap, AMatrixIsSymmetrisedInPlace) {
  Floats a = counting(100 * 100);
  permute_copy(dense(a, {100, 100}), {1, 0}, dense(a, {100, 100}), {.beta = 1.0});
  for (int at = 0; at < 100 * 100; ++at) ASSERT_EQ(a[at], 101 * (at / 100 + at % 100)) << at;
}

TEST(Overlap, ViewsThatOnlyInterleaveCostNoTemporary) {
  Floats a = counting(6);
  const Profile profile;
  permute_copy(strided(&a[0], {3}, {2}), {0}, strided(&a[5], {3}, {-2}));
  EXPECT_THAT(a, ElementsAre(0, 4, 2, 2, 4, 0));
  EXPECT_EQ(profile.counts().copies, 1);
}

TEST(Overlap, RandomBatchesInOneBufferAreRightOrRefused) {
  for (uint64_t seed = 0; seed < 3000; ++seed) {
    ASSERT_EQ(check_crowded_batch(seeded(seed)), "") << "seed " << seed;
  }
}

TEST(BlockPlans, TakeScalarsForEachBlockAndLeaveTheRestOfTheBuffer) {
  const Block blocks[] = {{{2, 2}, 0, 3}, {{0, 5}, 99, 99}, {{1, 2}, 4, 0}};
  const Plan plan = Plan::from_blocks(blocks, {1, 0}, DType::float32, {.dtype = DType::float64});
  EXPECT_EQ(plan.src_layout(0).shape, Dims{6});
  EXPECT_EQ(plan.dst_layout(0), Layout::contiguous({7}, DType::float64));

  Floats in = counting(6);
  std::vector<double> out(8, -1);
  plan.run(dense(in, {6}), dense(out, {2, 4}, DType::float64),
           {.alpha = std::vector<std::complex<double>>{1.0, 5.0, 10.0}});
  EXPECT_THAT(out, ElementsAre(40, 50, -1, 0, 2, 1, 3, -1));
}

TEST(LargeBatches, AHundredThousandBlocksTileOneMatrixInAnyOrder) {
  constexpr int64_t count = 100'000, across = 5000;  // Blocks of 2x3, transposed.
  std::vector<int64_t> places(count);
  std::iota(places.begin(), places.end(), 0);
  std::ranges::shuffle(places, std::mt19937(1));
  const auto corner = [&](int64_t i) {
    return places[i] / across * 6 * across + places[i] % across * 2;
  };
  const auto read = [&](int64_t i, Block& block) {
    block = {{2, 3}, 6 * i, corner(i), {}, {2 * across, 1}};
  };
  Floats in = counting(6 * count), out(6 * count, -1);
  Plan::from_blocks(count, read, {1, 0}, DType::float32)
      .run(dense(in, {6 * count}), dense(out, {6 * count}));
  for (int64_t at = 0; at < 6 * count; ++at) {
    ASSERT_EQ(out[corner(at / 6) + at % 3 * 2 * across + at / 3 % 2], in[at]) << at;
  }
}

TEST(LargeBatches, AHundredThousandRaggedTensors) {
  constexpr int64_t count = 100'000;
  Floats in = counting(3 * count), out(3 * count, -1);
  std::vector<View> srcs, dsts;
  for (int64_t i = 0; i < count; ++i) {
    srcs.push_back(strided(&in[3 * i], {i % 4}, {1}));
    dsts.push_back(strided(&out[3 * (count - 1 - i)], {i % 4}, {1}));
  }
  foreach_copy(dsts, srcs);
  for (int64_t at = 0; at < 3 * count; ++at) {
    const int64_t i = count - 1 - at / 3;
    ASSERT_EQ(out[at], at % 3 < i % 4 ? in[3 * i + at % 3] : -1) << at;
  }
}

// Two handles to one plan return the very same layouts.
bool same_plan(const Plan& a, const Plan& b) { return &a.src_layout(0) == &b.src_layout(0); }

Plan cached(const View& src, const Dims& perm = {1, 0}, std::optional<Element> dtype = {}) {
  return cached_permute_plan({&src, 1}, perm, dtype);
}

TEST(PlanCache, ServesOnlyTheSameRequest) {
  Floats a(16), b(16);
  const Plan plan = cached(dense(a, {2, 2}));
  EXPECT_FALSE(same_plan(plan, cached(dense(a, {2, 2}), {0, 1})));
  EXPECT_FALSE(same_plan(plan, cached(dense(a, {2, 2}), {1, 0}, DType::float16)));
  EXPECT_FALSE(same_plan(plan, cached(dense(a, {2, 2}, DType::int32))));
  EXPECT_FALSE(same_plan(plan, cached(strided(a.data(), {2, 2}, {4, 1}))));
  EXPECT_FALSE(same_plan(plan, cached(strided(a.data(), {3, 2}, {2, 1}))));
  EXPECT_TRUE(same_plan(plan, cached(dense(b, {2, 2}))));
}

Plan of_length(int64_t n) {
  return cached(View{static_cast<void*>(nullptr), Layout::contiguous({1, n}, DType::uint8)});
}

TEST(PlanCache, Keeps1024AndDropsTheLeastRecentlyUsed) {
  std::thread([] {
    const Plan used = of_length(1), dropped = of_length(2), kept = of_length(3);
    for (int64_t n = 4; n <= 1025; ++n) {
      EXPECT_TRUE(same_plan(used, of_length(1)));
      of_length(n);
    }
    EXPECT_TRUE(same_plan(kept, of_length(3)));
    EXPECT_FALSE(same_plan(dropped, of_length(2)));
  }).join();
}

TEST(PlanCache, ShapesThatPassDisplaceOnlyStaleOnes) {
  std::thread([] {
    std::vector<Plan> plans;
    for (int64_t n = 1; n <= 1024; ++n) plans.push_back(of_length(n));
    for (int64_t n = 2001; n <= 4000; ++n) of_length(n);
    for (int64_t n = 1; n < 1024; ++n) EXPECT_TRUE(same_plan(plans[n - 1], of_length(n))) << n;
    for (int64_t n = 5001; n <= 9100; ++n) of_length(n);
    EXPECT_FALSE(same_plan(plans[999], of_length(1000)));
  }).join();
}

void permute_each_as_small(std::span<const View> srcs, const Permutations& perms,
                           std::span<const View> dsts, const RunOptions&) {
  for (size_t i = 0; i < srcs.size(); ++i) {
    detail::permute_small(srcs[i], perms[i], {}, [&](const Dims& shape) {
      EXPECT_EQ(shape, dsts[i].layout.shape);
      return dsts[i].data;
    });
  }
}

Case random_small_case(uint64_t seed) {
  Case batch = random_case(seeded(seed), {3, seed % 8 == 0 ? 16000 : 2000, true});
  batch.conj = false;
  for (Copy& copy : batch.copies) {
    Element element = copy.src.element;
    element.conjugated = element.negated = false;
    if (seed % 3 != 0) copy.src.element = element;  // With these flags it needs a plan.
    copy.dst = Layout::contiguous(copy.dst.shape, element);
  }
  return batch;
}

TEST(PlanCache, SmallTensorsNeedNoPlanOnceItIsFull) {
  for (const cpu::Kernels& kernels : cpu::all_kernels()) {
    const UseSettings use({&kernels, &cpu::usual_tuning()}, 1);
    std::thread([] {
      std::vector<Plan> plans;
      for (uint64_t seed = 0; seed < 500; ++seed) {
        // The first hundred still find room.
        for (int64_t n = 1; n <= 1024 && seed == 100; ++n) plans.push_back(of_length(n));
        ASSERT_EQ(Trial(random_small_case(seed), seed).check(permute_each_as_small), "") << seed;
      }
      EXPECT_TRUE(same_plan(plans[0], of_length(1)));

      Floats in = counting(78), out(78);
      const auto permute = [&](const Dims& perm) {
        detail::permute_small(dense(in, {2, 39}), perm, {},
                              [&](const Dims&) { return out.data(); });
      };
      const Plan passing = of_length(5000);  // Any new plan would take its place.
      const Profile profile;
      permute({1, 0});
      EXPECT_THAT(profile.counts(), FieldsAre(1, 0, 2 * 78 * 4));
      EXPECT_TRUE(same_plan(passing, of_length(5000)));
      EXPECT_THAT([&] { permute({1, 1}); }, ::testing::ThrowsMessage<Error>(HasSubstr("src[0]")));
    }).join();
  }
}

TEST(PlanCache, SmallMatricesNeverNeedAPlan) {
  using enum DType;
  for (const cpu::Kernels& kernels : cpu::all_kernels()) {
    const UseSettings use({&kernels, &cpu::usual_tuning()}, 1);
    std::thread([] {
      const Plan oldest = of_length(1);
      for (int64_t n = 2; n <= 1023; ++n) of_length(n);
      for (const DType dtype : {uint8, float16, float32, float64, complex128}) {
        Case batch;
        for (const int64_t rows : {2, 3, 4, 7, 8, 17, 33, 64}) {
          for (const int64_t columns : {2, 3, 4, 5, 9, 16, 31, 64}) {
            if (rows > 8 * columns || columns > 8 * rows) continue;
            Copy& copy =
                batch.copies.emplace_back(dense_copy({rows, columns}, {1, 0}, dtype, dtype));
            // Rows that are dense, apart, in reverse, and all the same.
            copy.src.byte_strides[0] *= std::array{1, 2, -1, 0}[batch.copies.size() / 3 % 4];
          }
        }
        ASSERT_EQ(Trial(batch, 1).check(permute_each_as_small), "") << name_of(dtype);
      }
      of_length(1024);  // Any other plan would have taken its room.
      EXPECT_TRUE(same_plan(oldest, of_length(1)));
    }).join();
  }
}

// As one that steals work does, it runs other calls on the thread that waits for it.
TEST(PlanCache, KeepsTheRunningPlanWhileALentPoolMakesCalls) {
  struct BusyPool final : ThreadPool {
    int size() const noexcept override { return 2; }
    void run(int, Task task, void* argument) noexcept override {
      for (int64_t n = 2001; n <= 2004; ++n) of_length(n);
      ++runs;
      task(argument);
    }
    int runs = 0;
  } pool;
  const int threads = get_num_threads();
  set_num_threads(2);
  set_thread_pool(&pool);
  std::thread([] {
    for (int64_t n = 1; n <= 1024; ++n) of_length(n);
    Floats in = counting(1 << 19), out(1 << 19);
    permute_copy(dense(in, {1 << 19}), {0}, dense(out, {1 << 19}));
    EXPECT_EQ(in, out);
  }).join();
  set_thread_pool(nullptr);
  set_num_threads(threads);
  EXPECT_EQ(pool.runs, 1);
}

TEST(PlanCache, AHitStillChecksTheMemory) {
  Floats in = counting(4), out(4);
  View dst = dense(out, {2, 2});
  permute_copy(dense(in, {2, 2}), {1, 0}, dst);
  permute_copy(dense(in, {2, 2}), {1, 0}, dense(in, {2, 2}));
  EXPECT_EQ(in, out);
  dst.writable = false;
  EXPECT_REFUSED(permute_copy(dense(in, {2, 2}), {1, 0}, dst), "value: dst[0] is read-only");
}

TEST(PlanCache, ADestructorMayCopyAfterItsThreadsCacheIsGone) {
  static Floats values;
  struct TransposeAtExit {
    ~TransposeAtExit() { transpose(); }
    static void transpose() { permute_copy(dense(values, {2, 3}), {1, 0}, dense(values, {3, 2})); }
  };
  values = counting(6);
  std::thread([] {
    thread_local const TransposeAtExit older_than_the_cache;
    TransposeAtExit::transpose();
  }).join();
  EXPECT_THAT(values, ElementsAre(0, 4, 3, 2, 1, 5));
}

TEST(Profiles, CountPassesAndBytesUntilTheyStop) {
  Floats in(10), half(5), full(10);
  const std::vector srcs(2, dense(in, {10}));
  const std::vector dsts{dense(half, {10}, DType::float16), dense(full, {10})};
  Profile outer;
  foreach_copy(dsts, srcs);
  EXPECT_THAT(outer.counts(), FieldsAre(1, 0, 80 + 60));

  const Profile inner;
  foreach_copy(dsts, srcs, {.beta = std::vector<std::complex<double>>{1.0, 0.0}});
  EXPECT_THAT(inner.counts(), FieldsAre(1, 0, 80 + 60 + 20));
  outer.stop();
  std::thread([&] {
    permute_copy(srcs[0], {0}, strided(&in[9], {10}, {-1}));
  }).join();  // Through a temporary.
  EXPECT_THAT(inner.counts(), FieldsAre(3, 0, 160 + 2 * 80));
  EXPECT_THAT(outer.counts(), FieldsAre(2, 0, 140 + 160));
}

}  // namespace
}  // namespace restride::testing
