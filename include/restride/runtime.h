// Settings and facts of the whole process.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "restride/export.h"

namespace restride {

/// The most threads that one call on the CPU uses, its caller included. The default is
/// RESTRIDE_NUM_THREADS; else the size of the program's pool or OpenMP team; else OMP_NUM_THREADS;
/// else the cores that affinity and cgroups allow.
RESTRIDE_API int get_num_threads();
/// Throws Error unless 1 <= count <= 1024.
RESTRIDE_API void set_num_threads(int count);

/// Threads of the program's own, for calls to run on. Many threads may use it at once.
class ThreadPool {
 public:
  using Task = void (*)(void* argument);

  /// How many threads it can put to work at once, the caller included.
  virtual int size() const noexcept = 0;
  /// Calls the task on up to `count` threads, which may include this one, and waits for those
  /// calls. They share the work and never wait for each other, so any number of them will do.
  virtual void run(int count, Task task, void* argument) noexcept = 0;

 protected:
  ~ThreadPool() = default;
};

/// Null goes back to the usual threads, as does a forked child. The pool outlives its calls.
RESTRIDE_API void set_thread_pool(ThreadPool* pool) noexcept;

struct BuildInfo {
  std::string version;
  std::string simd;                   ///< The instruction set in use; "none" without Highway.
  std::vector<std::string> backends;  ///< The kinds of device that this build can drive.
};

RESTRIDE_API BuildInfo build_info();

/// Counts the work of all threads, from its construction until stop() or its destruction.
class RESTRIDE_API Profile {
 public:
  struct Counts {
    int64_t copies = 0;    ///< Passes over memory: one for a whole batch.
    int64_t launches = 0;  ///< GPU kernel launches.
    int64_t bytes = 0;     ///< Bytes read plus bytes written.
  };

  Profile() noexcept;
  ~Profile() { stop(); }
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;

  Counts counts() const noexcept;
  void stop() noexcept;

 private:
  Counts start_;
  std::optional<Counts> end_;
};

}  // namespace restride
