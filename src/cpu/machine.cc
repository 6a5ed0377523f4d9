#include "cpu/machine.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>

#include "cpu/lazy.h"

namespace restride::cpu {
namespace {

// For systems that do not tell.
constexpr Machine usual = {4 << 10, {32 << 10, 8}, {512 << 10, 8}, 32 << 20};
// A larger cache is shared by so many cores that one batch cannot count on it.
constexpr int64_t most_last_bytes = 64 << 20;

Machine read_machine() {
  Machine machine = usual;
  machine.page_bytes = sysconf(_SC_PAGESIZE);
#ifdef __x86_64__
  __builtin_cpu_init();
  machine.is_intel = __builtin_cpu_is("intel");
#endif
  // Not sysconf, which on AMD adds up last-level caches that no core shares.
  for (int index = 0;; ++index) {
    const std::string folder = "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index);
    const auto read = [&folder](const char* name, auto value) {
      std::ifstream(folder + name) >> value;
      return value;
    };
    const int level = read("/level", 0);
    if (level == 0) break;
    const int64_t ways = read("/ways_of_associativity", int64_t{0});
    const Cache cache{read("/size", int64_t{0}) << 10, ways > 0 ? ways : usual.l2.ways};
    if (cache.bytes <= 0 || read("/type", std::string()) == "Instruction") continue;
    if (level == 1) machine.l1 = cache;
    if (level == 2) machine.l2 = cache;
    if (level >= 2) machine.last_bytes = std::min(cache.bytes, most_last_bytes);
  }
  return machine;
}

constinit Lazy<Machine> machine;

}  // namespace

const Machine& this_machine() { return machine.get(read_machine); }

}  // namespace restride::cpu
