#include "cpu/caches.h"

#include <algorithm>
#include <atomic>
#include <fstream>
#include <string>

namespace restride::cpu {
namespace {

// For systems that do not tell.
constexpr int64_t usual_l2_bytes = int64_t{512} << 10;
constexpr int64_t usual_last_bytes = int64_t{32} << 20;
// A larger cache is shared by so many cores that one batch cannot count on it.
constexpr int64_t most_last_bytes = int64_t{64} << 20;

// 0 until first needed. Threads that race to fill them store the same values.
std::atomic<int64_t> l2_bytes{0};
std::atomic<int64_t> last_bytes{0};

void read_cache_sizes() {
  int64_t l2 = usual_l2_bytes;
  int64_t last = usual_last_bytes;
  // Not sysconf, which on AMD adds up last-level caches that no core shares.
  for (int index = 0;; ++index) {
    const std::string folder = "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index);
    int level = 0;
    int64_t kibibytes = 0;
    if (!(std::ifstream(folder + "/level") >> level)) break;
    if (!(std::ifstream(folder + "/size") >> kibibytes) || kibibytes <= 0) continue;
    if (level == 2) l2 = kibibytes << 10;
    if (level >= 2) last = kibibytes << 10;
  }
  l2_bytes = l2;
  last_bytes = std::min(last, most_last_bytes);
}

}  // namespace

CachePolicy cache_policy(int64_t bytes) {
  if (last_bytes == 0) read_cache_sizes();
  return {.prefetch = bytes > l2_bytes, .stream = bytes > last_bytes / 2};
}

void pretend_cache_bytes(int64_t bytes) {
  l2_bytes = bytes;
  last_bytes = bytes;
}

}  // namespace restride::cpu
