#include "support/reference.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace restride::testing {
namespace {

static_assert(std::numeric_limits<Real>::digits >= 64);

struct Format {
  int exponent_bits;
  int mantissa_bits;
  bool has_infinity = true;

  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  uint64_t sign() const { return uint64_t{1} << (exponent_bits + mantissa_bits); }
  uint64_t infinity() const { return sign() - (uint64_t{1} << mantissa_bits); }
  uint64_t nan() const { return sign() - 1; }
};

Format format_of(DType dtype) {
  if (dtype == DType::float8_e4m3fn) return {4, 3, false};
  if (dtype == DType::float8_e5m2) return {5, 2};
  if (dtype == DType::bfloat16) return {8, 7};
  if (dtype == DType::float16 || dtype == DType::complex32) return {5, 10};
  if (dtype == DType::float32 || dtype == DType::complex64) return {8, 23};
  return {11, 52};
}

Real decode(uint64_t bits, Format format) {
  const Real sign = (bits & format.sign()) != 0 ? -1 : 1;
  bits &= format.sign() - 1;
  if (format.has_infinity ? bits > format.infinity() : bits == format.nan()) return NAN;
  if (format.has_infinity && bits == format.infinity()) return sign * INFINITY;
  const auto exponent = static_cast<int>(bits >> format.mantissa_bits);
  const uint64_t one = uint64_t{1} << format.mantissa_bits;
  const Real mantissa = bits % one + (exponent == 0 ? 0 : one);
  return sign * std::ldexp(mantissa, std::max(exponent, 1) - format.bias() - format.mantissa_bits);
}

uint64_t encode(Real x, Format format) {
  if (std::isnan(x)) return format.nan();
  const uint64_t sign = std::signbit(x) ? format.sign() : 0;
  const uint64_t top = format.has_infinity ? format.infinity() : format.nan() - 1;
  x = std::fabs(x);
  if (x == 0) return sign;
  if (std::isinf(x) || std::ilogb(x) > format.bias() + 1) return sign | top;
  const int exponent = std::max(std::ilogb(x), 1 - format.bias());
  const auto steps =
      static_cast<uint64_t>(std::rint(std::ldexp(x, format.mantissa_bits - exponent)));
  const auto below = static_cast<uint64_t>(exponent + format.bias() - 1) << format.mantissa_bits;
  return sign | std::min(top, below + steps);
}

bool is_signed(DType dtype) { return dtype >= DType::int8 && dtype <= DType::int64; }
int part_size(Element element) { return element.size / (is_complex(element.dtype) ? 2 : 1); }

uint64_t read_bits(const std::byte* from, Element element) {
  const int size = part_size(element);
  uint64_t bits = 0;
  for (int i = 0; i < size; ++i) {
    bits |= static_cast<uint64_t>(from[element.swapped ? size - 1 - i : i]) << 8 * i;
  }
  return bits;
}

void write_bits(uint64_t bits, std::byte* to, Element element) {
  const int size = part_size(element);
  for (int i = 0; i < size; ++i) {
    to[element.swapped ? size - 1 - i : i] = static_cast<std::byte>(bits >> 8 * i);
  }
}

// A negative integer is written as its two's complement.
void write_integer(Real whole, std::byte* to, Element element) {
  const auto magnitude = static_cast<uint64_t>(std::fabs(whole));
  write_bits((whole < 0) != element.negated ? 0 - magnitude : magnitude, to, element);
}

template <class T>
std::complex<T> times(std::complex<double> factor, Value value) {
  const auto a = static_cast<T>(factor.real());
  const auto b = static_cast<T>(factor.imag());
  const auto c = static_cast<T>(value.real);
  const auto d = static_cast<T>(value.imag);
  if (factor == 1.0) return {c, d};
  if (factor.imag() == 0) return {a * c, a * d};
  const volatile T products[] = {a * c, b * d, a * d, b * c};  // Each is rounded.
  return {products[0] - products[1], products[2] + products[3]};
}

template <class T>
Value scale(std::complex<double> alpha, Value x, std::complex<double> beta, Value y) {
  const std::complex<T> sum =
      beta == 0.0 ? times<T>(alpha, x) : times<T>(alpha, x) + times<T>(beta, y);
  return {sum.real(), sum.imag()};
}

void move_element(const std::byte* from, Element src, std::byte* to, Element dst,
                  std::complex<double> alpha, std::complex<double> beta, bool conj) {
  const bool scaled = alpha != 1.0 || beta != 0.0;
  conj = conj && is_complex(src.dtype);
  if (src == dst && !scaled && !conj) {
    std::memcpy(to, from, src.size);
    return;
  }
  Value x = read_value(from, src);
  if (conj) x.imag = -x.imag;
  if (is_integer(src.dtype) && is_integer(dst.dtype)) return write_integer(x.real, to, dst);
  if (scaled) {
    const auto has_doubles = [](Element e) { return !is_integer(e.dtype) && part_size(e) == 8; };
    const bool wide =
        has_doubles(src) || has_doubles(dst) || (is_integer(src.dtype) && src.size >= 4);
    const Value y = read_value(to, dst);
    x = wide ? scale<double>(alpha, x, beta, y) : scale<float>(alpha, x, beta, y);
  }
  write_value(x, to, dst);
}

}  // namespace

Value read_value(const std::byte* from, Element element) {
  uint64_t bits = read_bits(from, element);
  if (element.dtype == DType::boolean) return {bits != 0 ? 1.0L : 0.0L};
  if (is_integer(element.dtype)) {
    const int unused = 64 - 8 * element.size;
    bits = (element.negated ? 0 - bits : bits) << unused;
    if (is_signed(element.dtype)) return {static_cast<Real>(static_cast<int64_t>(bits) >> unused)};
    return {static_cast<Real>(bits >> unused)};
  }
  const Format format = format_of(element.dtype);
  const Real real = decode(bits, format);
  if (!is_complex(element.dtype)) return {element.negated ? -real : real};
  const Real imag = decode(read_bits(from + part_size(element), element), format);
  return {element.negated ? -real : real, element.negated != element.conjugated ? -imag : imag};
}

void write_value(Value value, std::byte* to, Element element) {
  if (element.dtype == DType::boolean) {
    return write_bits(value.real != 0 || value.imag != 0 ? 1 : 0, to, element);
  }
  if (is_integer(element.dtype)) {
    const Real limit = std::ldexp(1.0L, 8 * element.size - (is_signed(element.dtype) ? 1 : 0));
    const Real least = is_signed(element.dtype) ? -limit : 0;
    const Real whole = std::isnan(value.real) ? 0 : std::trunc(value.real);
    return write_integer(std::clamp(whole, least, limit - 1), to, element);
  }
  const Format format = format_of(element.dtype);
  write_bits(encode(element.negated ? -value.real : value.real, format), to, element);
  if (!is_complex(element.dtype)) return;
  const Real imag = element.negated != element.conjugated ? -value.imag : value.imag;
  write_bits(encode(imag, format), to + part_size(element), element);
}

bool same_but_for_nan_payload(const std::byte* a, const std::byte* b, Element element) {
  if (std::memcmp(a, b, element.size) == 0) return true;
  if (!is_float(element.dtype) && !is_complex(element.dtype)) return false;
  const Format format = format_of(element.dtype);
  for (int at = 0; at < element.size; at += part_size(element)) {
    const uint64_t x = read_bits(a + at, element);
    const uint64_t y = read_bits(b + at, element);
    if (x != y && !(std::isnan(decode(x, format)) && std::isnan(decode(y, format)))) return false;
  }
  return true;
}

void for_each_element(const Layout& src, const Dims& perm, const Layout& dst,
                      const std::function<void(int64_t, int64_t)>& visit) {
  Dims index(dst.rank());
  for (int64_t left = dst.count(); left > 0; --left) {
    int64_t from = 0;
    int64_t to = 0;
    for (size_t k = 0; k < dst.rank(); ++k) {
      from += index[k] * src.byte_strides[perm[k]];
      to += index[k] * dst.byte_strides[k];
    }
    visit(from, to);
    for (size_t k = dst.rank(); k-- > 0 && ++index[k] == dst.shape[k];) index[k] = 0;
  }
}

void reference_permute(std::span<const View> srcs, const Permutations& perms,
                       std::span<const View> dsts, const RunOptions& options) {
  for (size_t i = 0; i < srcs.size(); ++i) {
    const View& src = srcs[i];
    const View& dst = dsts[i];
    for_each_element(src.layout, perms[i], dst.layout, [&](int64_t from, int64_t to) {
      move_element(static_cast<const std::byte*>(src.data) + from, src.layout.element,
                   static_cast<std::byte*>(dst.data) + to, dst.layout.element, options.alpha[i],
                   options.beta[i], options.conj);
    });
  }
}

}  // namespace restride::testing
