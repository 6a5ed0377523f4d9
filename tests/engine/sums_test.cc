// Sums and groups on the CPU, and the gaps and inverses of block plans.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <complex>
#include <numeric>
#include <vector>

#include "plan/blocks.h"
#include "plan/gaps.h"
#include "plan/sum_tiles.h"
#include "support/random_case.h"
#include "support/refusal.h"
#include "support/sum_trial.h"

namespace restride::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using enum DType;

View flat(std::vector<double>& values) {
  return {values.data(), Layout::contiguous({std::ssize(values)}, float64)};
}

SumLimits every_element() {
  SumLimits limits{{}, {}, 1500};
  for (const DType dtype : all_dtypes()) {
    Element odd = dtype;
    odd.swapped = true;
    odd.conjugated = is_complex(dtype);
    odd.negated = has_sign(dtype);
    for (const Element element : {Element(dtype), Element(dtype), odd}) {
      limits.srcs.push_back(element);
      if (is_float(dtype) || is_complex(dtype)) limits.dsts.push_back(element);
    }
  }
  return limits;
}

void check_on_every_path(SumTrial (*make)(uint64_t, const SumLimits&)) {
  const SumLimits all[] = {every_element(),
                           {{float64}, {float64}, 4000},
                           {{float16}, {float16}, 8000},
                           {{bfloat16}, {bfloat16}, 8000},
                           {{float32, complex64}, {float32, complex64}, 4000}};
  for (uint64_t seed = 0; seed < 80 * std::size(all) * test_rounds(); ++seed) {
    const SumTrial trial = make(seed, all[seed % std::size(all)]);
    ASSERT_EQ(check_every_path([&trial] { return trial.check(); }), "");
  }
}

TEST(Sums, MatchTheReference) { check_on_every_path(SumTrial::of_sum); }

TEST(Groups, MatchTheReference) { check_on_every_path(SumTrial::of_groups); }

TEST(Sums, InPlaceTakeOnePassUnderFewSymmetries) {
  const auto passes_of = [](const Dims& shape, const std::vector<Dims>& perms) {
    const Layout layout = Layout::contiguous(shape, float64);
    std::vector<double> values(layout.count());
    const View t(values.data(), layout);
    std::vector<Term> terms;
    terms.reserve(perms.size());
    for (const Dims& perm : perms) terms.push_back({0.5, t, perm});
    const Profile profile;
    permute_sum(terms, t);
    return profile.counts().copies;
  };
  EXPECT_EQ(passes_of({300, 300}, {{0, 1}, {1, 0}}), 1);
  EXPECT_EQ(passes_of({3, 3, 70, 70}, {{0, 1, 2, 3}, {1, 0, 2, 3}, {0, 1, 3, 2}, {1, 0, 3, 2}}), 1);
  EXPECT_EQ(passes_of({30, 30, 30}, {{1, 2, 0}, {0, 2, 1}, {2, 1, 0}}), 1);
  EXPECT_EQ(passes_of({5, 5, 5, 5}, {{1, 0, 2, 3}, {0, 2, 1, 3}, {0, 1, 3, 2}}), 2);
}

TEST(Sums, HaveTilesWithLongRunsInEveryTerm) {
  const View t(Layout::contiguous({7, 1000, 1000}, float32));
  const Term terms[] = {{1.0, t, {0, 1, 2}}, {1.0, t, {0, 2, 1}}};
  const Batch batch = describe_sum(terms, t);
  const SumTiles tiles(*batch.sums, batch.sums->groups[0], 4096);
  EXPECT_EQ(tiles.box_of(0), (Dims{64, 64, 1}));
  EXPECT_EQ(tiles.box_of(tiles.kind_of(15)), (Dims{40, 64, 1}));
  EXPECT_EQ(tiles.image_of(256 + 15, batch.sums->groups[0].symmetries[1]), 256 + 15 * 16);
}

TEST(Sums, RefuseWhatDoesNotFit) {
  std::vector<double> values(6, 1), results(6, -1);
  const View x(values.data(), Layout::contiguous({2, 3}, float64));
  const View out(results.data(), x.layout);
  const auto add = [&](const Term& second, const View& dst) {
    permute_sum(std::vector<Term>{{1.0, x, {0, 1}}, second}, dst);
  };
  EXPECT_REFUSED(permute_sum({}, out), "value: a sum needs one term");
  EXPECT_REFUSED(add({1.0, x, {1, 0}}, out), "value: src[1] with shape (2, 3) and perm (1, 0)");
  EXPECT_REFUSED(add({1.0, x, {0, 2}}, out), "axis: perm (0, 2) names axis 2, but src[1]");
  EXPECT_REFUSED(add({{0, 1}, x, {0, 1}}, out), "type: src[1] has a complex coefficient");
  EXPECT_REFUSED(add({1.0, x.layout, {0, 1}}, out), "value: src[1] has shape (2, 3) but a null");
  EXPECT_REFUSED(add({1.0, x, {0, 1}}, {results.data(), Layout::contiguous({2, 3}, int64)}),
                 "type: dst[0] has dtype int64");
  EXPECT_REFUSED(add({1.0, x, {0, 1}}, {results.data(), Layout::strided({2, 3}, {1, 1}, float64)}),
                 "value: dst[0] overlaps itself");
  EXPECT_THAT(results, Each(-1));
}

TEST(Groups, RefuseWhatDoesNotFitByTheirIndex) {
  const Group good{{2}, {0, 2}, {0, 2}, {1, 2, 3, 4}};
  const auto plan = [&](const Group& second, const PlanOptions& options = {}) {
    return Plan::from_groups(std::vector{good, second}, {0}, float64, options);
  };
  EXPECT_REFUSED(plan({{2}, {0}, {4}, {1, 2}}), "value: groups[1] has 2 coefficients");
  EXPECT_REFUSED(plan({{2, 2}, {0}, {4}, {1}}), "value: perm (0,) has 1 axes, but groups[1]");
  EXPECT_REFUSED(plan({{2}, {-1}, {4}, {1}}), "value: groups[1] with shape (2,) at src_offset");
  EXPECT_REFUSED(plan({{2}, {0}, {3}, {1}}),
                 "value: a destination of groups[1] overlaps a destination of groups[0]");
  EXPECT_REFUSED(plan({{2}, {0}, {4, 5}, {1, 1}}), "value: a destination of groups[1] overlaps");
  EXPECT_REFUSED(plan({{2}, {0}, {4}, {1}, std::vector<Dims>{{1}, {1}}}),
                 "value: groups[1] has 2 rows of src_strides");
  EXPECT_REFUSED(plan({{2}, {0}, {4}, {std::complex<double>(0, 1)}}),
                 "type: groups[1] has a complex coefficient");
  EXPECT_REFUSED(plan({{2}, {0}, {4}, {1}}, {.dst_size = 5}), "value: groups[1] ends at element 6");

  const Plan fits = plan({{2}, {4}, {4}, {1}});
  std::vector<double> five(5, -1), six(6, -1);
  EXPECT_REFUSED(fits.run(flat(five), flat(six)), "value: groups[1] ends at element 6, outside");
  EXPECT_REFUSED(fits.run(flat(six), flat(five)), "value: groups[1] ends at element 6, outside");
  EXPECT_REFUSED(fits.run(flat(six), flat(six), {std::vector<std::complex<double>>(3)}),
                 "value: alpha has 3 values for 2 groups");
  EXPECT_THAT(six, Each(-1));
}

TEST(Groups, HaveAnInverseAndAnAdjoint) {
  const Group group{{2}, {0, 2}, {3, 1}, {0, 2, 4, 4}};
  const Plan plan = Plan::from_groups({&group, 1}, {0}, float64, {.dst_size = 6});
  std::vector<double> x{1, 2, 3, 4}, y(6, -1), back(4);
  void* const fresh = y.data();
  plan.run_fresh(std::vector{flat(x)}, {&fresh, 1});
  EXPECT_THAT(y, ElementsAre(0, 16, 24, 6, 8, 0));
  plan.inverse().bind(std::vector{flat(y)}, std::vector{flat(back)}).run();
  EXPECT_EQ(back, x);
  plan.adjoint()
      .tuned(std::vector{flat(y)}, std::vector{flat(back)}, {1e-3})
      .run(flat(y), flat(back));
  EXPECT_THAT(back, ElementsAre(64, 96, 76, 112));

  const auto invert = [](const Group& other) {
    Plan::from_groups({&other, 1}, {0}, float64).inverse();
  };
  const std::string start = "value: in the plan's inverse, ";
  EXPECT_REFUSED(invert({{2}, {0, 2}, {0}, {1, 1}}), start + "groups[0] has a matrix of 1 by 2");
  EXPECT_REFUSED(invert({{2}, {0, 2}, {0, 2}, {1, 2, 2, 4}}), start + "groups[0] has a singular");
  EXPECT_REFUSED(invert({{2}, {0, 1}, {0, 2}, {1, 0, 0, 1}}), start + "a destination of groups[0]");
}

TEST(Blocks, FuseTheirAxesAndClearOnlyTheGaps) {
  // A matrix of 2 by 4, in one of 3 by 5.
  const Block block{{2, 2, 2}, 0, 6, {}, {5, 1}};
  const Plan plan =
      Plan::from_blocks({&block, 1}, {2, 0, 1}, float64, {.gaps = Gaps::zero, .fused = Dims{1, 2}});
  std::vector<double> x(8), y(16, 100), back(9, -1);
  std::iota(x.begin(), x.end(), 1);
  plan.run(flat(x), flat(y), {.beta = 1.0});
  EXPECT_THAT(y, ElementsAre(0, 0, 0, 0, 0, 0, 101, 103, 105, 107, 0, 102, 104, 106, 108, 0));
  plan.inverse().run(flat(y), flat(back));
  EXPECT_THAT(back, ElementsAre(101, 102, 103, 104, 105, 106, 107, 108, 0));
  EXPECT_REFUSED(Plan::from_blocks({&block, 1}, {2, 0, 1}, float64, {.fused = Dims{2, 2}}),
                 "value: blocks[0] has 3 axes, which cannot be fused as (2, 2)");
}

TEST(Blocks, HaveOneItemForEvenlySpacedGaps) {
  const auto read = [](size_t, Block& block) { block = {{1000, 3}, 0, 0, {}, {70, 1}}; };
  const Description blocks = describe_blocks(1, read, {0, 1}, float32, {});
  const Batch gaps = gaps_of(blocks.batch, blocks.signatures[0].dst);
  EXPECT_EQ(gaps.items.size(), 1U);
  EXPECT_EQ(gaps.dst_bytes, 999 * 67 * 4);
}

}  // namespace
}  // namespace restride::testing
