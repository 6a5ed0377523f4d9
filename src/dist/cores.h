// Shares a machine's cores among its ranks, each of which would otherwise take them all.
#pragma once

#include <cstdint>
#include <vector>

#include "restride/detail/dist.h"

namespace restride::dist {

/// Who competes with a rank for the cores.
struct Neighbours {
  /// For each core that this rank may run on, how many ranks of its communicator may.
  std::vector<int64_t> ranks_on_my_cores;
  /// With those of other communicators, as far as they are known.
  int64_t ranks_on_machine;
  /// What all of them have together.
  int64_t cores_of_machine;
};

/// The threads due to the rank. At least 1.
int core_share(const Neighbours& neighbours);

/// Collective: core_share for this rank, as the ranks are bound now.
int find_core_share(mpi::detail::Transport& transport);

}  // namespace restride::dist
