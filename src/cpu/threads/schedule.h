// A whole batch as one line of work, which threads take in pieces of equal cost. So one large
// tensor is split between them, and hundreds of tiny ones are grouped.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "plan/batch.h"

namespace restride::cpu {

/// A place on that line: so far through an item.
struct Position {
  /// The tile that starts here, if the item has `count`.
  int64_t tile(int64_t count) const {
    return done == 0 ? 0 : static_cast<int64_t>(__int128{count} * done / cost);
  }

  size_t item;
  int64_t done = 0;
  int64_t cost = 1;
};

struct Piece {
  Position from;
  Position to;
};

class Schedule {
 public:
  /// An item costs the bytes that it reads and writes, and `item_bytes` more.
  Schedule(const Batch& batch, int64_t item_bytes);

  int64_t cost() const { return cost_before_.back(); }
  /// Where part `index` of `count` starts. Part `count` starts at the end.
  Position start_of(int64_t index, int64_t count) const;

 private:
  std::vector<int64_t> cost_before_;  // For each item, and for the end.
};

/// Hands out the pieces of one run, to any number of threads at once.
class Pieces {
 public:
  Pieces(const Schedule& schedule, int64_t threads, int64_t parts)
      : schedule_(schedule), threads_(threads), parts_(parts) {}

  std::optional<Piece> take();

 private:
  const Schedule& schedule_;
  int64_t threads_;
  int64_t parts_;
  std::atomic<int64_t> next_{0};
};

}  // namespace restride::cpu
