// The memory that one thread works in. It is kept from call to call, and does not grow with the
// tensors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "cpu/band_mover.h"
#include "cpu/lookahead.h"
#include "cpu/output.h"
#include "cpu/schedule.h"
#include "cpu/tile_tables.h"

namespace restride::cpu {

class Workspace {
 public:
  /// The calling thread's, with room for this schedule. Throws std::bad_alloc; once it has
  /// returned, moving the batch allocates nothing.
  static Workspace& prepare(const Schedule& schedule);

  /// It has a line to spare on both sides.
  std::byte* staging() const { return staging_[1].bytes; }

  TileTableCache tables;
  StrandQueue strands;
  BandScratch bands;
  Output output;
  OutputScratch scratch;

 private:
  std::unique_ptr<Line[]> staging_;
  int64_t staging_lines_ = 0;
  uint64_t serial_ = 0;  // Of the schedule that the tables are for.
};

}  // namespace restride::cpu
