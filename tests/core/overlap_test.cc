// The exact overlap tests against brute force, and the bound on their work.
#include "core/overlap.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bitset>
#include <random>
#include <vector>

#include "core/canvas.h"

namespace restride {
namespace {

using Random = std::mt19937_64;
using Bytes = std::bitset<2048>;

int64_t below(Random& random, int64_t bound) { return static_cast<int64_t>(random() % bound); }

// Sets the region's bytes. Returns false if one of them was set already.
bool mark(Bytes& bytes, const Region& region, size_t step = 0, uint64_t offset = 0) {
  bool apart = true;
  if (step == region.steps.size()) {
    for (int64_t i = 0; i < region.width; ++i) {
      apart &= !bytes.test(region.begin + offset + i);
      bytes.set(region.begin + offset + i);
    }
    return apart;
  }
  for (int64_t i = 0; i < region.steps[step].extent; ++i) {
    apart &= mark(bytes, region, step + 1, offset + i * region.steps[step].stride);
  }
  return apart;
}

Bytes bytes_of(const Region& region) {
  Bytes bytes;
  mark(bytes, region);
  return bytes;
}

Region irregular_region(Random& random) {
  Region region{random() % 40, 1 + below(random, 3), {}};
  for (int64_t rank = below(random, 4); rank > 0; --rank) {
    region.steps.push_back({1 + below(random, 5), below(random, 60)});
  }
  return region;
}

// A slice of a matrix with rows of 24 bytes, which may run on into the next row.
Region slice(Random& random) {
  if (below(random, 8) == 0) return irregular_region(random);
  return {random() % 240,
          1 + below(random, 2),
          {{1 + below(random, 12), 24 * (1 + below(random, 2))},
           {1 + below(random, 2), 2 + below(random, 3)}}};
}

// Slices that share no byte.
std::vector<Region> slices_apart(Random& random) {
  std::vector<Region> regions;
  Bytes taken;
  for (int64_t tries = 1 + below(random, 60); tries > 0; --tries) {
    const Region region = slice(random);
    const Bytes bytes = bytes_of(region);
    if ((taken & bytes).any()) continue;
    taken |= bytes;
    regions.push_back(region);
  }
  return regions;
}

// Subset sum with no solution, which the test can only tell by trying most subsets: every stride
// is a large number plus a little, and the byte lies between two multiples of the large one.
std::vector<Region> hard_pair(uint64_t begin, int terms) {
  constexpr int64_t large = 1'000'003;
  Region sums{begin, 1, {}};
  for (int64_t k = 0; k < terms; ++k) sums.steps.push_back({2, large + k});
  return {sums, {begin + terms / 2 * large + large / 2, 1, {}}};
}

TEST(Overlap, AgreesWithBruteForce) {
  int found = 0;
  for (uint64_t seed = 0; seed < 10000; ++seed) {
    Random random(seed);
    const Region a = irregular_region(random);
    const Region b = irregular_region(random);
    const bool shared = (bytes_of(a) & bytes_of(b)).any();
    int64_t budget = max_overlap_steps;
    ASSERT_EQ(overlap(a, b, budget), shared ? Overlap::yes : Overlap::no) << "seed " << seed;
    Bytes bytes;
    ASSERT_EQ(self_overlap(a), mark(bytes, a) ? Overlap::no : Overlap::yes) << "seed " << seed;
    found += shared;
  }
  EXPECT_TRUE(found > 2000 && found < 8000) << found;
}

TEST(Overlap, SlicesOfHugeArraysTakeAFewSteps) {
  const int64_t n = 1'000'001;
  const Region even{0, 4, {{n, 4 * n * n}, {n, 4 * n}, {n / 2, 8}}};
  const Region odd{4, 4, even.steps};
  int64_t budget = 50;
  EXPECT_EQ(overlap(even, odd, budget), Overlap::no);
  EXPECT_EQ(overlap(even, {8, 4, even.steps}, budget), Overlap::yes);
}

TEST(Overlap, IsExactAtTheEndsOf63Bits) {
  const Region ends{1, 1, {{2, INT64_MAX - 1}}};
  int64_t budget = max_overlap_steps;
  EXPECT_EQ(overlap(ends, {2, 1, ends.steps}, budget), Overlap::no);
  EXPECT_EQ(overlap(ends, {INT64_MAX, 1, ends.steps}, budget), Overlap::yes);
  EXPECT_EQ(self_overlap({0, 1, {{2, INT64_MAX / 2}, {2, INT64_MAX / 2}}}), Overlap::yes);
}

TEST(Overlap, GivesUpAtItsBound) {
  const std::vector<Region> easy = hard_pair(0, 10);
  const std::vector<Region> hard = hard_pair(0, 40);
  int64_t budget = 10 * max_overlap_steps;
  EXPECT_EQ(overlap(hard[0], hard[1], budget), Overlap::undecided);
  EXPECT_EQ(budget, 9 * max_overlap_steps);
  EXPECT_EQ(overlap(easy[0], easy[1], budget), Overlap::no);
  budget = 5;
  EXPECT_EQ(overlap(easy[0], easy[1], budget), Overlap::undecided);
  EXPECT_EQ(budget, 0);
}

TEST(Canvas, AgreesWithBruteForce) {
  for (uint64_t seed = 0; seed < 3000; ++seed) {
    Random random(seed);
    std::vector<Region> regions = {slice(random), irregular_region(random), slice(random)};
    const bool shared =
        ((bytes_of(regions[0]) | bytes_of(regions[1])) & bytes_of(regions[2])).any();
    // Elements of several bytes share one bit.
    const int64_t size = int64_t{1} << below(random, 4);
    for (Region& region : regions) {
      region.begin = region.begin * size + 4099;
      region.width *= size;
      for (Step& step : region.steps) step.stride *= size;
    }
    const Region* const all[] = {&regions[0], &regions[1], &regions[2]};
    std::optional<Canvas> canvas = Canvas::for_regions(all, 1e9);
    if (!canvas) FAIL() << "seed " << seed;
    canvas->paint(regions[0]);
    canvas->paint(regions[1]);
    ASSERT_EQ(canvas->shows_any_of(regions[2]), shared) << "seed " << seed;
  }
}

TEST(FindCollision, AgreesWithBruteForce) {
  for (uint64_t seed = 0; seed < 600; ++seed) {
    Random random(seed);
    std::vector<Region> regions = slices_apart(random);
    ASSERT_FALSE(find_collision(regions)) << "seed " << seed;

    Bytes taken;
    for (const Region& region : regions) mark(taken, region);
    regions.push_back(slice(random));
    const bool shared = (taken & bytes_of(regions.back())).any();
    std::ranges::shuffle(regions, random);
    const std::optional<Collision> found = find_collision(regions);
    ASSERT_EQ(found.has_value(), shared) << "seed " << seed;
    if (!found) continue;
    EXPECT_LT(found->first, found->second);
    EXPECT_TRUE((bytes_of(regions[found->first]) & bytes_of(regions[found->second])).any());
  }
}

TEST(FindOverwritten, AgreesWithBruteForce) {
  for (uint64_t seed = 0; seed < 600; ++seed) {
    Random random(seed);
    std::vector<Region> regions = slices_apart(random);
    const size_t written_count = 1 + random() % regions.size();
    for (int64_t more = below(random, 6); more > 0; --more) regions.push_back(slice(random));
    Bytes written;
    std::vector<bool> expected;
    for (size_t i = 0; i < regions.size(); ++i) {
      if (i < written_count) mark(written, regions[i]);
      if (i >= written_count) expected.push_back((written & bytes_of(regions[i])).any());
    }
    ASSERT_EQ(find_overwritten(regions, written_count), expected) << "seed " << seed;
  }
}

// In pairs these would take many times the budget, so passing shows that they were split.
TEST(FindCollision, SplitsTheBlocksOfOneMatrix) {
  const int64_t columns = 10000;
  std::vector<Region> blocks;
  for (int64_t i = 0; i < 2 * columns; ++i) {
    const auto begin = static_cast<uint64_t>(i / columns * 5 * columns * 3 + i % columns * 3);
    blocks.push_back({begin, 1, {{5, columns * 3}, {3, 1}}});
  }
  EXPECT_FALSE(find_collision(blocks));
  ++blocks[12345].begin;
  const Collision found = find_collision(blocks).value();
  EXPECT_EQ(found.first, 12345U);
  EXPECT_EQ(found.second, 12346U);
  EXPECT_EQ(found.overlap, Overlap::yes);
}

// Each pair fits the bound for one test, and all of them would fit a budget that was handed out at
// the start. The search must stop at the second or third pair, however many regions follow.
TEST(FindCollision, GivesUpAsSoonInALargeBatch) {
  std::vector<Region> regions;
  for (uint64_t pair = 0; pair < 10; ++pair) {
    for (const Region& region : hard_pair(pair << 32, 20)) regions.push_back(region);
  }
  for (uint64_t i = 0; i < 20000; ++i) regions.push_back({(uint64_t{1} << 40) + i, 1, {}});
  EXPECT_FALSE(find_collision({regions.data(), 2}));
  const Collision found = find_collision(regions).value();
  EXPECT_EQ(found.overlap, Overlap::undecided);
  EXPECT_LT(found.second, 8U);
}

TEST(FindOverwritten, CountsUndecidedAsOverwritten) {
  EXPECT_EQ(find_overwritten(hard_pair(0, 10), 1), std::vector<bool>{false});
  EXPECT_EQ(find_overwritten(hard_pair(0, 40), 1), std::vector<bool>{true});
}

}  // namespace
}  // namespace restride
