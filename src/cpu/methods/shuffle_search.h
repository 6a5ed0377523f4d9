// Looks for a shuffle program that does less work than a strip's own gather.
#pragma once

#include <optional>
#include <span>

#include "cpu/methods/shuffles.h"

namespace restride::cpu {

/// The gather to beat.
struct Incumbent {
  std::span<const Loop> loops;  ///< Of its units, innermost in the destination first.
  const GatherShape& shape;
  const GatherKernel& kernel;
  bool is_cold;    ///< Its source may not be in L2.
  int64_t streak;  ///< As in Problem.
};

struct FoundShuffles {
  ShufflePlan plan;
  GatherShape shape;  ///< Without its tables.
  GatherKernel kernel;
};

std::optional<FoundShuffles> search_shuffles(const Incumbent& incumbent, const Kernels& kernels);

}  // namespace restride::cpu
