// What an einops pattern does to one shape: split axes, permute them, merge them. Splitting is free
// for any strides, and so is merging, as a split of the destination. The whole is one strided copy.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "restride/export.h"
#include "restride/layout.h"
#include "restride/options.h"
#include "restride/rearrange.h"

namespace restride {

struct RESTRIDE_API Regrouping {
  /// The one that takes a result back to its source.
  Regrouping inverse() const;

  Dims src_shape;
  Dims extents;  ///< The source's axes when split. None is 1, and an empty tensor has just a 0.
  Dims perm;     ///< Of `extents`.
  Dims dst_shape;
  /// The result before its axes are merged, extents of 1 included. Scale and shift go with this.
  Dims unmerged = {};
};

/// What the pattern does to each source; or to their stack along a new first axis. Throws Error,
/// pointing at the place, for a pattern that is bad or that does not fit.
RESTRIDE_API std::vector<Regrouping> regroupings_of(std::span<const View> srcs,
                                                    std::string_view pattern,
                                                    const AxisSizes& sizes);
RESTRIDE_API Regrouping regrouping_of_stack(std::span<const View> srcs, std::string_view pattern,
                                            const AxisSizes& sizes);

/// For each axis of a tensor, the names that it is made of. "..." stands for any number of axes,
/// and
/// "(...)" for them within one.
using NamedAxes = std::vector<std::vector<std::string>>;
/// The two sides of a pattern, for shapes that are not known yet. Throws if it is bad.
RESTRIDE_API std::pair<NamedAxes, NamedAxes> sides_of(std::string_view pattern,
                                                      const AxisSizes& sizes);
RESTRIDE_API bool has_axis(std::string_view pattern, std::string_view name);

/// The same elements with `shape`, which may split axes, and add or drop extents of 1.
RESTRIDE_API Layout split_axes(const Layout& layout, const Dims& shape);

/// What `srcs` are stacked as, unless a dtype is asked for.
RESTRIDE_API Element stacked_element(std::span<const View> srcs);

/// Fills each fresh result, which is in C order and holds elements[i], from its source. One pass.
RESTRIDE_API void regroup_each(std::span<const View> srcs, std::span<const Regrouping> regroupings,
                               std::span<const Element> elements, std::span<void* const> dsts,
                               const RunOptions& options);

/// Writes `dst` from the stack of `srcs`, which is never made. One pass.
RESTRIDE_API void regroup_stacked(std::span<const View> srcs, const Regrouping& regrouping,
                                  const View& dst, const RunOptions& options);

}  // namespace restride
