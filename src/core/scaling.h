// The rules of scaling that every device shares. docs/values.md states them for users.
#pragma once

#include <complex>
#include <cstdint>
#include <optional>

#include "restride/dtype.h"
#include "restride/values.h"

namespace restride {

/// False where an item is only moved or converted: no arithmetic touches it.
inline bool is_scaled(std::complex<double> alpha, std::complex<double> beta) noexcept {
  return alpha != 1.0 || beta != 0.0;
}

/// The dtype of a complex number's parts; any other dtype is its own.
constexpr DType part_of(DType dtype) noexcept { return detail::facts_of(dtype).part; }

constexpr bool is_float8(DType dtype) noexcept { return is_float(dtype) && size_of(dtype) == 1; }

constexpr bool has_infinity(DType dtype) noexcept {
  return detail::facts_of(part_of(dtype)).specials == detail::Specials::ieee;
}

/// How the last cast of a copy rounds, and what it does with overflow. As in ValueOptions.
struct CastRule {
  bool operator==(const CastRule&) const = default;

  /// True if it turns the infinities of this dtype into its largest finite values.
  bool drops_infinities(DType to) const { return saturate == true && has_infinity(to); }
  /// False if the usual rule gives the same bits.
  bool matters_to(DType to) const {
    if (rounding == Rounding::up || (rounding == Rounding::nearest && is_integer(to))) return true;
    return is_float(part_of(to)) && saturate == has_infinity(to);
  }

  Rounding rounding = Rounding::trunc;
  std::optional<bool> saturate = std::nullopt;
};

/// A term of a sum whose sources are numbered. Its coefficient is not 0.
struct SumTerm {
  std::complex<double> coefficient;
  int64_t source;
};

/// The dtype in which alpha * x + beta * y is computed: x, y, alpha and beta are each rounded to it
/// first. It is complex if either side is, and a real x or y then has an imaginary part of +0.
constexpr DType arithmetic_dtype(DType src, DType dst) noexcept {
  const bool wide = part_of(src) == DType::float64 || part_of(dst) == DType::float64 ||
                    (is_integer(src) && size_of(src) >= 4);
  if (is_complex(src) || is_complex(dst)) return wide ? DType::complex128 : DType::complex64;
  return wide ? DType::float64 : DType::float32;
}

}  // namespace restride
