// How many threads a call may use.
#pragma once

namespace restride::cpu {

inline constexpr int max_threads = 1024;

/// The cores that this process's affinity and cgroup quota allow.
int usable_cores();

/// The process-wide setting behind get_num_threads.
int thread_setting();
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
