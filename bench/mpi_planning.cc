// Times the building of a distributed plan on one rank of a simulated job. It needs no MPI.
//
// The time should follow the number of the rank's partners, and not that of all ranks.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <memory>

#include "restride/detail/dist.h"

namespace {

using namespace restride;
using namespace restride::mpi::detail;

// One rank of many. The others agree to everything, at once.
class LoneRank final : public Transport {
 public:
  explicit LoneRank(int size) : size_(size) {}

  int rank() const override { return 1; }
  int size() const override { return size_; }
  void take_maximum(std::span<int64_t>) override {}
  void sum_on_machine(std::span<int64_t>) override {}
  void start(Direction, std::span<const Message>) override {}
  void wait(Direction) override {}

 private:
  int size_;
};

double best_microseconds(const Dims& perm, const Dims& grid) {
  using Clock = std::chrono::steady_clock;
  constexpr int rounds = 15;
  const Dims shape = {65536, 65536, 65536};
  const auto rank = std::make_shared<LoneRank>(grid[0] * grid[1] * grid[2]);

  auto best = Clock::duration::max();
  for (int round = 0; round < rounds; ++round) {
    const auto start = Clock::now();
    const DistPlan plan(rank, shape, perm, DType::complex128, {.src_grid = grid, .dst_grid = grid});
    best = std::min(best, Clock::now() - start);
  }
  return std::chrono::duration<double, std::micro>(best).count();
}

}  // namespace

int main() {
  std::printf("Planning on one rank of a simulated job. In brackets, its partners.\n");
  std::printf("%6s%24s%24s%24s\n", "ranks", "blocks", "pencils", "slabs");
  for (const int side : {4, 16, 64, 256}) {
    const int ranks = side * side;
    std::printf("%6d%13.0f us (%5d)%13.0f us (%5d)%13.0f us (%5d)\n", ranks,
                best_microseconds({1, 0, 2}, {side, side, 1}), 1,
                best_microseconds({0, 2, 1}, {side, side, 1}), side - 1,
                best_microseconds({1, 0, 2}, {ranks, 1, 1}), ranks - 1);
  }
}
