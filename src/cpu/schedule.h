// A whole batch as one sequence of panels, which can be cut anywhere into pieces of equal cost. So
// one large tensor is split between threads, and hundreds of tiny ones are grouped.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "cpu/small_items.h"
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
  Schedule(const Batch& batch, const Target& target);

  const Batch& batch() const { return batch_; }
  const Target& target() const { return target_; }
  /// No other schedule of this process has the same.
  uint64_t serial() const { return serial_; }
  /// True if some tiling is one that Target::direct allows.
  bool has_direct() const { return has_direct_; }
  const SmallItems& small_items() const { return small_items_; }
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
  int64_t read_depth() const { return read_depth_; }
  int64_t table_entries() const { return table_entries_; }

 private:
  const Batch& batch_;
  Target target_;
  uint64_t serial_;
  bool has_direct_ = false;
  std::vector<std::optional<Tiling>> tilings_;
  SmallItems small_items_;
  std::vector<int64_t> cost_before_;  // For each item, and for the end.
  int64_t staged_bytes_ = 0;
  int64_t read_depth_ = 0;
  int64_t table_entries_ = 0;
};

inline const std::byte* src_start(const Batch& batch, Buffers buffers, size_t item) {
  return static_cast<const std::byte*>(buffers.src[batch.buffer_of(item)]) +
         batch.items[item].src_offset;
}
inline std::byte* dst_start(const Batch& batch, Buffers buffers, size_t item) {
  return static_cast<std::byte*>(buffers.dst[batch.buffer_of(item)]) + batch.items[item].dst_offset;
}

/// One panel in memory.
struct Panel {
  const Tiling* tiling = nullptr;  ///< Null after the last.
  size_t item = 0;
  const std::byte* src = nullptr;
  std::byte* dst = nullptr;
  std::byte* item_dst = nullptr;
  uint64_t short_loops = 0;  ///< As in panel_extent.
  uint64_t later_loops = 0;  ///< Bit k is set unless it is the first panel along loop k,
  uint64_t last_loops = 0;   ///< and if it is the last.
  int64_t part = 0;          ///< Of a banded panel.
};

/// Visits the panels from one position up to another.
class PanelWalk {
 public:
  PanelWalk(const Schedule& schedule, Buffers buffers, Position from, Position to);

  void next(Panel& panel) {
    if (--left_ > 0) {
      step();
    } else {
      enter(from_);
    }
    panel = panel_;
  }

 private:
  void enter(Position position);
  void step();
  void move_along(size_t k, int64_t distance);

  const Schedule& schedule_;
  Buffers buffers_;
  Position from_;  // Where the next item starts.
  Position end_;
  Panel panel_;
  int64_t left_ = 0;              // Panels to visit in this item, the current one included.
  int64_t starts_[max_rank + 1];  // The panel's first index in each loop.
};

}  // namespace restride::cpu
