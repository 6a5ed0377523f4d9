// One thread's part in a run of sums.
#pragma once

#include "cpu/sums/cuts.h"
#include "cpu/threads/schedule.h"

namespace restride::cpu {

struct SumJob {
  const Batch& batch;
  const Cuts& cuts;
  const Transfers& reads;
  const Transfers& writes;
  Buffers buffers;
  const RunOptions& options;
  const Settings& settings;
  Policy policy;
};

/// As in shared_run.h. The items of a piece are groups.
Workspace& workspace_for(const SumJob& job);
void move_piece(const SumJob& job, const Piece& piece, Workspace& workspace);
void finish_moving(const SumJob& job, Workspace& workspace);

}  // namespace restride::cpu
