// Which thread gets which part of a batch.
#include <gtest/gtest.h>

#include <vector>

#include "cpu/threads/schedule.h"
#include "plan/describe.h"

namespace restride::cpu {
namespace {

constexpr size_t items = 960;

Schedule equal_items() {
  const View src(static_cast<void*>(nullptr), Layout::contiguous({100}, DType::float32));
  return {describe_permute(std::vector(items, src), {0}, std::nullopt).batch, 0};
}

TEST(Schedule, CountsRowsAndTheGapsOfAStep) {
  const auto cost = [](const Dims& strides) {
    const View src(static_cast<void*>(nullptr), Layout::strided({10, 400}, strides, DType::uint8));
    return Schedule(describe_permute({&src, 1}, {0, 1}, std::nullopt).batch, 0).cost();
  };
  EXPECT_EQ(cost({400, 1}), 8000);
  EXPECT_EQ(cost({450, 1}), 8000 + 9 * 256);
  EXPECT_EQ(cost({1600, 4}), 2 * 8000 + 4000);
  EXPECT_EQ(cost({1, 10}), 2 * 8000 + 9 * 32);
}

TEST(Pieces, EachSeatStartsOnAStretchOfItsOwn) {
  const Schedule schedule = equal_items();
  Pieces pieces(schedule, 3, 4);
  for (const int seat : {2, 0, 1}) EXPECT_EQ(pieces.take(seat).value().from.item, seat * items / 3);
}

TEST(Pieces, TheCallersStretchIsLongerByItsHeadStart) {
  const Schedule schedule = equal_items();
  Pieces pieces(schedule, 2, 1, schedule.cost() / 4);
  EXPECT_EQ(pieces.take(1).value().from.item, items * 5 / 8);
}

TEST(Pieces, AnySeatsThatTurnUpTakeEveryItemOnce) {
  const Schedule schedule = equal_items();
  for (const int threads : {2, 3, 64, 200}) {
    for (const std::vector<int>& seats : {std::vector{0}, {1}, {0, 1, 1000}}) {
      Pieces pieces(schedule, threads, 5);
      std::vector<int> taken(items);
      for (size_t turn = 0; const auto piece = pieces.take(seats[turn % seats.size()]); ++turn) {
        for (size_t i = piece->from.item; i < piece->to.item; ++i) ++taken[i];
      }
      EXPECT_EQ(taken, std::vector(items, 1)) << threads << " threads";
    }
  }
}

}  // namespace
}  // namespace restride::cpu
