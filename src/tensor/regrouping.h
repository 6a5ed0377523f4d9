// What an einops pattern does to one shape: split axes, permute them, merge them. Splitting is free
// for any strides, and merging is free in a fresh result, so the whole is one strided copy.
#pragma once

#include <span>

#include "restride/layout.h"

namespace restride {

struct Regrouping {
  /// The one that takes a result back to its source.
  Regrouping inverse() const;

  Dims src_shape;
  Dims extents;  ///< The source's axes when split. None is 1, and an empty tensor has just a 0.
  Dims perm;     ///< Of `extents`.
  Dims dst_shape;
};

/// The same elements with `shape`, which may split axes, and add or drop extents of 1.
Layout split_axes(const Layout& layout, const Dims& shape);

/// Fills each fresh result, which is in C order and holds elements[i], from its source. One pass.
void regroup_each(std::span<const View> srcs, std::span<const Regrouping> regroupings,
                  std::span<const Element> elements, std::span<void* const> dsts, Stream stream);

/// The shape of `srcs` stacked along a new first axis. Throws unless they can be.
Dims stacked_shape(std::span<const View> srcs);
/// What they are stacked as, unless a dtype is asked for.
Element stacked_element(std::span<const View> srcs);

/// Fills one fresh result in C order from the stack of `srcs`, which is never made. One pass.
void regroup_stacked(std::span<const View> srcs, const Regrouping& regrouping, Element element,
                     void* dst, Stream stream);

}  // namespace restride
