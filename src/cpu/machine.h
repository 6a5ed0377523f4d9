// What the system tells of this CPU's memory. Every size in the engine is a share of one of these.
#pragma once

#include <cstdint>

namespace restride::cpu {

/// On x86-64, and on Arm with 4 KiB pages.
inline constexpr int64_t huge_page_bytes = int64_t{2} << 20;

struct Cache {
  int64_t bytes;
  int64_t ways;  ///< So many lines can share a set. Addresses bytes / ways apart do.
};

struct Machine {
  int64_t page_bytes;
  Cache l1;
  Cache l2;
  int64_t last_bytes;  ///< What one batch can count on, of the last cache.
  /// Its cores stream and prefetch unlike others that have the same caches.
  bool is_intel = false;
};

/// Read on first use.
const Machine& this_machine();

}  // namespace restride::cpu
