// What a tensor's elements are, and how they are stored.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "restride/export.h"

namespace restride {

/// The numbers are stable: new dtypes are added at the end.
enum class DType : uint8_t {
  opaque,  ///< Plain bytes of any size, which can be moved but not converted. See Element::opaque.
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float8_e4m3fn,
  float8_e5m2,
  float16,
  bfloat16,
  float32,
  float64,
  complex32,  ///< Two float16.
  complex64,
  complex128,
  float8_e4m3fnuz,
  float8_e5m2fnuz,
  float8_e8m0fnu,  ///< The powers of two from 2^-127 to 2^127, and NaN.
};

namespace detail {

enum class Family : uint8_t { opaque, boolean, signed_integer, unsigned_integer, real, complex };

/// What a real float has besides its finite numbers.
enum class Specials : uint8_t {
  none,
  ieee,           ///< Infinities, and NaNs above them.
  finite,         ///< The magnitude of all ones is NaN.
  unsigned_zero,  ///< NaN has the place of -0, and the exponent's bias is one more.
  powers,         ///< As `finite`, but with no sign, no mantissa and no zero.
};

struct DTypeFacts {
  std::string_view name;
  uint8_t size;
  Family family;
  DType part;  ///< That of a complex number's two parts; else the dtype itself.
  uint8_t dlpack_code;
  uint8_t exponent_bits = 0;
  Specials specials = Specials::none;
};

/// In the order of DType.
inline constexpr DTypeFacts dtype_facts[] = {
    {"opaque", 0, Family::opaque, DType::opaque, 3},
    {"bool", 1, Family::boolean, DType::boolean, 6},
    {"int8", 1, Family::signed_integer, DType::int8, 0},
    {"int16", 2, Family::signed_integer, DType::int16, 0},
    {"int32", 4, Family::signed_integer, DType::int32, 0},
    {"int64", 8, Family::signed_integer, DType::int64, 0},
    {"uint8", 1, Family::unsigned_integer, DType::uint8, 1},
    {"uint16", 2, Family::unsigned_integer, DType::uint16, 1},
    {"uint32", 4, Family::unsigned_integer, DType::uint32, 1},
    {"uint64", 8, Family::unsigned_integer, DType::uint64, 1},
    {"float8_e4m3fn", 1, Family::real, DType::float8_e4m3fn, 10, 4, Specials::finite},
    {"float8_e5m2", 1, Family::real, DType::float8_e5m2, 12, 5, Specials::ieee},
    {"float16", 2, Family::real, DType::float16, 2, 5, Specials::ieee},
    {"bfloat16", 2, Family::real, DType::bfloat16, 4, 8, Specials::ieee},
    {"float32", 4, Family::real, DType::float32, 2, 8, Specials::ieee},
    {"float64", 8, Family::real, DType::float64, 2, 11, Specials::ieee},
    {"complex32", 4, Family::complex, DType::float16, 5},
    {"complex64", 8, Family::complex, DType::float32, 5},
    {"complex128", 16, Family::complex, DType::float64, 5},
    {"float8_e4m3fnuz", 1, Family::real, DType::float8_e4m3fnuz, 11, 4, Specials::unsigned_zero},
    {"float8_e5m2fnuz", 1, Family::real, DType::float8_e5m2fnuz, 13, 5, Specials::unsigned_zero},
    {"float8_e8m0fnu", 1, Family::real, DType::float8_e8m0fnu, 14, 8, Specials::powers},
};
inline constexpr size_t dtype_count = sizeof dtype_facts / sizeof *dtype_facts;

constexpr bool is_known(DType dtype) noexcept { return static_cast<size_t>(dtype) < dtype_count; }

/// An unknown dtype has those of DType::opaque.
constexpr const DTypeFacts& facts_of(DType dtype) noexcept {
  return dtype_facts[is_known(dtype) ? static_cast<size_t>(dtype) : 0];
}

/// The first dtype whose facts fit, or DType::opaque.
template <class Fits>
constexpr DType find_dtype(Fits fits) {
  for (size_t i = 1; i < dtype_count; ++i) {
    if (fits(dtype_facts[i])) return static_cast<DType>(i);
  }
  return DType::opaque;
}

}  // namespace detail

/// The bytes of one element; 0 for DType::opaque.
constexpr int size_of(DType dtype) noexcept { return detail::facts_of(dtype).size; }

constexpr bool is_integer(DType dtype) noexcept {
  const detail::Family family = detail::facts_of(dtype).family;
  return family == detail::Family::signed_integer || family == detail::Family::unsigned_integer;
}
/// True for the real floating-point dtypes.
constexpr bool is_float(DType dtype) noexcept {
  return detail::facts_of(dtype).family == detail::Family::real;
}
constexpr bool is_complex(DType dtype) noexcept {
  return detail::facts_of(dtype).family == detail::Family::complex;
}

/// The name that NumPy or PyTorch gives the dtype, such as "bool" or "bfloat16".
RESTRIDE_API std::string_view name_of(DType dtype) noexcept;
/// The inverse of name_of. Throws Error for an unknown name.
RESTRIDE_API DType dtype_named(std::string_view name);

/// A dtype and the way its values are stored. A DType converts to its ordinary Element.
struct Element {
  constexpr Element(DType dtype = DType::float32) noexcept : dtype(dtype), size(size_of(dtype)) {}

  /// Records of `size` bytes.
  static constexpr Element opaque(int32_t size) noexcept {
    Element element(DType::opaque);
    element.size = size;
    return element;
  }

  bool operator==(const Element&) const = default;

  DType dtype;
  bool swapped = false;     ///< The bytes of each number are in the other order than this host's.
  bool conjugated = false;  ///< The value is the conjugate of what is stored.
  bool negated = false;     ///< The value is the negative of what is stored.
  int32_t size;             ///< In bytes.
};

}  // namespace restride
