// What a Plan is: a description, and its program for each device that it has run on.
#pragma once

#include <atomic>
#include <memory>
#include <span>

#include "plan/backend.h"
#include "plan/describe.h"
#include "restride/plan.h"

namespace restride {

struct Plan::State {
  State(Description description, Strategy strategy, Device home);
  ~State();

  /// Compiles on first use.
  const Program& program(Device device) const;

  /// Runs on tensors that are known to match exactly.
  void run_matched(std::span<const View> srcs, std::span<const View> dsts,
                   const RunOptions& options) const;

  const Description description;
  const Strategy strategy;
  const Device home;  ///< Where the tensors were that the plan was built from.

 private:
  // A list that only grows, with no lock, so a fork can catch it in no bad state.
  struct Compiled {
    Device device;
    std::unique_ptr<Program> program;
    Compiled* next;
  };
  mutable std::atomic<Compiled*> compiled_{nullptr};
};

}  // namespace restride
