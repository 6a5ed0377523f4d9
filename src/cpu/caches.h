// What the size of a whole batch, against the caches, means for moving it.
#pragma once

#include <cstdint>

namespace restride::cpu {

struct CachePolicy {
  /// The batch does not fit in L2, so its lines are worth asking for early.
  bool prefetch;
  /// It would push most of itself out of the last cache before anyone reads it, so its stores
  /// bypass the caches, and save reading the lines that they overwrite.
  bool stream;
};

/// For a batch that reads and writes this many bytes.
CachePolicy cache_policy(int64_t bytes);

/// For tests: as if the caches had this size, so that small batches take the paths of large ones.
/// 0 restores the real sizes.
void pretend_cache_bytes(int64_t bytes);

}  // namespace restride::cpu
