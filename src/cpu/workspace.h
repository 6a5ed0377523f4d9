// The memory that one thread works in. It is kept from call to call.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "cpu/memory/footprint.h"
#include "cpu/memory/joints.h"
#include "cpu/values/epilogue.h"

namespace restride::cpu {

struct Workspace {
  static constexpr int64_t buffer_bytes = 96 << 10;
  static constexpr int64_t table_entries = 8192;

  /// The calling thread's. The first call may throw std::bad_alloc.
  static Workspace& current();

  /// For the tiles of sums, which may need more than the usual. It may throw std::bad_alloc.
  void reserve_slots(int64_t bytes);

  /// Takes runs to the destination, with streaming stores or ordinary ones.
  void write(const ElementRuns& runs, bool streams) {
    streams ? epilogue.stream(runs, prefetcher, joints) : epilogue.store(runs, prefetcher);
  }

  /// For one strip, which picks its place in the first page; or as in Tile.
  alignas(least_page) std::byte buffer[least_page + buffer_bytes];
  int64_t tables[table_entries];  ///< For a method's own use, until it returns.
  Prefetcher prefetcher;
  Epilogue epilogue;
  Footprint footprint;
  Joints joints;
  FlatCopy copies[FlatTuning::most_queued];
  std::vector<Line> slots;
};

}  // namespace restride::cpu
