// restride/mpi.h on a real MPI, for any number of ranks. tests/dist/ has the many random cases.
#include "restride/mpi.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <numeric>
#include <string>
#include <vector>

namespace restride {
namespace {

int rank_in(MPI_Comm comm) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

int size_of(MPI_Comm comm) {
  int size = 0;
  MPI_Comm_size(comm, &size);
  return size;
}

// A box in C order, where element (i, j, k) holds i * weights[0] + j * weights[1] + ...
template <class T>
std::vector<T> ramp(const mpi::Box& box, const Dims& weights) {
  std::vector<T> values;
  for (int64_t i = box.start[0]; i < box.start[0] + box.shape[0]; ++i) {
    for (int64_t j = box.start[1]; j < box.start[1] + box.shape[1]; ++j) {
      for (int64_t k = box.start[2]; k < box.start[2] + box.shape[2]; ++k) {
        values.push_back(static_cast<T>(i * weights[0] + j * weights[1] + k * weights[2]));
      }
    }
  }
  return values;
}

void expect_round_trip(MPI_Comm comm, const Dims& shape, std::optional<int64_t> scratch) {
  const int size = size_of(comm);
  const mpi::Plan plan(shape, {2, 0, 1}, DType::float64,
                       {{size, 1, 1}, {1, 1, size}, DType::float32, scratch}, comm);
  const auto x = ramp<double>(plan.src_box(), {10000, 100, 1});

  std::vector<float> y(plan.dst_layout().count());
  const View y_view(y.data(), plan.dst_layout());
  plan.run({x.data(), plan.src_layout()}, y_view);
  EXPECT_EQ(y, ramp<float>(plan.dst_box(), {1, 10000, 100}));
  plan.run({x.data(), plan.src_layout()}, y_view, {.alpha = 3.0, .beta = -1.0});
  EXPECT_EQ(y, ramp<float>(plan.dst_box(), {2, 20000, 200}));

  std::vector<double> back(x.size());
  plan.inverse().run(y_view, {back.data(), plan.src_layout()}, {.alpha = 0.5});
  EXPECT_EQ(back, x);
}

TEST(MpiPlan, PermutesCastsScalesAndComesBack) {
  expect_round_trip(MPI_COMM_WORLD, {37, 50, 61}, std::nullopt);
  expect_round_trip(MPI_COMM_WORLD, {37, 50, 61}, 100'000);
  expect_round_trip(MPI_COMM_WORLD, {2, 3, 5}, 16);  // Some ranks have nothing.
}

TEST(MpiPlan, RunsOnPartOfTheWorld) {
  const int parity = rank_in(MPI_COMM_WORLD) % 2;
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, parity, 0, &half);
  expect_round_trip(half, {7, 5 + parity, 3}, std::nullopt);
  MPI_Comm_free(&half);
}

TEST(MpiPlan, LeavesTheCallersMessagesAlone) {
  int received = -1;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
  expect_round_trip(MPI_COMM_WORLD, {8, 8, 8}, std::nullopt);

  const int sent = 42;
  MPI_Send(&sent, 1, MPI_INT, rank_in(MPI_COMM_WORLD), 0, MPI_COMM_WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_EQ(received, sent);
}

TEST(MpiPlan, EveryRankThrowsIfTheLastHasABadTensor) {
  const int size = size_of(MPI_COMM_WORLD);
  const mpi::Plan plan({12, 12}, {1, 0}, DType::int8, {{size, 1}, {size, 1}});
  const std::vector<int8_t> x(144 / size, 1);
  std::vector<int8_t> y(x.size(), 7);
  View out(y.data(), plan.dst_layout());
  out.writable = rank_in(MPI_COMM_WORLD) != size - 1;
  try {
    plan.run({x.data(), plan.src_layout()}, out);
    ADD_FAILURE() << "nothing was thrown";
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find("read-only"), std::string::npos) << error.what();
  }
  EXPECT_EQ(y, std::vector<int8_t>(x.size(), 7));

  out.writable = true;
  plan.run({x.data(), plan.src_layout()}, out);
  EXPECT_EQ(y, x);
}

TEST(MpiPlan, RefusesTheNullCommunicator) {
  EXPECT_THROW(mpi::Plan({1}, {0}, DType::int8, {{1}, {1}}, MPI_COMM_NULL), Error);
}

// It takes 9 GiB and exactly two ranks, so only `make test-mpi-huge` runs it.
TEST(HugeMpiPlan, SendsAPartThatIntCannotCount) {
  constexpr int64_t half = (int64_t{1} << 28) + 5;  // Rank 0 has the one row, and keeps half.
  const mpi::Plan plan({1, 2 * half}, {1, 0}, DType::int64, {{2, 1}, {2, 1}});
  std::vector<int64_t> x(plan.src_layout().count());
  std::iota(x.begin(), x.end(), 0);
  std::vector<int64_t> y(half, -1);
  plan.run({x.data(), plan.src_layout()}, {y.data(), plan.dst_layout()});

  const int64_t first = rank_in(MPI_COMM_WORLD) * half;
  int64_t wrong = 0;
  for (int64_t i = 0; i < half; ++i) wrong += y[i] != first + i;
  EXPECT_EQ(wrong, 0);
}

}  // namespace
}  // namespace restride

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  testing::InitGoogleTest(&argc, argv);
  // This plan is destroyed after MPI_Finalize, as one in a user's main() often is.
  const restride::mpi::Plan late({}, {}, restride::DType::int8, {}, MPI_COMM_SELF);
  if (RUN_ALL_TESTS() != 0) MPI_Abort(MPI_COMM_WORLD, 1);
  MPI_Finalize();
}
