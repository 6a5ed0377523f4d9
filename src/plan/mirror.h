// An item is *mirrored* if its destination is its source, under a permutation that is its own
// inverse. Each box of its loops then reads the memory that one other box, its image, writes:
//
//     A  B  C       A is its own image, and B and B' are each other's.
//     B' D  E       So it moves a pair at a time, and needs a temporary of one box.
//     C' E' F
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "plan/backend.h"
#include "plan/batch.h"

namespace restride {

bool is_mirrored(const Batch& batch, Buffers buffers, size_t item);
/// True if each element goes to where it is.
bool is_in_place(const Batch& batch, Buffers buffers, size_t item);

class MirroredBoxes {
 public:
  struct Box {
    size_t kind;
    /// From where the item's loops start.
    int64_t src_offset;
    int64_t dst_offset;
    int64_t image;
  };

  /// Cuts the recipe of a mirrored item into boxes of up to so many bytes, or else single elements.
  MirroredBoxes(const Recipe& recipe, int64_t bytes);

  int64_t count() const { return count_; }
  Box operator[](int64_t index) const;

  /// Boxes of one kind have one shape. Those at the edges are of other kinds than the rest.
  size_t kinds() const { return kinds_; }
  /// One box of that kind, as the only item.
  Batch batch_of(size_t kind) const;

 private:
  struct CutLoop : Loop {
    int64_t part = 0;
    int64_t parts = 1;
    int64_t index_step = 0;
    size_t image = 0;
    size_t edge = 0;  // The bit of a kind that is set if it is short along this loop, or 0.
  };

  Element src_;
  Element dst_;
  std::vector<CutLoop> loops_;  // Outermost first.
  int64_t count_ = 1;
  size_t kinds_ = 1;
};

}  // namespace restride
