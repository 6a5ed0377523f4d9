#include "cpu/threads/pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <new>
#include <thread>

namespace restride::cpu {
namespace {

// Waking a sleeping thread takes tens of microseconds. Spinning for about that long first keeps
// calls in a loop fast, and wastes little otherwise.
constexpr std::chrono::microseconds spin_time{50};

template <class Done>
bool spin_until(Done done) {
  const auto deadline = std::chrono::steady_clock::now() + spin_time;
  while (!done()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
  }
  return true;
}

// Never destroyed, and its threads are detached, so exit has nothing to wait for.
class Pool {
 public:
  void run(int helpers, ThreadPool::Task task, void* argument) {
    Job job{task, argument, helpers};
    {
      const std::lock_guard lock(mutex_);
      grow(helpers);
      job.next = jobs_;
      jobs_ = &job;
      open_seats_ += helpers;
    }
    for (int i = 0; i < helpers; ++i) work_posted_.notify_one();
    task(argument);

    std::unique_lock lock(mutex_);
    Job** link = &jobs_;
    while (*link != &job) link = &(*link)->next;
    *link = job.next;
    open_seats_ -= job.seats;
    lock.unlock();

    const auto helpers_left = [&job] { return job.working == 0; };
    if (spin_until(helpers_left)) return;
    lock.lock();
    helper_left_.wait(lock, helpers_left);
  }

 private:
  struct Job {
    ThreadPool::Task task;
    void* argument;
    int seats;  // How many more helpers may join.
    std::atomic<int> working{0};
    Job* next = nullptr;
  };

  void grow(int wanted) {
    if (threads_ >= wanted) return;
    // New threads inherit this mask, which leaves signals to the program's own threads.
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    for (pthread_t thread; threads_ < wanted; ++threads_) {
      const auto start = [](void* pool) -> void* { static_cast<Pool*>(pool)->serve(); };
      if (pthread_create(&thread, nullptr, start, this) != 0) break;
      pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  [[noreturn]] void serve() {
    const auto seat_open = [this] { return open_seats_ > 0; };
    for (;;) {
      spin_until(seat_open);
      std::unique_lock lock(mutex_);
      work_posted_.wait(lock, seat_open);
      Job* job = jobs_;
      while (job->seats == 0) job = job->next;
      --job->seats;
      --open_seats_;
      ++job->working;
      lock.unlock();

      job->task(job->argument);

      lock.lock();
      --job->working;  // The job may be gone from here on.
      lock.unlock();
      helper_left_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable work_posted_;
  std::condition_variable helper_left_;
  Job* jobs_ = nullptr;
  std::atomic<int> open_seats_{0};  // Of all jobs. Atomic only so that spinning can read it.
  int threads_ = 0;
};

std::atomic<Pool*> current{nullptr};

// A forked child has none of the threads, and may see the mutex held. It leaves that pool behind.
[[maybe_unused]] const int forget_on_fork =
    pthread_atfork(nullptr, nullptr, [] { current = nullptr; });

// Null if there is no memory for one.
Pool* pool() {
  if (Pool* const existing = current) return existing;
  Pool* const created = new (std::nothrow) Pool;
  if (Pool* none = nullptr; !current.compare_exchange_strong(none, created)) delete created;
  return current;
}

}  // namespace

void run_on_own_threads(int count, ThreadPool::Task task, void* argument) noexcept {
  Pool* const threads = pool();
  threads != nullptr ? threads->run(count - 1, task, argument) : task(argument);
}

}  // namespace restride::cpu
