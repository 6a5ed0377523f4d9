// Runs a batch whose destinations overlap some of its sources, as if every source were read first.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "plan/backend.h"
#include "plan/staging.h"

namespace restride {

/// The batch outlives this. Each run has a temporary of its own, so threads may share one.
class StagedRun {
 public:
  StagedRun(const Batch& batch, std::vector<size_t> hazards, Backend& backend, Strategy strategy);

  void run(Buffers buffers, const RunOptions& options) const;

 private:
  const Batch& batch_;
  std::vector<size_t> hazards_;
  Backend& backend_;
  Staging staging_;
  std::unique_ptr<Program> save_;
  std::unique_ptr<Program> finish_;
};

}  // namespace restride
