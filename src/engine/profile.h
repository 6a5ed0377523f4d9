// Feeds the counters behind restride::Profile.
#pragma once

#include "plan/batch.h"
#include "restride/options.h"

namespace restride {

/// Counts one pass over a batch. With no Profile open, this is one load.
void count_pass(const Batch& batch, const RunOptions& options, int launches) noexcept;
/// The same for one on the CPU that has no batch.
void count_pass(int64_t bytes) noexcept;

}  // namespace restride
