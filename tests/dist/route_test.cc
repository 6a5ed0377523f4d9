// The integer half of a distributed plan: boxes, routes, rounds and the share of cores.
#include "dist/route.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <vector>

#include "dist/cores.h"
#include "dist/rounds.h"
#include "restride/detail/message.h"

namespace restride::dist {
namespace {

using testing::ElementsAre;

Request request_of(const Dims& shape, const Dims& perm, const Dims& src_grid,
                   const Dims& dst_grid) {
  return {shape, perm, src_grid, dst_grid, DType::float32, DType::float32, std::nullopt};
}

std::vector<int> peers_of(std::span<const Part> parts) {
  std::vector<int> peers;
  for (const Part& part : parts) peers.push_back(part.peer);
  return peers;
}

TEST(Partition, SplitsAsArraySplitWithRanksInCOrder) {
  const Partition partition({10, 2}, {4, 3});  // Rows of 3, 3, 2, 2; columns of 1, 1, 0.
  EXPECT_EQ(partition.box_of(0), (Box{{0, 0}, {3, 1}}));
  EXPECT_EQ(partition.box_of(4), (Box{{3, 1}, {3, 1}}));
  EXPECT_EQ(partition.box_of(6), (Box{{6, 0}, {2, 1}}));
  EXPECT_EQ(partition.box_of(11), (Box{{8, 2}, {2, 0}}));
  EXPECT_EQ(partition.permuted({1, 0}).box_of(4), (Box{{1, 3}, {1, 3}}));
}

TEST(Partition, CutsAsAskingEveryRankWould) {
  for (int64_t extent = 0; extent <= 7; ++extent) {
    for (int slices = 1; slices <= 8; ++slices) {
      const Partition partition = Partition({5, extent}, {3, slices}).permuted({1, 0});
      for (int64_t start = 0; start <= extent; ++start) {
        const Box box{{start, 1}, {(extent - start + 1) / 2, 4}};
        std::vector<std::pair<int, Box>> expected;
        for (int rank = 0; rank < 3 * slices; ++rank) {
          const Box shared = intersection(box, partition.box_of(rank));
          if (count_of(shared) > 0) expected.emplace_back(rank, shared);
        }
        std::vector<std::pair<int, Box>> found;
        for (const Part& part : partition.cut(box)) found.emplace_back(part.peer, part.box);
        EXPECT_THAT(found, testing::UnorderedElementsAreArray(expected))
            << extent << " in " << slices << " slices, from " << start;
      }
    }
  }
}

TEST(Route, APencilAmong65536RanksMeetsOnlyItsRow) {
  const Request request = request_of({4099, 4100, 4101}, {0, 2, 1}, {256, 256, 1}, {256, 256, 1});
  for (const int rank : {0, 12345, 65535}) {
    const Route route = find_route(request, rank);
    ASSERT_EQ(route.sends.size(), 255U);
    ASSERT_EQ(route.receives.size(), 255U);
    int64_t sent = 0;
    for (const auto& [peer, box] : route.sends) {
      EXPECT_EQ(peer / 256, rank / 256);
      sent += count_of(box);
      // The other end expects that very box.
      const std::vector<Part> theirs = find_route(request, peer).receives;
      EXPECT_TRUE(std::ranges::any_of(theirs, [&, &box = box](const Part& part) {
        return part.peer == rank && part.box == box;
      }));
    }
    EXPECT_EQ(sent + count_of(route.kept), count_of(route.src_box));
  }
}

TEST(Route, ASlabAmong65536RanksMeetsThemAll) {
  const Route route = find_route(request_of({65536, 131072}, {1, 0}, {65536, 1}, {65536, 1}), 77);
  EXPECT_EQ(route.sends.size(), 65535U);
  EXPECT_EQ(route.receives.size(), 65535U);
  EXPECT_EQ(route.kept, (Box{{77, 154}, {1, 2}}));
}

// A planner that visited every rank would take hours here.
TEST(Route, CostsNothingForRanksThatAreNoPartners) {
  constexpr int side = 1 << 15;
  const Request request = request_of({1 << 20, 1 << 20}, {1, 0}, {side, side}, {side, side});
  for (int row = 1; row < side; row += 37) {
    const Route route = find_route(request, row * side);
    ASSERT_THAT(peers_of(route.sends), ElementsAre(row));
    ASSERT_THAT(peers_of(route.receives), ElementsAre(row));
  }
}

TEST(Route, TakesTheSourcesOrderWhereThatSavesPacking) {
  const auto src_axes = [](const Dims& src_grid, const Dims& dst_grid) {
    return find_route(request_of({4, 6, 8}, {2, 1, 0}, src_grid, dst_grid), 0).src_axes;
  };
  EXPECT_EQ(src_axes({1, 2, 1}, {1, 1, 2}), (Dims{0, 1, 2}));  // A part is one run of the source,
  EXPECT_EQ(src_axes({1, 1, 2}, {1, 2, 1}), (Dims{2, 1, 0}));  // of the result,
  EXPECT_EQ(src_axes({2, 1, 1}, {2, 1, 1}), (Dims{2, 1, 0}));  // or of neither.
}

TEST(Rounds, GroupSmallPartsAndCutLargeOnes) {
  const Part parts[] = {{1, {{0, 0}, {1, 3}}}, {2, {{1, 0}, {1, 4}}}, {3, {{2, 0}, {5, 4}}}};
  Rounds rounds(parts, {0, 1}, 0, 9);
  rounds.advance();
  EXPECT_THAT(peers_of(rounds.pieces()), ElementsAre(1, 2));
  for (const Box& piece : {Box{{2, 0}, {2, 4}}, Box{{4, 0}, {2, 4}}, Box{{6, 0}, {1, 4}}}) {
    rounds.advance();
    ASSERT_THAT(peers_of(rounds.pieces()), ElementsAre(3));
    EXPECT_EQ(rounds.pieces()[0].box, piece);
  }
  rounds.advance();
  EXPECT_TRUE(rounds.pieces().empty());
}

TEST(Rounds, CutPiecesWithLongRunsInBothTensors) {
  const auto first_piece = [](const Dims& perm, int64_t capacity) {
    const Route route = find_route(request_of({512, 512, 512}, perm, {2, 1, 1}, {2, 1, 1}), 0);
    Rounds rounds(route.sends, route.other_order, 0, capacity);
    rounds.advance();
    return rounds.pieces()[0].box.shape;
  };
  // The wire's first axis is the source's last, so one whole plane would use little of each line.
  EXPECT_EQ(first_piece({2, 1, 0}, 512 * 256), (Dims{64, 8, 256}));
  EXPECT_EQ(first_piece({2, 1, 0}, 256), (Dims{16, 1, 16}));
  EXPECT_EQ(first_piece({2, 1, 0}, 100 * 512 * 256), (Dims{100, 512, 256}));
  EXPECT_EQ(first_piece({1, 0, 2}, 512 * 256), (Dims{1, 256, 512}));
}

TEST(CoreShare, DividesEachCoreAmongTheRanksThatMayRunOnIt) {
  // Each is {ranks on each of my cores, ranks on the machine, cores that they may use together}.
  EXPECT_EQ(core_share({{1, 1, 1, 1}, 2, 8}), 4);        // Each is bound to its own socket.
  EXPECT_EQ(core_share({{3, 3, 3, 3, 3, 3}, 3, 6}), 2);  // None is bound.
  EXPECT_EQ(core_share({{4, 4}, 4, 2}), 1);              // More ranks than cores.
}

TEST(CoreShare, LeavesRoomForAQuotaAndForRanksOfOtherCommunicators) {
  EXPECT_EQ(core_share({std::vector<int64_t>(64, 2), 2, 8}), 4);
  EXPECT_EQ(core_share({std::vector<int64_t>(8, 2), 4, 8}), 2);
}

}  // namespace
}  // namespace restride::dist
