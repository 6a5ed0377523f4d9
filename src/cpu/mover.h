// The pipeline. One thread takes a piece of a batch in rounds of a few tiles, and while it moves
// one round the next is prefetched, whichever tensors that belongs to.
#pragma once

#include "cpu/job.h"
#include "cpu/threads/schedule.h"

namespace restride::cpu {

inline Workspace& workspace_for(const Job& /*job*/) { return Workspace::current(); }

void move_piece(const Job& job, const Piece& piece, Workspace& workspace);

/// Completes the pieces that this thread has moved.
void finish_moving(const Job& job, Workspace& workspace);

}  // namespace restride::cpu
