// What decides the kernel's speed, read off its tables: whether a warp of 32 threads uses all of
// each 32-byte sector that it touches, and how many of its threads meet in a bank of shared memory.
#include "gpu/schedule.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <optional>
#include <set>

#include "plan/describe.h"
#include "restride/detail/message.h"

namespace restride::gpu {
namespace {

constexpr u32 warp = 32, sector = 32, banks = 32;

Schedule schedule_of(const Dims& shape, const Dims& perm, DType dtype, size_t count = 1) {
  const std::vector<View> srcs(count,
                               View(static_cast<void*>(nullptr), Layout::contiguous(shape, dtype)));
  return make_schedule(describe_permute(srcs, perm, std::nullopt).batch, Strategy::automatic);
}

struct Place {
  i64 src = 0;
  i64 dst = 0;
};

// The places of the elements that one instruction of a warp starts at.
std::vector<Place> places_of(const Schedule& schedule, const Task& task, Walk walk, u32 first) {
  const u32 lanes = schedule.outline.moving.lanes;
  const u32 end = std::min({first + warp * lanes, (first / walk.step + 1) * walk.step, walk.count});
  std::vector<Place> places;
  for (u32 index = first; index < end; index += lanes) {
    Place place;
    bool inside = true;
    for (u32 d = walk.first_digit, rest = index; d < walk.end_digit; ++d) {
      const Digit& digit = schedule.digits[d];
      const u32 position = rest % digit.extent;
      rest /= digit.extent;
      place.src += position * digit.src_stride;
      place.dst += position * digit.dst_stride;
      inside &= digit.cut == 0 || position < (digit.cut == 1 ? task.limit1 : task.limit2);
    }
    if (inside) places.push_back(place);
  }
  return places;
}

template <class Visit>
void for_each_access(const Schedule& schedule, const Task& task, Walk walk, Visit visit) {
  for (u32 slot = 0; slot < SLOTS; ++slot) {
    for (u32 first = 0; first < walk.step; first += warp * schedule.outline.moving.lanes) {
      const std::vector<Place> places = places_of(schedule, task, walk, slot * walk.step + first);
      if (!places.empty()) visit(places);
    }
  }
}

// The share of the sectors' bytes that the accesses use.
double sector_use(const Schedule& schedule, const Task& task, Walk walk, bool in_source) {
  size_t used = 0, moved = 0;
  for_each_access(schedule, task, walk, [&](const std::vector<Place>& places) {
    std::set<i64> sectors;
    for (const auto [src, dst] : places) {
      sectors.insert((in_source ? task.src_offset + src : task.dst_offset + dst) / sector);
    }
    used += places.size() * ACCESS_BYTES;
    moved += sectors.size() * sector;
  });
  return static_cast<double>(used) / static_cast<double>(moved);
}

// The mean number of passes that a read of the stage takes, with the padding of kernel/bits.cl.
double bank_passes(const Schedule& schedule, const Task& task, Walk drain) {
  size_t reads = 0, passes = 0;
  for_each_access(schedule, task, drain, [&](const std::vector<Place>& places) {
    std::array<std::set<i64>, banks> words;
    for (const Place& place : places) {
      const i64 word = place.src / 4 + (place.src >> 7) + (place.src >> 12);
      words[word % banks].insert(word);
    }
    ++reads;
    passes += std::ranges::max(words, {}, &std::set<i64>::size).size();
  });
  return static_cast<double>(passes) / static_cast<double>(reads);
}

TEST(GpuSchedule, CoalescesBothSidesAndSpreadsOverTheBanks) {
  const std::pair<Dims, Dims> cases[] = {
      {{24, 48, 48}, {0, 2, 1}},   {{24, 48, 48}, {2, 1, 0}},     {{24, 48, 48}, {1, 0, 2}},
      {{16, 16, 16}, {2, 1, 0}},   {{512, 512}, {1, 0}},          {{2, 64, 56, 56}, {0, 2, 3, 1}},
      {Dims(4, 16), {3, 2, 1, 0}}, {{2, 64, 64, 3}, {0, 3, 1, 2}}};
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const auto& [shape, perm] : cases) {
      SCOPED_TRACE(concat(name_of(dtype), " ", shape, " by ", perm));
      const Schedule schedule = schedule_of(shape, perm, dtype);
      const double most_passes = shape == Dims(3, 16) ? 4 : 2.2;
      for (const Task& task : {schedule.tasks.front(), schedule.tasks.back()}) {
        const Geometry& geometry = schedule.geometries[task.geometry];
        const bool staged = task.mode & STAGED;
        EXPECT_TRUE((task.mode & WIDE_SRC) && (task.mode & WIDE_DST));
        EXPECT_EQ(sector_use(schedule, task, staged ? geometry.fill : geometry.drain, true), 1);
        EXPECT_EQ(sector_use(schedule, task, geometry.drain, false), 1);
        EXPECT_LE(staged ? bank_passes(schedule, task, geometry.drain) : 1, most_passes);
      }
    }
  }
}

TEST(GpuSchedule, PacksTinyItemsIntoSharedGroups) {
  EXPECT_EQ(schedule_of({2, 4}, {1, 0}, DType::float32, 3200).outline.groups, 100);
  EXPECT_EQ(schedule_of({4, 8}, {1, 0}, DType::float32, 3200).outline.groups, 100);
  EXPECT_EQ(schedule_of({8, 8}, {1, 0}, DType::float32, 400).outline.groups, 50);
}

TEST(GpuSchedule, FillsAGroupWithACubeOfSixteen) {
  EXPECT_EQ(schedule_of({16, 16, 16}, {2, 1, 0}, DType::float32, 7).outline.groups, 7);
}

}  // namespace
}  // namespace restride::gpu
