// Looks at a batch's options as a whole, for those who time them: Plan::tuned and `make tune`.
#pragma once

#include <string>
#include <vector>

#include "cpu/choose.h"

namespace restride::cpu {

/// One option, to be forced on a whole batch.
struct Contender {
  Forcing forcing;
  std::string description;  ///< In a user's words.
  double nanoseconds;       ///< Predicted, for one item of the recipe that it was found for.
};

/// The different options of the recipe that moves the most bytes, the most promising first.
std::vector<Contender> contenders(const Batch& batch, const Settings& settings, Form form);

/// The counts of a whole batch, with what is chosen for it under these settings.
Work work_of(const Batch& batch, const Settings& settings, Form form);

/// Such as "bands, prefetched, streaming stores".
std::string name_of(Option option);
std::string name_of(Policy policy);

}  // namespace restride::cpu
