// Runs a batch whose destinations overlap some of its sources, as if every source were read first,
// or that has the same copy twice.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "engine/mirrored_run.h"
#include "plan/backend.h"
#include "plan/hazards.h"
#include "plan/staging.h"

namespace restride {

/// Takes the items that the back end moves in place off the hazards, and tells `buffers` of them.
void leave_in_place(const Batch& batch, const Backend& backend, std::vector<size_t>& hazards,
                    Buffers& buffers);

/// The batch and the arrays behind `buffers` outlive this. Each run has a temporary of its own, so
/// threads may share one.
class StagedRun {
 public:
  StagedRun(const Batch& batch, Buffers buffers, Hazards hazards, Backend& backend,
            Strategy strategy);

  void run(const RunOptions& options) const;

 private:
  const Batch& batch_;
  Buffers buffers_;
  Backend& backend_;
  std::vector<Repeat> repeats_;
  // Each overwritten source is in one of these two.
  std::vector<size_t> saved_;
  std::vector<size_t> mirrored_;
  Staging staging_;
  std::unique_ptr<Program> save_;
  std::unique_ptr<Program> finish_;
  std::map<uint32_t, MirroredRun> by_recipe_;
};

}  // namespace restride
