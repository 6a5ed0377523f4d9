// Moves the mirrored items of one recipe, a pair of boxes at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>

#include "plan/backend.h"
#include "plan/mirror.h"
#include "plan/staging.h"

namespace restride {

class MirroredRun {
 public:
  MirroredRun(const Recipe& recipe, Backend& backend, Strategy strategy);

  int64_t temporary_bytes() const { return kinds_.front().staging.temporary_bytes; }
  /// These two are as in Program.
  size_t held_bytes() const;
  void prepare(const RunOptions& options) const;
  /// `start` is where the item's loops do. Returns the number of GPU kernel launches.
  int run(std::byte* start, void* temporary, const RunOptions& options) const;

 private:
  // The ways in which one kind of box moves.
  struct Kind {
    Kind(Batch box, Backend& backend, Strategy strategy);

    Batch batch;
    Staging staging;
    std::unique_ptr<Program> directly;
    std::unique_ptr<Program> save;
    std::unique_ptr<Program> finish;
  };

  MirroredBoxes boxes_;
  std::deque<Kind> kinds_;  // The largest first.
};

}  // namespace restride
