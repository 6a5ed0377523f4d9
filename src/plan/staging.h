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

/// `hazards` are the items to save, in rising order.
Staging stage_sources(const Batch& batch, std::span<const size_t> hazards);

}  // namespace restride
