#include "cpu/threads/count.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>

#include "cpu/threads/host.h"

namespace restride::cpu {
namespace {

// Each is 0 until it is first needed. The setting is -1 if there is none.
std::atomic<int> setting{0};
std::atomic<int> own_count{0};   // With no threads of the host's.
std::atomic<int> host_limit{0};  // OpenMP knows nothing of quotas.
thread_local int limit_here = max_threads;

int cores_by_affinity() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

// The cores that one cgroup's quota pays for, rounded up. Version 2 keeps the quota and its period
// in one file, version 1 in two; "max" and -1 mean no quota.
int64_t cores_by_quota_in(const std::string& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream("/sys/fs/cgroup" + folder + "/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu" + folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu" + folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota + period - 1) / period : max_threads;
}

// A quota on this process's cgroup, or on any above it, binds.
int cores_by_quota() {
  int64_t cores = std::min<int64_t>(cores_by_quota_in(""), max_threads);
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {  // "id:controllers:/path"
    const size_t path = line.find(":/");
    if (path == std::string::npos) continue;
    if (!line.starts_with("0::") && line.find("cpu") > path) continue;
    for (std::string folder = line.substr(path + 1); folder.size() > 1;) {
      cores = std::min(cores, cores_by_quota_in(folder));
      folder.resize(folder.rfind('/'));
    }
  }
  return static_cast<int>(cores);
}

// OpenMP allows a list, such as "4,2", whose first number is for the outermost level.
int count_in(const char* variable, int otherwise) {
  const char* const text = std::getenv(variable);
  const long count = text == nullptr ? 0 : std::strtol(text, nullptr, 10);
  return count > 0 ? static_cast<int>(std::min<long>(count, max_threads)) : otherwise;
}

int read_once(std::atomic<int>& value, int (*read)()) {
  if (int unread = 0; value == 0) value.compare_exchange_strong(unread, read());
  return value;
}

}  // namespace

int usable_cores() { return std::max(1, std::min(cores_by_affinity(), cores_by_quota())); }

int thread_setting() {
  const int count = read_once(setting, [] { return count_in("RESTRIDE_NUM_THREADS", -1); });
  if (count > 0) return count;
  if (const ThreadPool* const pool = host_pool()) {
    const int most = read_once(
        host_limit, [] { return std::max(cores_by_quota(), count_in("OMP_NUM_THREADS", 1)); });
    return std::clamp(pool->size(), 1, most);
  }
  return read_once(own_count, [] { return count_in("OMP_NUM_THREADS", usable_cores()); });
}

void set_thread_setting(int count) {
  setting = count;
  own_count = host_limit = 0;
}

int thread_count() { return std::min(thread_setting(), limit_here); }

ThreadLimit::ThreadLimit(int limit) : outer_(limit_here) {
  limit_here = std::clamp(limit, 1, outer_);
}

ThreadLimit::~ThreadLimit() { limit_here = outer_; }

}  // namespace restride::cpu
