// A whole batch as one line of work, which threads take in pieces of equal cost. So one large
// tensor is split between them, and hundreds of tiny ones are grouped.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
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
  /// An item costs the bytes that it reads and writes, and `item_bytes` more. In the caches,
  /// gathers, casts and rows add to that.
  Schedule(const Batch& batch, int64_t item_bytes);

  /// For any work that comes in items. It lists the cost before each, and then the whole.
  explicit Schedule(std::vector<int64_t> cost_before) : cost_before_(std::move(cost_before)) {}

  size_t size() const { return cost_before_.size() - 1; }
  int64_t cost() const { return cost_before_.back(); }
  /// Where part `index` of `count` starts. Part `count` starts at the end. The first costs
  /// `head_start` more than the others.
  Position start_of(int64_t index, int64_t count, int64_t head_start = 0) const;

 private:
  std::vector<int64_t> cost_before_;  // For each item, and for the end.
};

/// Hands out the pieces of one run, to any number of threads at once. Each seat has a stretch of
/// the line, as in a static loop of OpenMP. So a thread finds in its own cache what it touched in
/// the last run, or in PyTorch's last operation. Once its stretch is done, it helps with the
/// others.
class Pieces {
 public:
  /// Each stretch is cut into so many parts. A piece is one or more. The caller's is longer by
  /// what it does before the helpers start.
  Pieces(const Schedule& schedule, int threads, int parts, int64_t head_start = 0)
      : schedule_(schedule),
        seats_(std::min(threads, most_seats)),
        parts_(parts * threads / seats_),
        head_start_(head_start) {}

  /// Seat 0 is the caller's. Helpers have any number from 1, and may share a stretch.
  std::optional<Piece> take(int seat);

 private:
  static constexpr int most_seats = 64;

  const Schedule& schedule_;
  int seats_;
  int parts_;
  int64_t head_start_;
  std::atomic<int> taken_[most_seats] = {};  // The parts of each stretch.
};

}  // namespace restride::cpu
