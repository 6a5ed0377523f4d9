// A whole batch as one sequence of panels, which can be cut anywhere into pieces of equal cost. So
// one large tensor is split between threads, and hundreds of tiny ones are grouped.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "cpu/tiling.h"
#include "plan/backend.h"
#include "plan/batch.h"

namespace restride::cpu {

struct Position {
  auto operator<=>(const Position&) const = default;

  size_t item;
  int64_t panel;
};

class Schedule {
 public:
  /// The batch outlives the schedule.
  explicit Schedule(const Batch& batch);

  const Batch& batch() const { return batch_; }
  /// Null for an empty recipe.
  const Tiling* tiling(uint32_t recipe) const {
    return tilings_[recipe] ? &*tilings_[recipe] : nullptr;
  }
  /// The bytes read and written, and an allowance for each item.
  int64_t cost() const { return cost_before_.back(); }
  /// Where piece `index` of `count` starts. Piece `count` starts at the end.
  Position piece_start(int64_t index, int64_t count) const;

  /// The largest of any tiling.
  int64_t staged_bytes() const { return staged_bytes_; }
  int64_t table_entries() const { return table_entries_; }

 private:
  const Batch& batch_;
  std::vector<std::optional<Tiling>> tilings_;
  std::vector<int64_t> cost_before_;  // For each item, and for the end.
  int64_t staged_bytes_ = 0;
  int64_t table_entries_ = 0;
};

/// One panel in memory.
struct Panel {
  const Tiling* tiling = nullptr;  ///< Null after the last.
  size_t item = 0;
  const std::byte* src = nullptr;
  std::byte* dst = nullptr;
  uint64_t short_loops = 0;  ///< As in panel_extent.
};

/// Visits the panels from one position up to another.
class PanelWalk {
 public:
  PanelWalk(const Schedule& schedule, Buffers buffers, Position from, Position to);

  Panel next() {
    const Panel panel = panel_;
    if (--left_ > 0) {
      step();
    } else {
      enter({panel_.item + 1, 0});
    }
    return panel;
  }

 private:
  void enter(Position position);
  void step();
  void move_along(size_t k, int64_t distance);

  const Schedule& schedule_;
  Buffers buffers_;
  Position end_;
  Panel panel_;
  int64_t left_ = 0;              // Panels to visit in this item, this one included.
  int64_t starts_[max_rank + 1];  // The panel's first index in each loop.
};

}  // namespace restride::cpu
