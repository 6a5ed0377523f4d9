// What is prefetched. No result depends on it, so only these tests would notice a fault.
#include "cpu/memory/footprint.h"

#include <gmock/gmock.h>

#include <memory>
#include <numeric>
#include <set>

#include "cpu/choose.h"
#include "cpu/methods/table.h"
#include "plan/describe.h"
#include "support/settings.h"
#include "support/trial.h"

namespace restride::testing {
namespace {

using namespace cpu;
using ::testing::ElementsAre;
using Lines = std::set<uintptr_t>;

constexpr Fetching in_parts{Into::l2, {}, 32 << 10};
constexpr Fetching in_order{Into::l1, Into::passing};

uintptr_t line_of(const void* address) { return reinterpret_cast<uintptr_t>(address) / line_bytes; }

Lines lines_in(Footprint& footprint) {
  Lines lines;
  for (const Sequences& sequences : footprint.sequences()) {
    for (int64_t at = 0; at < sequences.bytes; at += sequences.stride) {
      for (const uintptr_t start : sequences.starts) lines.insert((start + at) / line_bytes);
    }
  }
  return lines;
}

TEST(Cover, JoinsLoopsThatSkipNoLine) {
  const Steps loops[] = {{10, 4}, {3, -50}, {7, 1000}, {5, 0}};
  const Cover cover(4, loops);
  EXPECT_EQ(cover.start, -100);
  EXPECT_EQ(cover.bytes, 140);
  EXPECT_EQ(cover.runs, 7);
  EXPECT_EQ(Cover(4, loops, 860).runs, 7);
  EXPECT_EQ(Cover(4, loops, 861).bytes, 6140);
}

TEST(Footprint, HasEveryLineOfRunsThatStartAnywhere) {
  const auto footprint = std::make_unique<Footprint>();
  footprint->clear(4096, in_parts);
  const int64_t offsets[] = {0, 640 + 60, 1280, 1920, 6400 + 63};
  footprint->add(reinterpret_cast<const std::byte*>(64), offsets, 5, 8);
  EXPECT_THAT(lines_in(*footprint), ElementsAre(1, 2, 11, 12, 21, 22, 31, 32, 101, 102, 103, 104));
}

TEST(Footprint, FetchesLongRunsTogetherAsFourParts) {
  const auto footprint = std::make_unique<Footprint>();
  for (int64_t count = 1; count <= 12; ++count) {
    footprint->clear(4096, in_parts);
    Lines wanted;
    for (int64_t i = 1; i <= count; ++i) {
      const auto* const start = reinterpret_cast<const std::byte*>(100'003 * i);
      const int64_t bytes = 4096 + i * i * 97;
      footprint->add(start, bytes);
      for (auto line = line_of(start); line <= line_of(start + bytes - 1); ++line) {
        wanted.insert(line);
      }
    }
    const Lines lines = lines_in(*footprint);
    EXPECT_TRUE(std::ranges::includes(lines, wanted)) << count;
    EXPECT_LE(lines.size(), wanted.size() + 4 * count);
    if (count < 4) continue;
    const auto& starts = footprint->sequences().front().starts;
    EXPECT_GT(starts[3] - starts[0], 100'000U) << "they start in one run";
  }
}

TEST(Footprint, LeavesOutWhatDoesNotFit) {
  const auto footprint = std::make_unique<Footprint>();
  footprint->clear(4096, in_parts);
  const Steps loops[] = {{1000, 128}, {1000, 256000}};
  footprint->add(reinterpret_cast<const std::byte*>(64), Cover(4, loops));
  EXPECT_EQ(footprint->sequences().size(), Footprint::capacity);
  footprint->prefetcher(1).finish();
}

// Each source element holds its index, so what a tile writes tells what it read.
void expect_footprints_cover_tiles(const Copy& copy, const Settings& settings) {
  const GuardedTensor src(copy.src, 16);
  const GuardedTensor dst(copy.dst, 48);
  const std::span in(static_cast<int32_t*>(src.view().data), copy.src.count());
  const std::span out(static_cast<int32_t*>(dst.view().data), copy.src.count());
  std::iota(in.begin(), in.end(), 0);
  const Choices choices(describe_permute({&src.view(), 1}, copy.perm, {&dst.view(), 1}).batch,
                        settings, Form::plain);
  const Choice& choice = choices[0];
  if (choice.option.method != settings.forcing.method) return;

  Workspace& workspace = Workspace::current();
  workspace.prefetcher = {};
  workspace.epilogue.prepare(*settings.kernels, choice.src, choice.dst, 1, 0);
  const bool streams = choice.option.policy.stream;
  size_t fetched = 0;
  size_t needed = 0;
  for (int64_t index = 0; index < choice.tile_count; ++index) {
    const Tile tile{std::as_bytes(in).data(), std::as_writable_bytes(out).data(), index, streams};
    workspace.footprint.clear(4096, index % 2 == 0 ? in_parts : in_order);
    workspace.footprint.fetches_lines = true;
    choice.candidate->footprint(tile, workspace);
    const Lines lines = lines_in(workspace.footprint);
    std::ranges::fill(out, -1);
    choice.candidate->run(tile, workspace);
    if (streams) settings.kernels->streaming.finish(workspace.joints);
    Lines touched;
    for (const int32_t& value : out) {
      if (value < 0) continue;
      touched.insert(line_of(&in[value]));
      if (!streams) touched.insert(line_of(&value));
    }
    ASSERT_TRUE(std::ranges::includes(lines, touched)) << "tile " << index;
    fetched += lines.size();
    needed += touched.size();
  }
  EXPECT_LT(fetched, 2 * needed);
}

TEST(Footprint, OfEachMethodCoversWhatItsTilesTouchAndLittleMore) {
  const std::pair<Dims, Dims> cases[] = {{{96, 80}, {1, 0}},        {{131, 67}, {1, 0}},
                                         {{12, 40, 16}, {2, 1, 0}}, {{20, 9, 24}, {1, 0, 2}},
                                         {{5, 37, 16}, {0, 2, 1}},  {{5000}, {0}},
                                         {{9, 11}, {1, 0}},         {{4, 32, 20}, {0, 2, 1}}};
  size_t size = 0;
  for (const auto& [shape, perm] : cases) {
    for (const Method* const method : methods()) {
      for (const bool stream : {false, true}) {
        const Settings settings{
            &all_kernels().front(), &tiny_tuning(), {method, ++size % size_count, true, stream}};
        const Copy copy = dense_copy(shape, perm, DType::int32, DType::int32);
        SCOPED_TRACE(to_text(settings) + describe({{copy}}));
        expect_footprints_cover_tiles(copy, settings);
      }
    }
  }
}

TEST(Footprint, OfSlabsLeadsByLessThanATileAndMissesNoLine) {
  Tuning tuning = tiny_tuning();
  tuning.profile.slab_lead_bytes = 512;
  const Settings settings{&all_kernels().front(), &tuning, {&direct_method, 2, true, false}};
  const Copy copy = dense_copy({600, 8, 8}, {0, 2, 1}, DType::int32, DType::int32);
  const GuardedTensor src(copy.src, 0);
  const GuardedTensor dst(copy.dst, 0);
  const Choices choices(describe_permute({&src.view(), 1}, copy.perm, {&dst.view(), 1}).batch,
                        settings, Form::plain);
  const Choice& choice = choices[0];
  ASSERT_GE(choice.tile_count, 16);

  auto* const in = static_cast<std::byte*>(src.view().data);
  auto* const out = static_cast<std::byte*>(dst.view().data);
  Workspace& workspace = Workspace::current();
  Lines all;
  for (int64_t index = 0; index < choice.tile_count; ++index) {
    workspace.footprint.clear(4096, in_order);
    workspace.footprint.fetches_lines = true;
    choice.candidate->footprint({in, out, index, false, index > 0, index + 1 < choice.tile_count},
                                workspace);
    Lines lines = lines_in(workspace.footprint);
    // It is fetched while the first tile moves.
    if (index == 1) {
      EXPECT_EQ(*lines.begin(), line_of(std::min(in, out) + 512));
    }
    all.merge(lines);
  }
  for (int64_t at = 0; at < copy.src.count() * 4; at += line_bytes) {
    ASSERT_TRUE(all.contains(line_of(in + at)) && all.contains(line_of(out + at))) << at;
  }
}

}  // namespace
}  // namespace restride::testing
