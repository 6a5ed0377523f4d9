// The threads that help a caller with one batch.
//
// The caller always works too, and never waits for a helper to start. So a call finishes with the
// right result when the helpers are busy with another caller, could not be created, or did not
// survive a fork.
#pragma once

namespace restride::cpu {

/// Work that any number of threads share by each calling work() once. A call returns when no work
/// is left to take.
class SharedWork {
 public:
  virtual void work() noexcept = 0;

 protected:
  ~SharedWork() = default;
};

/// Calls work() on this thread and on up to `helpers` others, and waits for those that began.
void run_shared(SharedWork& work, int helpers) noexcept;

}  // namespace restride::cpu
