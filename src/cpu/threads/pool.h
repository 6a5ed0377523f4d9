// The library's own threads, for a program that has none to lend.
//
// The caller always works too, and never waits for a helper to start. So a call finishes with the
// right result when the helpers are busy with another caller, could not be created, or did not
// survive a fork.
#pragma once

#include "restride/runtime.h"

namespace restride::cpu {

/// As ThreadPool::run.
void run_on_own_threads(int count, ThreadPool::Task task, void* argument) noexcept;

}  // namespace restride::cpu
