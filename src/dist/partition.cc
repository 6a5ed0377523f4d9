#include "dist/partition.h"

#include <algorithm>

#include "core/permutation.h"

namespace restride::dist {

int64_t count_of(const Box& box) noexcept {
  int64_t count = 1;
  for (const int64_t extent : box.shape) count *= extent;
  return count;
}

Box intersection(const Box& a, const Box& b) {
  Box shared = a;
  for (size_t axis = 0; axis < a.shape.size(); ++axis) {
    const int64_t end = std::min(a.start[axis] + a.shape[axis], b.start[axis] + b.shape[axis]);
    shared.start[axis] = std::max(a.start[axis], b.start[axis]);
    shared.shape[axis] = std::max<int64_t>(end - shared.start[axis], 0);
  }
  return shared;
}

Box permuted(const Box& box, const Dims& perm) {
  return {restride::permuted(box.start, perm), restride::permuted(box.shape, perm)};
}

int64_t Partition::Axis::start_of(int64_t slice) const {
  return slice * (extent / slices) + std::min(slice, extent % slices);
}

int64_t Partition::Axis::slice_at(int64_t index) const {
  const int64_t length = extent / slices;
  const int64_t longer = extent % slices;
  return index < start_of(longer) ? index / (length + 1) : (index - longer) / length;
}

Partition::Partition(const Dims& shape, const Dims& grid) : axes_(shape.size()) {
  int64_t rank_stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    axes_[axis] = {shape[axis], grid[axis], rank_stride};
    rank_stride *= grid[axis];
  }
}

Partition Partition::permuted(const Dims& perm) const {
  Partition result = *this;
  for (size_t k = 0; k < perm.size(); ++k) result.axes_[k] = axes_[perm[k]];
  return result;
}

Box Partition::box_of(int rank) const {
  Box box;
  for (const Axis& axis : axes_) {
    const int64_t slice = rank / axis.rank_stride % axis.slices;
    box.start.push_back(axis.start_of(slice));
    box.shape.push_back(axis.start_of(slice + 1) - axis.start_of(slice));
  }
  return box;
}

std::vector<Part> Partition::cut(const Box& box) const {
  std::vector<Part> parts;
  Part part{0, box};
  if (count_of(box) > 0) cut_from(0, box, part, parts);
  return parts;
}

// `part` has been cut along the axes before `axis`. Empty slices are an axis's last, so none lies
// between the two ends of a box.
void Partition::cut_from(size_t axis, const Box& box, Part& part, std::vector<Part>& parts) const {
  if (axis == axes_.size()) return parts.push_back(part);

  const Axis& along = axes_[axis];
  const int64_t end = box.start[axis] + box.shape[axis];
  const int corner = part.peer;
  for (int64_t start = box.start[axis]; start < end; start += part.box.shape[axis]) {
    const int64_t slice = along.slice_at(start);
    part.peer = static_cast<int>(corner + slice * along.rank_stride);
    part.box.start[axis] = start;
    part.box.shape[axis] = std::min(along.start_of(slice + 1), end) - start;
    cut_from(axis + 1, box, part, parts);
  }
}

}  // namespace restride::dist
