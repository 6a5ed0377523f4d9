// The memory that one thread works in. It is kept from call to call, and does not grow with the
// tensors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "cpu/output.h"
#include "cpu/prefetch_list.h"
#include "cpu/schedule.h"
#include "cpu/tile_tables.h"

namespace restride::cpu {

class Workspace {
 public:
  /// The calling thread's, with room for this schedule. Throws std::bad_alloc; once it has
  /// returned, moving the batch allocates nothing.
  static Workspace& prepare(const Schedule& schedule);

  /// Each of the two has a line to spare on both sides.
  std::byte* staging(int which) const { return staging_[1 + which * (staging_lines_ + 1)].bytes; }

  TileTableCache tables;
  Output outputs[2];  ///< For the tile being gathered, and for one that waits to be written.
  PrefetchList prefetch;
  OutputScratch scratch;

 private:
  std::unique_ptr<LineCombiner::Line[]> staging_;
  int64_t staging_lines_ = 0;
};

}  // namespace restride::cpu
