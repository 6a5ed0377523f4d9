#include "dist/simulated_ranks.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

namespace restride::dist {
namespace {

using mpi::detail::Direction;
using mpi::detail::Message;
using Lock = std::unique_lock<std::mutex>;

// Unwinds a blocked rank. It is no std::exception, so that nothing under test catches it.
struct Deadlock {};

template <class T>
struct BothWays {
  T& operator[](Direction direction) { return direction == Direction::send ? send : receive; }

  T send{};
  T receive{};
};

struct World {
  explicit World(int size) : size(size), running(size), unmatched(size) {}

  // Something happened that may unblock a rank.
  void wake() {
    blocked = 0;
    ++events;
    changed.notify_all();
  }

  void block_until(Lock& lock, const std::function<bool()>& ready) {
    while (!ready()) {
      if (traffic.deadlocked || ++blocked == running) {
        traffic.deadlocked = true;
        wake();
        throw Deadlock{};
      }
      changed.wait(lock, [&, seen = events] { return events != seen; });
    }
  }

  const int size;
  std::mutex mutex;
  std::condition_variable changed;
  int running;
  int blocked = 0;
  int64_t events = 0;
  Traffic traffic;

  std::map<std::pair<int, int>, BothWays<std::deque<Message>>> links;  // By (sender, receiver).
  std::vector<BothWays<int>> unmatched;                                // By rank.

  int arrived = 0;
  int64_t reductions = 0;
  std::vector<int64_t> partial;
  std::vector<int64_t> reduced;
};

class SimulatedTransport final : public mpi::detail::Transport {
 public:
  SimulatedTransport(World& world, int rank) : world_(world), rank_(rank) {}

  int rank() const override { return rank_; }
  int size() const override { return world_.size; }

  void take_maximum(std::span<int64_t> values) override {
    reduce(values, [](int64_t a, int64_t b) { return std::max(a, b); });
  }
  void sum_on_machine(std::span<int64_t> values) override { reduce(values, std::plus()); }

  void start(Direction direction, std::span<const Message> messages) override {
    const Lock lock(world_.mutex);
    for (const Message& message : messages) {
      const bool sends = direction == Direction::send;
      const int from = sends ? rank_ : message.peer;
      const int to = sends ? message.peer : rank_;
      world_.links[{from, to}][direction].push_back(message);
      ++world_.unmatched[rank_][direction];
      in_flight_[direction] += message.bytes;
      deliver(from, to);
    }
    int64_t& most = world_.traffic.most_bytes_in_flight;
    most = std::max(most, in_flight_.send + in_flight_.receive);
    world_.wake();
  }

  void wait(Direction direction) override {
    Lock lock(world_.mutex);
    world_.block_until(lock, [&] { return world_.unmatched[rank_][direction] == 0; });
    in_flight_[direction] = 0;
  }

 private:
  void deliver(int from, int to) {
    auto& [sends, receives] = world_.links[{from, to}];
    if (sends.empty() || receives.empty()) return;
    EXPECT_EQ(sends.front().bytes, receives.front().bytes);
    const int bytes = std::min(sends.front().bytes, receives.front().bytes);
    if (!world_.traffic.deadlocked) std::memcpy(receives.front().data, sends.front().data, bytes);
    sends.pop_front();
    receives.pop_front();
    --world_.unmatched[from].send;
    --world_.unmatched[to].receive;
    ++world_.traffic.messages;
    world_.traffic.bytes += bytes;
  }

  void reduce(std::span<int64_t> values, const std::function<int64_t(int64_t, int64_t)>& combine) {
    Lock lock(world_.mutex);
    std::vector<int64_t>& partial = world_.partial;
    if (world_.arrived == 0) {
      partial.assign(values.begin(), values.end());
    } else {
      ASSERT_EQ(values.size(), partial.size());
      std::transform(values.begin(), values.end(), partial.begin(), partial.begin(), combine);
    }
    const int64_t before = world_.reductions;
    if (++world_.arrived == world_.size) {
      world_.reduced = partial;
      world_.arrived = 0;
      ++world_.reductions;
      world_.wake();
    }
    world_.block_until(lock, [&] { return world_.reductions != before; });
    std::copy(world_.reduced.begin(), world_.reduced.end(), values.begin());
  }

  World& world_;
  int rank_;
  BothWays<int64_t> in_flight_;
};

}  // namespace

Traffic run_ranks(int size, const std::function<void(const SharedTransport&)>& body) {
  World world(size);
  std::vector<std::thread> threads;
  threads.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    threads.emplace_back([&, rank] {
      try {
        body(std::make_shared<SimulatedTransport>(world, rank));
      } catch (const std::exception& error) {
        ADD_FAILURE() << "rank " << rank << " threw: " << error.what();
      } catch (const Deadlock&) {
        // Reported in the traffic.
      }
      const Lock lock(world.mutex);
      --world.running;
      world.wake();
    });
  }
  for (std::thread& thread : threads) thread.join();
  return world.traffic;
}

}  // namespace restride::dist
