// Ranks as threads of this process, so that everything but MPI itself is tested without it.
//
// The transport is the least helpful that MPI allows: it buffers nothing, so a send completes only
// when its receive has started. A deadlock is found by counting blocked ranks, not by a timeout.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "restride/detail/dist.h"

namespace restride::dist {

using SharedTransport = std::shared_ptr<mpi::detail::Transport>;

struct Traffic {
  int64_t messages = 0;
  int64_t bytes = 0;
  /// The most that one rank had started and not yet waited for, in both directions together.
  int64_t most_bytes_in_flight = 0;
  bool deadlocked = false;
};

/// Runs `body` on every rank, all on one machine. An exception that escapes it fails the test.
Traffic run_ranks(int size, const std::function<void(const SharedTransport&)>& body);

}  // namespace restride::dist
