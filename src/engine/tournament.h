// Times a program against its alternatives, for Plan::tuned.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "plan/backend.h"

namespace restride {

struct Winner {
  std::unique_ptr<Program> program;
  std::string report;  ///< Lines on what was tried, for Plan::explain.
};

/// The seconds that so many runs of a program take.
using Stopwatch = std::function<double(const Program& program, int64_t runs)>;

/// Starts no run once the runs so far have taken `seconds`, but always runs `usual` once.
Winner hold_tournament(std::unique_ptr<Program> usual, const Stopwatch& stopwatch, double seconds);

}  // namespace restride
