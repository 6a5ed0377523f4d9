// Which rank owns which box of a tensor. Each answer is a formula, so no rank ever lists all the
// others.
#pragma once

#include <cstdint>
#include <vector>

#include "restride/detail/dist.h"

namespace restride::dist {

using mpi::Box;

/// The number of elements.
int64_t count_of(const Box& box) noexcept;
/// What two boxes share. It has an extent of 0 if that is nothing.
Box intersection(const Box& a, const Box& b);
Box permuted(const Box& box, const Dims& perm);

/// A box that goes to another rank, or comes from it.
struct Part {
  int peer;
  Box box;
};

/// A tensor cut by a grid of ranks.
class Partition {
 public:
  /// Ranks fill the grid in C order. Expects a checked shape and grid.
  Partition(const Dims& shape, const Dims& grid);

  /// The same elements on the same ranks, with the axes in another order.
  Partition permuted(const Dims& perm) const;

  Box box_of(int rank) const;
  /// Cuts `box` by owner, in time proportional to the number of parts. None of them is empty.
  std::vector<Part> cut(const Box& box) const;

 private:
  // An axis cut into `slices`, as numpy.array_split does: the first few are longer by one.
  struct Axis {
    int64_t start_of(int64_t slice) const;
    int64_t slice_at(int64_t index) const;

    int64_t extent;
    int64_t slices;
    int64_t rank_stride;  // From the owner of one slice to that of the next.
  };

  void cut_from(size_t axis, const Box& box, Part& part, std::vector<Part>& parts) const;

  std::vector<Axis> axes_;
};

}  // namespace restride::dist
