// Which thread gets which part of a batch, and in what order it takes the items.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "cpu/fronts.h"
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

std::vector<size_t> order_of(Fronts fronts, size_t first, size_t count) {
  std::vector<size_t> order;
  for (size_t i = first; i < first + count; i = fronts.after(i)) order.push_back(i);
  return order;
}

TEST(Fronts, EachGoesOnWhereItsLastTurnEnded) {
  const std::vector<size_t> order{10, 11, 14, 15, 18, 19, 22, 23, 12,
                                  13, 16, 17, 20, 21, 24, 25, 26};
  EXPECT_EQ(order_of({17, 2}, 10, 17), order);
}

TEST(Fronts, TakeEveryItemOnce) {
  for (size_t count = 0; count < 60; ++count) {
    std::vector<size_t> all(count);
    std::iota(all.begin(), all.end(), 3);
    EXPECT_EQ(order_of({}, 3, count), all);
    for (const size_t turn : {1, 2, 3, 20}) {
      EXPECT_TRUE(std::ranges::is_permutation(order_of({count, turn}, 3, count), all)) << count;
    }
  }
}

}  // namespace
}  // namespace restride::cpu
