// Scales, shifts and the rules of a cast. With them a copy computes
//
//   dst = convert(alpha * (scale * permute(src) + shift) + beta * dst)
//
//   const View factors(data, Layout::contiguous({3, 1, 1}, DType::float32));
//   const ValueOptions normalised{.scale = factors, .shift = -0.5};
//   permute_copy(pixels, {2, 0, 1}, planes, {.values = &normalised});
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>

#include "restride/export.h"
#include "restride/layout.h"
#include "restride/options.h"

namespace restride {

/// How a float becomes an integer. Both ways clamp, and give 0 for NaN.
enum class Rounding : uint8_t {
  trunc,
  nearest,  ///< With ties to even.
  up,       ///< Only into DType::float8_e8m0fnu, which otherwise takes the nearest power of two.
};

/// "trunc", "nearest" or "up".
RESTRIDE_API std::string_view name_of(Rounding rounding) noexcept;
/// The inverse of name_of. Throws Error for an unknown name.
RESTRIDE_API Rounding rounding_named(std::string_view name);

/// Nothing, a number, or a real tensor on the batch's device that broadcasts against the result.
using NumberOrView = std::variant<std::monostate, double, View>;

struct ValueOptions {
  PerItem<NumberOrView> scale = {};
  PerItem<NumberOrView> shift = {};
  /// Unless empty, a size for each axis of the result. Along that axis, scale and shift then have
  /// an entry for each block of this size; the last block may be shorter.
  PerItem<Dims> scale_block = {};
  Rounding rounding = Rounding::trunc;
  /// Whether overflow and infinity give the largest finite float. If not, they give infinity, or
  /// NaN in a dtype that has none. By default, only such dtypes saturate.
  std::optional<bool> saturate = std::nullopt;
};

}  // namespace restride
