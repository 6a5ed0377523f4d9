// Threads, fork(), shortages and exit: right values or a clean error, and never a hang.
#include <gmock/gmock.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <functional>
#include <latch>
#include <thread>

#include "cpu/threads/count.h"
#include "engine/arrays.h"
#include "engine/shortage.h"
#include "support/settings.h"

namespace restride::testing {
namespace {

#if defined(RESTRIDE_EMULATED)
constexpr const char* why_no_fork = "qemu 7.2 aborts when a forked child starts threads";
#elif defined(__SANITIZE_THREAD__)
constexpr const char* why_no_fork = "TSan cannot start threads after a fork";
#elif defined(__SANITIZE_ADDRESS__) && !defined(__clang__)
constexpr const char* why_no_fork = "a child may inherit a lock that GCC's ASan holds";
#else
constexpr const char* why_no_fork = nullptr;
#endif

// A transpose with a known result, which the fixture makes large enough for four threads.
struct Job {
  static constexpr int64_t n = 160;

  Job() {
    for (int64_t at = 0; at < n * n; ++at) expected[at] = in[at % n * n + at / n];
  }

  bool runs_right(const Plan* plan = nullptr) {
    std::ranges::fill(out, -1);
    plan ? plan->run(src, dst) : permute_copy(src, {1, 0}, dst);
    return out == expected;
  }

  Floats in = counting(n * n);
  Floats out = Floats(n * n);
  Floats expected = Floats(n * n);
  View src = dense(in, {n, n});
  View dst = dense(out, {n, n});
};

// The wait status of a forked child that runs `body`: 0 if that returns true. One that hangs is
// ended by SIGALRM, whose status is 14.
int status_of_child(const std::function<bool()>& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    _exit(body() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

void in_parallel(int count, const std::function<void()>& body) {
  std::latch start(count);
  std::vector<std::jthread> threads(count);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      start.arrive_and_wait();
      body();
    });
  }
}

class Process : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_THAT(Plan::permute({&job.src, 1}, {1, 0}).explain(), ::testing::HasSubstr("threads: 4"));
  }

  Job job;

 private:
  UseSettings use_{{cpu::usual_settings().kernels, &tiny_tuning()}, 4};
};

TEST_F(Process, ManyThreadsRunOnePlanFromItsFirstUse) {
  for (int round = 0; round < 4; ++round) {
    const Plan plan = Plan::permute({&job.src, 1}, {1, 0});
    in_parallel(8, [&] {
      Job own;
      for (int run = 0; run < 5; ++run) EXPECT_TRUE(own.runs_right(&plan));
    });
  }
}

TEST_F(Process, ManyThreadsMakeOneShotCallsWhileSettingsChange) {
  const Profile profile;
  in_parallel(6, [] {
    Job own;
    for (int run = 0; run < 10; ++run) {
      set_num_threads(1 + run % 5);
      const Profile other;
      EXPECT_TRUE(own.runs_right());
    }
  });
  EXPECT_EQ(profile.counts().copies, 60);
}

TEST_F(Process, ForkAfterAThreadedCall) {
  if (why_no_fork) GTEST_SKIP() << why_no_fork;
  ASSERT_TRUE(job.runs_right());
  const auto runs_on_new_threads = [&] {
    thread_supply.ration(2, 1);
    return job.runs_right() && thread_supply.restore();
  };
  EXPECT_EQ(status_of_child(runs_on_new_threads), 0);
  EXPECT_TRUE(job.runs_right());
}

TEST_F(Process, ForkDuringAThreadedCall) {
  if (why_no_fork) GTEST_SKIP() << why_no_fork;
  const Plan plan = Plan::permute({&job.src, 1}, {1, 0});
  std::latch running(1);
  const std::jthread busy([&](const std::stop_token& stop) {
    Job own;
    running.count_down();
    while (!stop.stop_requested()) plan.run(own.src, own.dst);
    EXPECT_TRUE(own.runs_right(&plan));
  });
  running.wait();
  for (int round = 0; round < 20; ++round) {
    ASSERT_EQ(status_of_child([&] { return job.runs_right(&plan) && job.runs_right(); }), 0);
  }
}

TEST_F(Process, ThreadsThatCannotBeCreatedAreDoneWithout) {
  // More than any other test asks for, so that the pool has to grow.
  set_num_threads(12);
  for (const int granted : {0, 1}) {
    thread_supply.ration(granted, INT64_MAX);
    EXPECT_TRUE(job.runs_right());
    EXPECT_TRUE(thread_supply.restore());
  }
  EXPECT_TRUE(job.runs_right());
}

// Refuses each allocation of a call in turn, alone and with all that follow it. Each try is on a
// new thread, which has no workspace and no cached plan yet.
void expect_all_or_nothing(Job& job, const std::function<void()>& call) {
  const auto try_with = [&](int64_t granted, int64_t refused) {
    job.out = job.in;
    bool threw = true;
    memory_supply.ration(granted, refused);
    try {
      call();
      threw = false;
    } catch (const std::bad_alloc&) {
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::memory);
    }
    const bool ran_out = memory_supply.restore();
    EXPECT_TRUE(job.out == (threw ? job.in : job.expected)) << "after " << granted;
    if (threw) call();
    EXPECT_TRUE(job.out == job.expected) << "again after " << granted;
    return ran_out;
  };
  for (const int64_t refused : {int64_t{1}, INT64_MAX}) {
    int64_t granted = 0;
    for (bool ran_out = true; ran_out; ++granted) {
      std::thread([&] { ran_out = try_with(granted, refused); }).join();
    }
    EXPECT_GT(granted, 3);
  }
}

TEST_F(Process, AFailedAllocationWritesNothing) {
  expect_all_or_nothing(job, [&] { permute_copy(job.src, {1, 0}, job.dst); });
}

TEST_F(Process, AFailedAllocationWritesNothingInPlace) {
  expect_all_or_nothing(job, [&] { permute_copy(job.dst, {1, 0}, job.dst); });
}

TEST_F(Process, AFailedAllocationWritesNoBlock) {
  constexpr int64_t n = Job::n;
  const Block halves[] = {{{50, n}, 0, 0, {}, {n, 1}}, {{n - 50, n}, 50 * n, 50, {}, {n, 1}}};
  expect_all_or_nothing(job, [&] {
    Plan::from_blocks(halves, {1, 0}, DType::float32).bind({&job.src, 1}, {&job.dst, 1}).run();
  });
}

// Starts so many threads for each call, and does no work on the caller's.
class CountingPool final : public ThreadPool {
 public:
  explicit CountingPool(int started) : started_(started) {}

  int size() const noexcept override { return 2; }
  void run(int count, Task task, void* argument) noexcept override {
    counts.push_back(count);
    in_parallel(started_, [=] { task(argument); });
  }

  std::vector<int> counts;

 private:
  int started_;
};

TEST_F(Process, ALentPoolDoesTheWorkWithAnyNumberOfThreads) {
  for (const int started : {0, 1, 4}) {
    CountingPool pool(started);
    set_thread_pool(&pool);
    EXPECT_TRUE(job.runs_right());
    set_thread_pool(nullptr);
    EXPECT_TRUE(job.runs_right());
    EXPECT_THAT(pool.counts, ::testing::ElementsAre(4));
  }
}

TEST_F(Process, AForkedChildLeavesALentPoolBehind) {
  if (why_no_fork) GTEST_SKIP() << why_no_fork;
  CountingPool pool(1);
  set_thread_pool(&pool);
  EXPECT_EQ(status_of_child([&] { return job.runs_right() && pool.counts.empty(); }), 0);
  set_thread_pool(nullptr);
}

TEST(DefaultThreads, FollowALentPool) {
  const auto follows = [] {
    CountingPool pool(1);
    setenv("RESTRIDE_NUM_THREADS", "", 1);
    setenv("OMP_NUM_THREADS", "9", 1);
    cpu::set_thread_setting(0);
    set_thread_pool(&pool);
    return get_num_threads() == 2;
  };
  EXPECT_EQ(status_of_child(follows), 0);
}

TEST(DefaultThreads, ComeFromTheEnvironmentOrElseTheUsableCores) {
  const auto default_is = [](int expected, const char* ours, const char* openmp) {
    return 0 == status_of_child([=] {
             cpu_set_t one_core{};
             CPU_SET(sched_getcpu(), &one_core);
             sched_setaffinity(0, sizeof one_core, &one_core);
             setenv("RESTRIDE_NUM_THREADS", ours, 1);
             setenv("OMP_NUM_THREADS", openmp, 1);
             cpu::set_thread_setting(0);
             return get_num_threads() == expected;
           });
  };
  EXPECT_TRUE(default_is(7, "7", "5"));
  EXPECT_TRUE(default_is(5, "", "5,2"));
  EXPECT_TRUE(default_is(1024, "99999999999999999999", ""));
  EXPECT_TRUE(default_is(1, "-3", "many"));
}

TEST(Memory, NoMethodAllocatesOnceItMoves) {
  constexpr int64_t rank = 14;
  Floats in = counting(1 << rank), out(in.size());
  Dims reversed;
  for (int64_t k = rank; k-- > 0;) reversed.push_back(k);
  const View src = dense(in, Dims(rank, 2)), dst = dense(out, Dims(rank, 2));
  for (const cpu::Method* const method : cpu::methods()) {
    const UseSettings use({cpu::usual_settings().kernels, &tiny_tuning(), {method, {}, true}}, 1);
    const BoundPlan bound = Plan::permute({&src, 1}, reversed).bind({&src, 1}, {&dst, 1});
    bound.run();
    memory_supply.ration(0, 0);
    bound.run();
    EXPECT_FALSE(memory_supply.restore()) << method->name;
    EXPECT_EQ(out[1], 1 << (rank - 1));
  }
}

}  // namespace
}  // namespace restride::testing
