// How many threads a call may use.
#pragma once

namespace restride::cpu {

inline constexpr int max_threads = 1024;

/// The cores that this process's affinity and cgroup quota allow.
int usable_cores();

/// What get_num_threads tells.
int thread_setting();
/// 0 goes back to the default, and reads the environment again.
void set_thread_setting(int count);

/// The setting, lowered by any ThreadLimit of the calling thread.
int thread_count();

/// While it lives, calls from this thread use at most `limit` threads.
class ThreadLimit {
 public:
  explicit ThreadLimit(int limit);
  ~ThreadLimit();
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;

 private:
  int outer_;
};

}  // namespace restride::cpu
