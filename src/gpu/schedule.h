// Turns a batch into the tables of one launch. Like the planner it is integer code alone: the
// tables hold no address, so they serve every run of a plan.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "gpu/parts.h"

namespace restride::gpu {

/// What the host still needs once the tables are on the device.
struct Outline {
  /// The kernel for a run whose items have these modes.
  Variant variant(KnownBits run_modes) const;

  int64_t groups = 0;
  u32 small_groups = 0;
  u32 medium_groups = 0;
  /// Without scaling or conjugation, items that keep their format need no more than its size.
  Variant moving;
  Variant computing;
  /// For each buffer, the address bits that must be zero for its accesses to be aligned.
  struct Alignment {
    uint8_t src = 0;
    uint8_t dst = 0;
  };
  std::vector<Alignment> alignments;
};

struct Schedule {
  Outline outline;
  std::vector<Task> tasks;
  std::vector<std::byte> maps;
};

/// Only one for `aligned` buffers has wide accesses.
Schedule make_schedule(const Batch& batch, const Choice& choice, bool aligned = true);

/// Other choices that would move the batch differently, the most promising first, each with its
/// description.
std::vector<std::pair<Choice, std::string>> other_choices(const Batch& batch, const Choice& usual);

/// Lines on the strategies and tiles that make_schedule chooses.
std::string explain_schedule(const Batch& batch, const Choice& choice);

}  // namespace restride::gpu
