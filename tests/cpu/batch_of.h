// What the planner makes of some copies, for tests of the choices that follow.
#pragma once

#include <vector>

#include "plan/describe.h"
#include "support/trial.h"

namespace restride::testing {

inline Batch batch_of(const std::vector<Copy>& copies) {
  std::vector<View> srcs, dsts;
  std::vector<Dims> perms;
  for (const Copy& copy : copies) {
    srcs.emplace_back(copy.src);
    dsts.emplace_back(copy.dst);
    perms.push_back(copy.perm);
  }
  return describe_permute(srcs, perms, dsts).batch;
}

}  // namespace restride::testing
