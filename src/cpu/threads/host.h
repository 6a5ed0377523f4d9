// The threads that the program already has. They spin for a while after their own work, and may be
// bound to their cores, so any others would have to fight them for those.
#pragma once

#include "restride/runtime.h"

namespace restride::cpu {

void lend_pool(ThreadPool* pool) noexcept;

/// The pool that was lent, or else the program's OpenMP, or else null.
ThreadPool* host_pool() noexcept;

/// The calling helper's number, from 1. It stays the same from run to run, and in OpenMP's team it
/// is OpenMP's own.
int helper_seat() noexcept;

}  // namespace restride::cpu
