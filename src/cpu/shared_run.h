// Shares one run among threads. A job is anything that has these three:
//
//     Workspace& workspace_for(const Job&);   It may throw std::bad_alloc.
//     void move_piece(const Job&, const Piece&, Workspace&);
//     void finish_moving(const Job&, Workspace&);
#pragma once

#include <algorithm>
#include <new>

#include "cpu/threads/count.h"
#include "cpu/threads/host.h"
#include "cpu/threads/pool.h"
#include "cpu/threads/schedule.h"
#include "cpu/tuning.h"
#include "cpu/values/float_mode.h"
#include "cpu/workspace.h"

namespace restride::cpu {

inline int threads_for(const Schedule& schedule, const Tuning& tuning) {
  const int64_t share = tuning.profile.thread_bytes;
  if (schedule.cost() < 2 * share) return 1;
  return static_cast<int>(std::min<int64_t>(schedule.cost() / share, thread_count()));
}

template <class Job>
struct SharedRun {
  static void take_pieces(void* shared) noexcept {
    auto& [job, caller, pieces] = *static_cast<SharedRun*>(shared);
    Workspace* workspace = nullptr;
    try {
      workspace = &workspace_for(job);
    } catch (const std::bad_alloc&) {
      return;  // Only a helper can get here, and the caller then does its share.
    }
    const DefaultFloatMode float_mode;
    const int seat = workspace == &caller ? 0 : helper_seat();
    while (const std::optional<Piece> piece = pieces.take(seat)) {
      move_piece(job, *piece, *workspace);
    }
    finish_moving(job, *workspace);
  }

  void run(int threads) {
    ThreadPool* const pool = host_pool();
    if (pool == nullptr) return run_on_own_threads(threads, take_pieces, this);
    pool->run(threads, take_pieces, this);
    take_pieces(this);  // Any that the pool has left.
  }

  const Job& job;
  const Workspace& caller;
  Pieces pieces;
};

/// It throws nothing after its first write.
template <class Job>
void run_job(const Job& job, const Schedule& schedule, int threads, const Tuning& tuning) {
  // Several parts for each thread let the others make up for one that is late or slow.
  constexpr int64_t most_parts_per_thread = 16;
  Workspace& workspace = workspace_for(job);
  if (threads == 1) {
    const DefaultFloatMode float_mode;
    move_piece(job, {{0}, {schedule.size()}}, workspace);
    finish_moving(job, workspace);
  } else {
    // A part that another thread takes also changes caches, which pays only for a large one.
    const int64_t each = schedule.cost() / threads / tuning.part_bytes;
    const auto parts = static_cast<int>(std::clamp<int64_t>(each, 1, most_parts_per_thread));
    SharedRun<Job>{job, workspace, {schedule, threads, parts, tuning.head_start_bytes()}}.run(
        threads);
  }
}

}  // namespace restride::cpu
