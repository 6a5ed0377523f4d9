// The kernel's tables, read on the host: that they move each element once, and what decides their
// speed. That is whether a warp of 32 threads uses all of each 32-byte sector that it touches, and
// how many of its threads meet in a bank of shared memory.
#include "gpu/schedule.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>

#include "gpu/interpreter.h"
#include "plan/describe.h"
#include "restride/detail/message.h"
#include "support/random_case.h"

namespace restride::testing {
namespace {

using namespace gpu;
using Move = Trace::Move;

constexpr int warp = 32, sector = 32, banks = 32;
constexpr void* nowhere = nullptr;  // Planning reads no data.

Schedule schedule_of(const Dims& shape, const Dims& perm, DType dtype, size_t count = 1) {
  const std::vector<View> srcs(count, View(nowhere, Layout::contiguous(shape, dtype)));
  return make_schedule(describe_permute(srcs, perm, std::nullopt).batch, {});
}

// A record may move in any units, so it is compared byte by byte.
void add_move(Move move, int record_bytes, std::vector<Move>& moves) {
  for (int i = 0; i < record_bytes; ++i) moves.push_back({move.src + i, move.dst + i});
}

std::vector<Move> expected_moves(const Copy& copy) {
  const Element element = copy.src.element;
  std::vector<Move> moves;
  for (int64_t i = 0; i < copy.dst.count(); ++i) {
    Move move{0, 0};
    for (int64_t axis = 0, rest = i; axis < std::ssize(copy.perm); rest /= copy.dst.shape[axis++]) {
      move.src += rest % copy.dst.shape[axis] * copy.src.byte_strides[copy.perm[axis]];
      move.dst += rest % copy.dst.shape[axis] * copy.dst.byte_strides[axis];
    }
    add_move(move, element.dtype == DType::opaque ? static_cast<int>(element.size) : 1, moves);
  }
  std::ranges::sort(moves);
  return moves;
}

// Returns the methods that it has seen.
u32 expect_each_element_once(const Copy& copy, const Choice& choice, bool aligned = true) {
  const View src(nowhere, copy.src), dst(nowhere, copy.dst);
  const Schedule schedule =
      make_schedule(describe_permute({&src, 1}, copy.perm, {&dst, 1}).batch, choice, aligned);
  const Variant& variant = schedule.outline.moving;
  const Sizes& sizes = variant.sizes;
  const Outline::Alignment alignment = schedule.outline.alignments[0];
  const auto are_aligned = [&](const std::vector<Trace::Access>& accesses, int buffer_mask) {
    return std::ranges::all_of(accesses, [&](const Trace::Access& access) {
      return access.offset % access.bytes == 0 && access.bytes <= buffer_mask + 1;
    });
  };
  const int stage_bytes = sizes.threads * sizes.staged_slots() * sizes.src_bytes * 5 / 4;

  std::vector<Move> moves;
  for (const Task& task : schedule.tasks) {
    const Trace trace = trace_of(task, schedule.maps.data(), sizes);
    const bool is_record = copy.src.element.dtype == DType::opaque;
    for (const Move move : trace.moves) {
      add_move(move, is_record ? static_cast<int>(trace.heading.src_format & SIZE) : 1, moves);
    }
    if (!(variant.mode.any & BYTEWISE) || !(task.mode & (SINGLES | LISTED | STAGED))) {
      EXPECT_TRUE(are_aligned(trace.loads, alignment.src) &&
                  are_aligned(trace.stores, alignment.dst));
    }
    EXPECT_TRUE(are_aligned(trace.fills, ACCESS_BYTES - 1));
    EXPECT_TRUE(std::ranges::all_of(trace.fills, [&](const Trace::Access& access) {
      return access.offset >= 0 && access.offset + access.bytes <= stage_bytes;
    }));
  }
  std::ranges::sort(moves);
  EXPECT_TRUE(moves == expected_moves(copy));
  return variant.mode.any & METHOD;
}

Choice random_choice(const Choose& choose) {
  return {static_cast<Strategy>(choose(2) * choose(4)), 256 >> choose(2), 32 << choose(3),
          static_cast<int>(choose(3)) - 1};
}

TEST(GpuSchedule, MovesEachElementOnceWithAnyStrides) {
  for (uint64_t seed = 0; seed < 150 * test_rounds() && !HasFailure(); ++seed) {
    const Choose choose = seeded(seed);
    const Case batch = random_case(choose, {1, 8000, seed % 2 == 0});
    SCOPED_TRACE(concat("seed ", seed, ": ", describe(batch)));
    for (const Copy& copy : batch.copies) {
      expect_each_element_once(copy, random_choice(choose), choose(4) != 0);
    }
  }
}

// Few random strides allow wide accesses. These extents do, also with an edge cut off.
TEST(GpuSchedule, MovesEachElementOnceInPatches) {
  using enum DType;
  constexpr std::array dtypes = {uint8, float16, float32, float32, float64};
  constexpr std::array extents = {2, 3, 4, 16, 48, 80, 272};
  u32 methods = 0;
  for (uint64_t seed = 0; seed < 250 * test_rounds() && !HasFailure(); ++seed) {
    const Choose choose = seeded(seed);
    Dims shape, perm;
    for (int64_t count = 1; count < 4200;) {
      const int extent = extents[choose(extents.size())];
      if (count * extent > 25'000) continue;
      perm.push_back(std::ssize(shape));
      std::swap(perm.back(), perm[choose(std::ssize(perm))]);
      shape.push_back(extent);
      count *= extent;
    }
    const DType from = dtypes[choose(dtypes.size())];
    Copy copy =
        dense_copy(shape, perm, from, choose(3) == 0 ? dtypes[choose(dtypes.size())] : from);
    for (size_t axis = 0; axis < perm.size(); ++axis) {
      if (copy.dst.shape[axis] > 4)
        copy.dst.shape[axis] = copy.src.shape[perm[axis]] -= choose(4) == 0;
    }
    SCOPED_TRACE(concat("seed ", seed, ": ", describe({{copy}})));
    methods |= expect_each_element_once(copy, random_choice(choose));
  }
  for (const int64_t channels : {2, 3, 4}) {
    for (const Dims& shape : {Dims{2, 1200, channels}, Dims{2, channels, 1200}}) {
      methods |= expect_each_element_once(dense_copy(shape, {0, 2, 1}, uint8, float32), {});
    }
  }
  EXPECT_EQ(methods, METHOD);
}

// Calls visit(offsets, bytes) for each instruction of each warp.
template <class Visit>
void for_each_instruction(const std::vector<Trace::Access>& accesses, Visit visit) {
  std::map<std::pair<int, int>, std::vector<i64>> offsets;
  for (const auto& access : accesses)
    offsets[{access.member / warp, access.step}].push_back(access.offset);
  for (const auto& [instruction, each] : offsets) visit(each, accesses[0].bytes);
}

// The share of the sectors' bytes that the accesses use.
double sector_use(const std::vector<Trace::Access>& accesses) {
  size_t used = 0, moved = 0;
  for_each_instruction(accesses, [&](const std::vector<i64>& offsets, int bytes) {
    std::set<i64> sectors;
    for (const i64 offset : offsets) sectors.insert(offset / sector);
    used += offsets.size() * bytes;
    moved += sectors.size() * sector;
  });
  return static_cast<double>(used) / static_cast<double>(moved);
}

// The mean number of passes that an access to float32 in the stage takes.
double bank_passes(const std::vector<Trace::Access>& accesses) {
  size_t instructions = 0, passes = 0;
  for_each_instruction(accesses, [&](const std::vector<i64>& offsets, int /*bytes*/) {
    std::array<size_t, banks> words{};
    for (const i64 offset : offsets) ++words[offset / 4 % banks];
    ++instructions;
    passes += std::ranges::max(words);
  });
  return static_cast<double>(passes) / static_cast<double>(instructions);
}

Trace last_trace(const Schedule& schedule) {
  const auto last =
      std::ranges::find_if(schedule.tasks.rbegin(), schedule.tasks.rend(), &Task::members);
  return trace_of(*last, schedule.maps.data(), schedule.outline.moving.sizes);
}

TEST(GpuSchedule, PatchesUseWholeSectorsOnBothSides) {
  const std::pair<Dims, Dims> cases[] = {
      {{24, 48, 48}, {0, 2, 1}},  {{24, 48, 48}, {2, 1, 0}}, {{24, 48, 48}, {1, 0, 2}},
      {{16, 16, 16}, {2, 1, 0}},  {{512, 512}, {1, 0}},      {{2, 64, 56, 56}, {0, 2, 3, 1}},
      {Dims(4, 16), {3, 2, 1, 0}}};
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const auto& [shape, perm] : cases) {
      SCOPED_TRACE(concat(name_of(dtype), " ", shape, " by ", perm));
      const Trace trace = last_trace(schedule_of(shape, perm, dtype));
      EXPECT_EQ(trace.loads[0].bytes, ACCESS_BYTES);
      EXPECT_EQ(sector_use(trace.loads), 1);
      EXPECT_EQ(sector_use(trace.stores), 1);
    }
  }
}

TEST(GpuSchedule, AWarpTakesNeighboursFromRowsOfSingleElements) {
  for (const DType dtype : {DType::uint8, DType::float16, DType::float32, DType::float64}) {
    for (int64_t row = 129; row < 1000; row += 26) {
      SCOPED_TRACE(concat(name_of(dtype), " rows of ", row));
      const Schedule schedule = schedule_of({300, 5, row}, {1, 0, 2}, dtype);
      const Task& largest = *std::ranges::max_element(schedule.tasks, {}, &Task::members);
      ASSERT_EQ(largest.mode, SINGLES);
      const Heading& heading = heading_of(largest, schedule.maps.data());
      EXPECT_GE(heading.dst_slot, 2 * MEDIUM_TEAM * (heading.dst_format & SIZE));
    }
  }
}

// Rows that start anywhere lose a sector at each end of a warp's 128 bytes.
TEST(GpuSchedule, StagedTilesReadRunsAndSpreadOverTheBanks) {
  const std::pair<Dims, Dims> cases[] = {{{1001, 1001}, {1, 0}},
                                         {{23, 47, 49}, {2, 1, 0}},
                                         {{23, 47, 49}, {0, 2, 1}},
                                         {{9001, 7}, {1, 0}}};
  for (const auto& [shape, perm] : cases) {
    SCOPED_TRACE(concat(shape, " by ", perm));
    const Schedule schedule = schedule_of(shape, perm, DType::float32);
    const Task& first = *std::ranges::find(schedule.tasks, u16{STAGED}, &Task::mode);
    const Trace trace = trace_of(first, schedule.maps.data(), schedule.outline.moving.sizes);
    EXPECT_GE(std::min(sector_use(trace.loads), sector_use(trace.stores)), 4.0 / 6);
    EXPECT_LE(std::max(bank_passes(trace.fills), bank_passes(trace.drains)), 2);
  }
}

TEST(GpuSchedule, PacksTinyItemsIntoSharedGroups) {
  EXPECT_EQ(schedule_of({2, 4}, {1, 0}, DType::float32, 3200).outline.groups, 100);
  EXPECT_EQ(schedule_of({8, 8}, {1, 0}, DType::float32, 3200).outline.groups, 100);
  EXPECT_EQ(schedule_of({16, 16}, {1, 0}, DType::float32, 400).outline.groups, 50);
}

TEST(GpuSchedule, FillsAGroupWithACubeOfSixteen) {
  EXPECT_EQ(schedule_of({16, 16, 16}, {2, 1, 0}, DType::float32, 7).outline.groups, 7);
}

TEST(GpuSchedule, MapsGrowNeitherWithAnItemNorWithItsRepeats) {
  for (const int64_t side : {4001, 4096, 8192}) {
    EXPECT_LE(schedule_of({side, side}, {1, 0}, DType::float32).maps.size(), 32 << 10) << side;
  }
  EXPECT_EQ(schedule_of({5, 6, 7}, {2, 0, 1}, DType::float32, 1000).maps,
            schedule_of({5, 6, 7}, {2, 0, 1}, DType::float32).maps);
}

}  // namespace
}  // namespace restride::testing
