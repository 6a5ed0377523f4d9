// Cuts a group of sums into equal boxes, its tiles, in which every block has runs as long as can
// be. A symmetry of the group maps each tile onto another, its image.
#pragma once

#include <cstddef>
#include <cstdint>

#include "plan/sums.h"

namespace restride {

class SumTiles {
 public:
  /// A tile has up to `volume` elements, along up to `most_loops` loops. Expects a group that is
  /// not empty.
  SumTiles(const Sums& sums, const Sums::Group& group, int64_t volume,
           size_t most_loops = max_rank);

  /// They are numbered along the first loop first.
  int64_t count() const { return count_; }
  /// The bytes from a block's start to a tile's.
  int64_t offset_of(int64_t tile, const Sums::Block& block) const {
    int64_t offset = 0;
    for (size_t k = 0; tile != 0; tile /= loops_[k++].parts) {
      offset += tile % loops_[k].parts * loops_[k].part * block.strides[k];
    }
    return offset;
  }
  int64_t image_of(int64_t tile, const Sums::Symmetry& symmetry) const;

  /// Tiles of one kind have one shape. Kind 0 is whole, and the others lie at the edges.
  size_t kinds() const { return kinds_; }
  size_t kind_of(int64_t tile) const {
    size_t kind = 0;
    for (size_t k = 0; tile != 0; tile /= loops_[k++].parts) {
      if (tile % loops_[k].parts + 1 == loops_[k].parts) kind |= loops_[k].edge;
    }
    return kind;
  }
  /// An extent for each loop.
  Dims box_of(size_t kind) const;

 private:
  struct CutLoop {
    int64_t extent;
    int64_t part;
    int64_t parts = 1;
    int64_t tile_step = 0;
    size_t edge = 0;  // The bit of a kind that is set if it is short along this loop, or 0.
  };

  SmallVector<CutLoop, 4> loops_;
  int64_t count_ = 1;
  size_t kinds_ = 1;
};

}  // namespace restride
