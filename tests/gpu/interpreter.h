// Works out on the host what the kernel does for one task. It follows kernel/tables.h, and shares
// no code with the kernel or with those who make the tables.
#pragma once

#include <cstddef>
#include <vector>

#include "gpu/variant.h"

namespace restride::testing {

/// All offsets are from the item's buffers, or from the start of shared memory.
struct Trace {
  /// Of one element.
  struct Move {
    auto operator<=>(const Move&) const = default;

    gpu::i64 src;
    gpu::i64 dst;
  };

  /// The members of a warp make those with the same `step` in one instruction.
  struct Access {
    int member;
    int step;
    gpu::i64 offset;
    int bytes;
  };

  gpu::Heading heading = {};
  std::vector<Move> moves;
  std::vector<Access> loads;
  std::vector<Access> stores;
  std::vector<Access> fills;
  std::vector<Access> drains;
};

const gpu::Heading& heading_of(const gpu::Task& task, const std::byte* maps);

/// As in the kernel, a thread has no more slots than the sizes allow.
Trace trace_of(const gpu::Task& task, const std::byte* maps, const gpu::Sizes& sizes);

}  // namespace restride::testing
