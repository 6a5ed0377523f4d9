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

/// All that a StagedRun depends on but its batch. It holds no address, so others may give the same.
struct StagedItems {
  /// Throws if a repeat has other operands than its original.
  StagedItems(const Batch& batch, Buffers buffers, Hazards hazards, Backend& backend);
  bool operator==(const StagedItems&) const = default;

  Backend* backend;
  int64_t room_bytes;
  std::vector<Repeat> repeats;
  /// Each overwritten source is in one of these two.
  std::vector<size_t> saved;
  std::vector<size_t> mirrored;
};

/// The batch outlives this. Each run has a temporary of its own, so threads may share one.
class StagedRun {
 public:
  StagedRun(const Batch& batch, StagedItems items, Strategy strategy);

  const StagedItems& items() const { return items_; }
  size_t held_bytes() const;
  /// Expects buffers that give its items.
  void run(Buffers buffers, const RunOptions& options) const;

 private:
  const Batch& batch_;
  StagedItems items_;
  Staging staging_;
  std::unique_ptr<Program> save_;
  std::unique_ptr<Program> finish_;
  std::map<uint32_t, MirroredRun> by_recipe_;
};

}  // namespace restride
