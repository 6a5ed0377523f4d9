#include "core/permutation.h"

namespace restride {

Dims checked_permutation(const Dims& perm, const Dims& shape, Label label) {
  const auto rank = static_cast<int64_t>(shape.size());
  if (perm.size() != shape.size()) {
    fail(ErrorCode::value, "perm ", perm, " has ", perm.size(), " axes, but ", label,
         " with shape ", shape, " has ", rank);
  }
  Dims wrapped = perm;
  for (int64_t& axis : wrapped) {
    if (axis < -rank || axis >= rank) {
      fail(ErrorCode::axis, "perm ", perm, " names axis ", axis, ", but ", label, " with shape ",
           shape, " has axes in [", -rank, ", ", rank, ")");
    }
    if (axis < 0) axis += rank;
  }
  uint64_t seen = 0;
  for (const int64_t axis : wrapped) {
    if ((seen >> axis & 1) != 0) {
      fail(ErrorCode::value, "perm ", perm, " repeats axis ", axis, "; ", label, " with shape ",
           shape, " needs each of its ", rank, " axes once");
    }
    seen |= uint64_t{1} << axis;
  }
  return wrapped;
}

Dims permuted(const Dims& values, const Dims& perm) {
  Dims result;
  for (const int64_t axis : perm) result.push_back(values[axis]);
  return result;
}

Layout permuted(const Layout& layout, const Dims& perm) {
  return {layout.element, permuted(layout.shape, perm), permuted(layout.byte_strides, perm)};
}

Dims inverse_permutation(const Dims& perm) {
  Dims inverse(perm.size());
  for (size_t k = 0; k < perm.size(); ++k) inverse[perm[k]] = static_cast<int64_t>(k);
  return inverse;
}

Layout broadcast_to(const Layout& layout, const Dims& shape, Label label) {
  Layout result{layout.element, shape, Dims(shape.size())};
  // Shapes are matched from their last axes.
  for (size_t back = 1; back <= layout.rank(); ++back) {
    const size_t axis = layout.rank() - back;
    if (layout.shape[axis] == 1) continue;
    if (back > shape.size() || layout.shape[axis] != shape[shape.size() - back]) {
      fail(ErrorCode::value, label, " has shape ", layout.shape,
           ", which does not broadcast to its destination's shape ", shape);
    }
    result.byte_strides[shape.size() - back] = layout.byte_strides[axis];
  }
  return result;
}

}  // namespace restride
