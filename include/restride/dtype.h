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
};

/// The bytes of one element; 0 for DType::opaque.
constexpr int size_of(DType dtype) noexcept {
  constexpr int sizes[] = {0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 1, 1, 2, 2, 4, 8, 4, 8, 16};
  const auto index = static_cast<size_t>(dtype);
  return index < sizeof sizes / sizeof *sizes ? sizes[index] : 0;
}

constexpr bool is_integer(DType dtype) noexcept {
  return dtype >= DType::int8 && dtype <= DType::uint64;
}
/// True for the real floating-point dtypes.
constexpr bool is_float(DType dtype) noexcept {
  return dtype >= DType::float8_e4m3fn && dtype <= DType::float64;
}
constexpr bool is_complex(DType dtype) noexcept {
  return dtype >= DType::complex32 && dtype <= DType::complex128;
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
