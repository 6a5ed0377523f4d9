// Conversions of one number, by the rules of docs/values.md. They select and never branch, so a
// loop over one becomes vector code whose body and tail cannot disagree.
//
// They expect the default floating-point mode: round to nearest, with subnormals.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "restride/dtype.h"

#define RESTRIDE_NUMBER [[gnu::always_inline]] inline

namespace restride::cpu::numbers {

RESTRIDE_NUMBER uint32_t bits_of(float x) { return __builtin_bit_cast(uint32_t, x); }
RESTRIDE_NUMBER float float_of(uint32_t bits) { return __builtin_bit_cast(float, bits); }

/// The codec of a float that is narrower than float32. This one is for those that are so in both
/// fields, and follows the dtype's facts. from_float<true> saturates.
template <DType dtype>
struct SmallFloat {
  using Bits = std::conditional_t<size_of(dtype) == 1, uint8_t, uint16_t>;

  static constexpr detail::DTypeFacts facts = detail::facts_of(dtype);
  static constexpr bool has_infinity = facts.specials == detail::Specials::ieee;
  static constexpr bool has_minus_zero = facts.specials != detail::Specials::unsigned_zero;
  static constexpr int exponent_bits = facts.exponent_bits;
  static constexpr int mantissa_bits = 8 * facts.size - 1 - exponent_bits;
  static constexpr int sign_shift = 32 - 8 * facts.size;
  static constexpr int dropped = 23 - mantissa_bits;
  static constexpr int32_t ones = (1 << (8 * facts.size - 1)) - 1;
  static constexpr int32_t nan = has_minus_zero ? ones : ones + 1;
  /// The code after this one is infinity, or else NaN.
  static constexpr int32_t largest = has_infinity ? ones - (1 << mantissa_bits) : nan - 1;
  /// float32's exponent bias less ours, and our least normal number, as float32 bits.
  static constexpr int32_t rebias = (127 + has_minus_zero - (1 << (exponent_bits - 1))) << 23;
  static constexpr int32_t least_normal = rebias + (1 << 23);

  RESTRIDE_NUMBER static float to_float(Bits x) {
    const int32_t magnitude = x & ones;
    const int32_t normal = (magnitude << dropped) + rebias;
    // A subnormal is what its mantissa adds to the least normal number.
    const uint32_t subnormal = bits_of(float_of(normal + (1 << 23)) - float_of(least_normal));
    uint32_t bits = magnitude < (1 << mantissa_bits) ? subnormal : normal;
    bits |= has_minus_zero ? (magnitude > largest ? 0x7F800000 : 0) : (x == nan ? 0x7FC00000 : 0);
    return float_of(bits | static_cast<uint32_t>(x & ~ones) << sign_shift);
  }

  template <bool Saturates>
  RESTRIDE_NUMBER static Bits from_float(float x) {
    constexpr int32_t top = largest + !Saturates;
    const auto magnitude = static_cast<int32_t>(bits_of(x) & 0x7FFFFFFF);
    const int32_t half = (1 << (dropped - 1)) - 1 + (magnitude >> dropped & 1);
    const int32_t normal = (magnitude - rebias + half) >> dropped;
    // Added to a number whose last place is our least subnormal, x is rounded by the hardware.
    constexpr uint32_t anchor = least_normal + (dropped << 23);
    const auto subnormal =
        static_cast<int32_t>(bits_of(float_of(magnitude) + float_of(anchor)) - anchor);
    int32_t bits = magnitude < least_normal ? subnormal : (normal < top ? normal : top);
    bits = magnitude > 0x7F800000 ? nan : bits;
    const uint32_t sign = has_minus_zero || bits != 0 ? bits_of(x) & 0x80000000 : 0;
    return static_cast<Bits>(bits | sign >> sign_shift);
  }

  RESTRIDE_NUMBER static Bits negate(Bits x) {
    return static_cast<Bits>(has_minus_zero || (x & ones) != 0 ? x ^ (ones + 1) : x);
  }
};

/// The top half of a float32.
template <>
struct SmallFloat<DType::bfloat16> {
  RESTRIDE_NUMBER static float to_float(uint16_t x) { return float_of(uint32_t{x} << 16); }

  template <bool Saturates>
  RESTRIDE_NUMBER static uint16_t from_float(float x) {
    static_assert(!Saturates);
    const uint32_t bits = bits_of(x);
    const uint32_t rounded = bits + 0x7FFF + (bits >> 16 & 1);
    return static_cast<uint16_t>((x != x ? 0x7FC00000 : rounded) >> 16);
  }

  RESTRIDE_NUMBER static uint16_t negate(uint16_t x) { return x ^ 0x8000; }
};

/// The exponent of a float32. The least code is 2^-127, which is a subnormal there.
template <>
struct SmallFloat<DType::float8_e8m0fnu> {
  static constexpr int32_t least = 0x00400000;

  RESTRIDE_NUMBER static float to_float(uint8_t x) {
    return float_of(uint32_t{x} << 23 | (x == 0 || x == 0xFF ? least : 0));
  }

  template <bool Saturates>
  RESTRIDE_NUMBER static uint8_t from_float(float x) {
    const auto magnitude = static_cast<int32_t>(bits_of(x) & 0x7FFFFFFF);
    const auto nearest = static_cast<int32_t>((static_cast<uint32_t>(magnitude) + least) >> 23);
    const int32_t code = magnitude < least + least / 2 ? 0 : std::min(nearest, 0xFF - Saturates);
    return static_cast<uint8_t>(magnitude > 0x7F800000 ? 0xFF : code);
  }

  /// The least power of two that is no smaller than x, where from_float would give another.
  RESTRIDE_NUMBER static float up_to_power(float x) {
    const auto magnitude = static_cast<int32_t>(bits_of(x) & 0x7FFFFFFF);
    const uint32_t power = (static_cast<uint32_t>(magnitude) + 0x7FFFFF) & 0x7F800000;
    return magnitude > least && magnitude < 0x7F800000 ? float_of(power) : x;
  }
};

/// Infinity becomes the code before it.
template <class Bits, int ExponentBits>
RESTRIDE_NUMBER Bits to_finite(Bits x) {
  constexpr auto doubled = static_cast<Bits>(~uint64_t{0} << (8 * sizeof x - ExponentBits));
  return static_cast<Bits>(x - (static_cast<Bits>(x << 1) == doubled));
}

/// With ties to even. The sign of a zero may be lost.
template <class T>
RESTRIDE_NUMBER T to_nearest_whole(T x) {
  constexpr T whole = 1 / std::numeric_limits<T>::epsilon();  // From here on, all numbers are.
  const T anchor = x < 0 ? -whole : whole;
  return x > -whole && x < whole ? x + anchor - anchor : x;
}

template <class From, class To>
RESTRIDE_NUMBER To cast(From x) {
  return static_cast<To>(x);  // NOLINT(bugprone-signed-char-misuse): int8 is a number here.
}

/// Toward zero; out of range saturates, and NaN gives 0.
template <class From, class To>
RESTRIDE_NUMBER To saturate(From x) {
  using Limits = std::numeric_limits<To>;
  constexpr auto least = static_cast<From>(Limits::min());
  constexpr auto most = static_cast<From>(Limits::max());
  x = x != x ? 0 : x;  // NOLINT(misc-redundant-expression): true of NaN.
  x = x > least ? x : least;
  if constexpr (Limits::digits <= std::numeric_limits<From>::digits) {
    return static_cast<To>(x < most ? x : most);
  } else {  // `most` was rounded up, out of range.
    const auto within = static_cast<To>(x < most ? x : 0);
    return x < most ? within : Limits::max();
  }
}

/// Leaves a double two bits more than float16 has. That is exact in a float32 down to where
/// bfloat16 gives 0.
inline constexpr int odd_float_shift = 40;

/// Rounding to odd keeps in the last bit whether anything was lost.
RESTRIDE_NUMBER float to_odd_float(double x) {
  constexpr uint64_t lost = (uint64_t{1} << odd_float_shift) - 1;
  const auto bits = __builtin_bit_cast(uint64_t, x);
  return static_cast<float>(__builtin_bit_cast(double, (bits | ((bits & lost) + lost)) & ~lost));
}

/// Exact where a double holds x. Larger values are rounded to odd at bit 11.
template <class Integer>
RESTRIDE_NUMBER double to_odd_double(Integer x) {
  constexpr uint64_t exact = uint64_t{1} << 53;
  const uint64_t shifted = static_cast<uint64_t>(x) + (std::is_signed_v<Integer> ? exact : 0);
  const Integer odd = (x & ~Integer{0x7FF}) | ((x & 0x7FF) != 0 ? 0x800 : 0);
  return static_cast<double>(shifted < (std::is_signed_v<Integer> ? 2 * exact : exact) ? x : odd);
}

template <class Part>
struct Pair {
  Part real;
  Part imag;
};

template <class Bits>
inline constexpr Bits sign_bit = Bits{1} << (8 * sizeof(Bits) - 1);

template <class Bits>
RESTRIDE_NUMBER uint8_t integer_is_nonzero(Bits x) {
  return x != 0;
}
template <class Bits>
RESTRIDE_NUMBER uint8_t float_is_nonzero(Bits x) {
  return static_cast<Bits>(x << 1) != 0;
}
template <class Bits>
RESTRIDE_NUMBER uint8_t complex_is_nonzero(Pair<Bits> x) {
  return float_is_nonzero<Bits>(x.real | x.imag);
}
RESTRIDE_NUMBER uint8_t complex32_is_nonzero(uint32_t x) { return (x & 0x7FFF7FFF) != 0; }
template <class Bits>
RESTRIDE_NUMBER Bits from_boolean(uint8_t x) {
  return std::min<uint8_t>(x, 1);
}

template <class Bits>
RESTRIDE_NUMBER Bits negate_integer(Bits x) {
  return static_cast<Bits>(0 - x);
}
template <class Bits>
RESTRIDE_NUMBER Bits negate_float(Bits x) {
  return x ^ sign_bit<Bits>;
}
RESTRIDE_NUMBER Pair<uint64_t> conjugate(Pair<uint64_t> x) {
  return {x.real, negate_float(x.imag)};
}

template <class Bits>
RESTRIDE_NUMBER Bits real_part(Pair<Bits> x) {
  return x.real;
}
template <class Bits>
RESTRIDE_NUMBER Pair<Bits> to_complex(Bits x) {
  return {x, 0};
}

template <class Bits>
RESTRIDE_NUMBER Bits swap_bytes(Bits x) {
  if constexpr (sizeof x == 2) return __builtin_bswap16(x);
  if constexpr (sizeof x == 4) return __builtin_bswap32(x);
  if constexpr (sizeof x == 8) return __builtin_bswap64(x);
}

}  // namespace restride::cpu::numbers

#undef RESTRIDE_NUMBER
