// The tables of the kernel of sums, as kernel/tables.h describes them.
#pragma once

#include <vector>

#include "gpu/variant.h"
#include "plan/sums.h"

namespace restride::gpu {

struct SumTables {
  explicit SumTables(const Sums& sums);

  std::vector<SumTask> tasks;
  std::vector<SumBlock> sources;
  std::vector<SumBlock> destinations;
  std::vector<SumEntry> terms;
  std::vector<i64> offsets;
  /// Without the modes, but for BYTEWISE if an offset or a stride asks for it.
  Variant variant;
};

}  // namespace restride::gpu
