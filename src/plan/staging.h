// A batch that overwrites some of its own sources runs as two: the first saves those sources in a
// temporary, and the second is the batch itself, reading them from there.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "plan/batch.h"

namespace restride {

/// In both batches each item has buffers of its own, and the temporary is the buffer of every saved
/// source.
struct Staging {
  Batch save;    ///< One item for each hazard.
  Batch finish;  ///< One item for each of the original's.
  int64_t temporary_bytes;
};

/// Both lists of items are in rising order. Those that are `left_out` become empty.
Staging stage_sources(const Batch& batch, std::span<const size_t> hazards,
                      std::span<const size_t> left_out = {});

}  // namespace restride
