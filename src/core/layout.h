// Checks on layouts. Once a layout has passed, no product of its extents or strides overflows.
#pragma once

#include <bit>
#include <cstdint>

#include "restride/detail/message.h"
#include "restride/layout.h"
#include "restride/options.h"

namespace restride {

/// Throws unless `element` is one that exists.
void check_element(Element element, Label label);

/// Throws unless a tensor can have this layout: the rank is at most 64, no extent is negative, and
/// both its size and the distance between its ends fit in 63 bits.
void check_layout(const Layout& layout, Label label);

/// Throws unless there is one value for all of so many items, or one for each.
template <class T>
void check_count(const PerItem<T>& values, const char* name, size_t count) {
  if (!values.shared() && values.size() != count) {
    fail(ErrorCode::value, name, " has ", values.size(), " values for ", count,
         " items; expected one for all, or one for each");
  }
}

/// Layout::contiguous and Layout::strided, with errors that name a tensor.
Layout contiguous_layout(Dims shape, Element element, Label label);
Layout strided_layout(Dims shape, const Dims& strides, Element element, Label label);

/// As ==, in one comparison.
inline bool same_element(Element a, Element b) noexcept {
  return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b);
}

/// True if both have one shape and put every element in the same place. Strides that are never
/// stepped along may differ, as they do between frameworks.
inline bool same_geometry(const Layout& a, const Layout& b) noexcept {
  const size_t rank = a.rank();
  if (b.rank() != rank || a.byte_strides.size() != rank || b.byte_strides.size() != rank) {
    return false;
  }
  bool same_strides = true;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (a.shape[axis] != b.shape[axis]) return false;
    same_strides &= a.byte_strides[axis] == b.byte_strides[axis] || a.shape[axis] == 1;
  }
  return same_strides || a.count() == 0;
}

/// True for C order with no gaps.
bool is_c_contiguous(const Layout& layout) noexcept;

}  // namespace restride
