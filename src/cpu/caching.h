// How much room a batch takes in the caches, and whether its results should stay there.
#pragma once

#include <cstdint>

#include "cpu/settings.h"
#include "plan/batch.h"

namespace restride::cpu {

/// What the batch takes in a cache: gaps count, and a broadcast does not.
int64_t touched_bytes(const Batch& batch);

/// False for what is reordered only within a page or in whole lines, which to memory is much like a
/// copy.
bool transposes(const Nest& nest);

enum class Caching : uint8_t {
  either,    ///< The costs decide whether its stores stream.
  paced,     ///< The same, but it should be prefetched.
  kept,      ///< They should not.
  fetched,   ///< They should not, and it should be prefetched.
  followed,  ///< They should not, nor should it be prefetched, since the hardware does that better
             ///< alone.
  in_rows,   ///< The same, and it takes Tuning::size_for_rows.
};

/// For one recipe of a batch that touches so many bytes.
Caching caching_of(const Nest& nest, Form form, int64_t batch_bytes, const Settings& settings);

}  // namespace restride::cpu
