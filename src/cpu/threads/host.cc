#include "cpu/threads/host.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <climits>
#include <cstdio>
#include <cstring>

#include "cpu/threads/pool.h"

namespace restride::cpu {
namespace {

std::atomic<ThreadPool*> lent{nullptr};
std::atomic<bool> forked{false};
thread_local int seat = 0;  // Or 0 if the thread has none yet.

[[maybe_unused]] const int forget_on_fork = pthread_atfork(nullptr, nullptr, [] {
  lent = nullptr;
  forked = true;
});

// The kernel's own record, which also tells of a fork before this library was loaded.
bool was_forked() {
  constexpr unsigned forked_without_exec = 0x40;
  char text[256] = {};  // "id (name) state", five numbers, and the flags.
  const int file = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
  const bool is_read = read(file, text, sizeof text - 1) > 0;
  close(file);
  unsigned flags = 0;
  return !is_read ||
         // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel wrote it.
         std::sscanf(std::strrchr(text, ')'), ") %*c %*d %*d %*d %*d %*d %u", &flags) != 1 ||
         (flags & forked_without_exec) != 0;
}

// The runtime that the program's own parallel loops resolve to. GCC's, LLVM's and Intel's all have
// GCC's entry point.
class OpenMp final : public ThreadPool {
 public:
  // A runtime may be loaded at any time, but looking for one takes microseconds.
  bool is_loaded() {
    if (parallel_ != nullptr) return true;
    const auto now = std::chrono::steady_clock::now();
    if (now < next_look_.load()) return false;
    next_look_ = now + std::chrono::milliseconds(10);
    void* const max_threads = dlsym(RTLD_DEFAULT, "omp_get_max_threads");
    if (max_threads == nullptr) return false;
    if (was_forked()) forked = true;
    max_threads_ = reinterpret_cast<Number>(max_threads);
    thread_number_ = reinterpret_cast<Number>(dlsym(RTLD_DEFAULT, "omp_get_thread_num"));
    parallel_ = reinterpret_cast<Parallel>(dlsym(RTLD_DEFAULT, "GOMP_parallel"));
    return parallel_ != nullptr;
  }

  int size() const noexcept override { return max_threads_.load()(); }

  void run(int count, Task task, void* argument) noexcept override {
    // libgomp would wait for ever for the threads that a fork left behind.
    if (forked) return run_on_own_threads(count, task, argument);
    struct Team {
      Task task;
      void* argument;
      int count;
      Number thread_number;
    } team{task, argument, count, thread_number_};
    const auto join = [](void* shared) {
      const Team& team = *static_cast<Team*>(shared);
      seat = team.thread_number();
      if (seat < team.count) team.task(team.argument);
    };
    // libgomp ends the threads that a smaller team leaves out.
    parallel_.load()(join, &team, std::max(count, size()), 0);
  }

 private:
  using Number = int (*)();
  using Parallel = void (*)(Task task, void* argument, unsigned threads, unsigned flags);

  std::atomic<Number> max_threads_{nullptr};
  std::atomic<Number> thread_number_{nullptr};
  std::atomic<Parallel> parallel_{nullptr};
  std::atomic<std::chrono::steady_clock::time_point> next_look_{};
};

constinit OpenMp openmp;

}  // namespace

void lend_pool(ThreadPool* pool) noexcept { lent = pool; }

ThreadPool* host_pool() noexcept {
  if (ThreadPool* const pool = lent) return pool;
  return openmp.is_loaded() ? &openmp : nullptr;
}

int helper_seat() noexcept {
  static constinit std::atomic<unsigned> seated{0};
  if (seat == 0) seat = static_cast<int>(1 + seated++ % INT_MAX);
  return seat;
}

}  // namespace restride::cpu
