// The order in which a tensor's axes lie in memory: what Python calls `layout`.
#pragma once

#include <cstdint>
#include <string_view>
#include <variant>

#include "restride/export.h"
#include "restride/layout.h"

namespace restride {

/// The orders that have a name, whatever the rank.
enum class Format : uint8_t {
  contiguous,     ///< (0, 1, ..., n - 1): C order.
  fortran,        ///< (n - 1, ..., 1, 0).
  channels_last,  ///< (0, 2, ..., n - 1, 1), for rank 3 or more.
  preserve,       ///< The order of the tensor at hand.
};

/// A Format, or the axes from outermost to innermost: Dims{0, 2, 3, 1} is NHWC.
using Order = std::variant<Format, Dims>;

/// From "contiguous", "fortran", "channels_last" or "preserve". Throws Error for any other text.
RESTRIDE_API Format format_named(std::string_view name);

}  // namespace restride
