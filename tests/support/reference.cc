#include "support/reference.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <vector>

namespace restride::testing {
namespace {

static_assert(std::numeric_limits<Real>::digits >= 64);

struct Format {
  int exponent_bits;
  int mantissa_bits;
  bool has_infinity = true;
  bool has_minus_zero = true;  // Or else that is NaN, and the bias is one more.

  int bias() const { return (1 << (exponent_bits - 1)) - (has_minus_zero ? 1 : 0); }
  uint64_t sign() const { return uint64_t{1} << (exponent_bits + mantissa_bits); }
  uint64_t infinity() const { return sign() - (uint64_t{1} << mantissa_bits); }
  uint64_t nan() const { return has_minus_zero ? sign() - 1 : sign(); }
  bool is_power_of_two() const { return mantissa_bits == 0; }
};

Format format_of(DType dtype) {
  if (dtype == DType::float8_e4m3fn) return {4, 3, false};
  if (dtype == DType::float8_e5m2) return {5, 2};
  if (dtype == DType::float8_e4m3fnuz) return {4, 3, false, false};
  if (dtype == DType::float8_e5m2fnuz) return {5, 2, false, false};
  if (dtype == DType::float8_e8m0fnu) return {8, 0, false};
  if (dtype == DType::bfloat16) return {8, 7};
  if (dtype == DType::float16 || dtype == DType::complex32) return {5, 10};
  if (dtype == DType::float32 || dtype == DType::complex64) return {8, 23};
  return {11, 52};
}

Real decode(uint64_t bits, Format format) {
  if (bits == format.nan()) return NAN;
  if (format.is_power_of_two()) return std::ldexp(1.0L, static_cast<int>(bits) - format.bias());
  const Real sign = (bits & format.sign()) != 0 ? -1 : 1;
  bits &= format.sign() - 1;
  if (format.has_infinity ? bits > format.infinity() : bits == format.nan()) return NAN;
  if (format.has_infinity && bits == format.infinity()) return sign * INFINITY;
  const auto exponent = static_cast<int>(bits >> format.mantissa_bits);
  const uint64_t one = uint64_t{1} << format.mantissa_bits;
  const Real mantissa = bits % one + (exponent == 0 ? 0 : one);
  return sign * std::ldexp(mantissa, std::max(exponent, 1) - format.bias() - format.mantissa_bits);
}

// The code of a magnitude, as if the exponent had no upper end.
uint64_t unbounded_code(Real x, Format format, Rounding rounding) {
  if (x == 0) return 0;
  if (std::isinf(x) || std::ilogb(x) > format.bias() + 1) return format.sign();
  if (format.is_power_of_two()) {
    const Real mantissa = std::ldexp(x, -std::ilogb(x));
    const bool goes_up = rounding == Rounding::up ? mantissa > 1 : mantissa >= 1.5L;
    return std::max(std::ilogb(x) + goes_up + format.bias(), 0);
  }
  const int exponent = std::max(std::ilogb(x), 1 - format.bias());
  const auto steps =
      static_cast<uint64_t>(std::rint(std::ldexp(x, format.mantissa_bits - exponent)));
  return steps + (static_cast<uint64_t>(exponent + format.bias() - 1) << format.mantissa_bits);
}

uint64_t encode(Real x, Format format, Rounding rounding, std::optional<bool> saturate) {
  if (std::isnan(x)) return format.nan();
  const uint64_t overflow = format.has_infinity ? format.infinity() : format.nan();
  const uint64_t top = saturate.value_or(!format.has_infinity) ? overflow - 1 : overflow;
  const uint64_t code = std::min(top, unbounded_code(std::fabs(x), format, rounding));
  const bool has_sign = !format.is_power_of_two() && (format.has_minus_zero || code != 0);
  return has_sign && std::signbit(x) ? format.sign() | code : code;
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

// All that happens to one element.
struct Treatment {
  std::complex<double> alpha;
  std::complex<double> beta;
  bool conj;
  std::optional<Real> scale = std::nullopt;
  std::optional<Real> shift = std::nullopt;
  Rounding rounding = Rounding::trunc;
  std::optional<bool> saturate = std::nullopt;
};

template <class T>
Value compute(const Treatment& how, Value x, Value y) {
  if (how.scale) {
    const auto scale = static_cast<T>(*how.scale);
    x = {static_cast<T>(x.real) * scale, static_cast<T>(x.imag) * scale};
  }
  if (how.shift) x.real = static_cast<T>(x.real) + static_cast<T>(*how.shift);
  const std::complex<T> sum =
      how.beta == 0.0 ? times<T>(how.alpha, x) : times<T>(how.alpha, x) + times<T>(how.beta, y);
  return {sum.real(), sum.imag()};
}

void move_element(const std::byte* from, Element src, std::byte* to, Element dst,
                  const Treatment& how) {
  const bool scaled = how.alpha != 1.0 || how.beta != 0.0 || how.scale || how.shift;
  const bool conj = how.conj && is_complex(src.dtype);
  const bool saturates = how.saturate == true && (is_float(dst.dtype) || is_complex(dst.dtype));
  if (src == dst && !scaled && !conj && !saturates) {
    std::memcpy(to, from, src.size);
    return;
  }
  Value x = read_value(from, src);
  if (conj) x.imag = -x.imag;
  if (scaled) {
    const auto has_doubles = [](Element e) { return !is_integer(e.dtype) && part_size(e) == 8; };
    const bool wide =
        has_doubles(src) || has_doubles(dst) || (is_integer(src.dtype) && src.size >= 4);
    const Value y = read_value(to, dst);
    x = wide ? compute<double>(how, x, y) : compute<float>(how, x, y);
  } else if (is_integer(src.dtype) && is_integer(dst.dtype)) {
    return write_integer(x.real, to, dst);
  }
  write_value(x, to, dst, how.rounding, how.saturate);
}

template <class T>
void add_terms(std::span<const Term> terms, const View& dst, const RunOptions& options) {
  std::vector<std::optional<std::complex<T>>> sums(dst.layout.count());
  for (const auto& [coefficient, src, perm] : terms) {
    if (coefficient == 0.0) continue;
    auto sum = sums.begin();
    for_each_element(
        src.layout, perm, dst.layout, [&, &src = src, c = coefficient](int64_t from, int64_t) {
          Value x = read_value(static_cast<const std::byte*>(src.data) + from, src.layout.element);
          if (options.conj && is_complex(src.layout.element.dtype)) x.imag = -x.imag;
          *sum = *sum ? **sum + times<T>(c, x) : times<T>(c, x);
          ++sum;
        });
  }
  Dims same(dst.layout.rank());
  std::iota(same.begin(), same.end(), 0);
  auto sum = sums.begin();
  for_each_element(dst.layout, same, dst.layout, [&](int64_t, int64_t at) {
    std::byte* const to = static_cast<std::byte*>(dst.data) + at;
    const std::complex<T> x = sum++->value_or(0);
    write_value(compute<T>({options.alpha[0], options.beta[0], false}, {x.real(), x.imag()},
                           read_value(to, dst.layout.element)),
                to, dst.layout.element);
  });
}

// For the n-th element, in C order, of a result of this shape.
std::optional<Real> operand_at(const NumberOrView& operand, const Dims& blocks, const Dims& shape,
                               int64_t n) {
  if (const double* const number = std::get_if<double>(&operand)) return *number;
  const View* const view = std::get_if<View>(&operand);
  if (view == nullptr) return std::nullopt;
  const auto* cell = static_cast<const std::byte*>(view->data);
  for (size_t k = shape.size(), own = view->layout.rank(); k-- > 0 && own-- > 0; n /= shape[k]) {
    if (view->layout.shape[own] == 1) continue;
    cell += n % shape[k] / (blocks.empty() ? 1 : blocks[k]) * view->layout.byte_strides[own];
  }
  return read_value(cell, view->layout.element).real;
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
  if (real == 0 && !format.has_minus_zero) return {};
  if (!is_complex(element.dtype)) return {element.negated ? -real : real};
  const Real imag = decode(read_bits(from + part_size(element), element), format);
  return {element.negated ? -real : real, element.negated != element.conjugated ? -imag : imag};
}

void write_value(Value value, std::byte* to, Element element, Rounding rounding,
                 std::optional<bool> saturate) {
  if (element.dtype == DType::boolean) {
    return write_bits(value.real != 0 || value.imag != 0 ? 1 : 0, to, element);
  }
  if (is_integer(element.dtype)) {
    const Real limit = std::ldexp(1.0L, 8 * element.size - (is_signed(element.dtype) ? 1 : 0));
    const Real least = is_signed(element.dtype) ? -limit : 0;
    const Real whole = std::isnan(value.real)          ? 0
                       : rounding == Rounding::nearest ? std::rint(value.real)
                                                       : std::trunc(value.real);
    return write_integer(std::clamp(whole, least, limit - 1), to, element);
  }
  const Format format = format_of(element.dtype);
  write_bits(encode(element.negated ? -value.real : value.real, format, rounding, saturate), to,
             element);
  if (!is_complex(element.dtype)) return;
  const Real imag = element.negated != element.conjugated ? -value.imag : value.imag;
  write_bits(encode(imag, format, rounding, saturate), to + part_size(element), element);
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

bool is_summed_wide(Element element) {
  return is_integer(element.dtype) ? element.size >= 4 : part_size(element) == 8;
}

void reference_sum(std::span<const Term> terms, const View& dst, bool is_wide,
                   const RunOptions& options) {
  (is_wide ? add_terms<double> : add_terms<float>)(terms, dst, options);
}

void reference_permute(std::span<const View> srcs, const Permutations& perms,
                       std::span<const View> dsts, const RunOptions& options) {
  for (size_t i = 0; i < srcs.size(); ++i) {
    const View& src = srcs[i];
    const View& dst = dsts[i];
    Treatment how{options.alpha[i], options.beta[i], options.conj};
    int64_t n = 0;
    for_each_element(src.layout, perms[i], dst.layout, [&](int64_t from, int64_t to) {
      if (const ValueOptions* const values = options.values) {
        how.scale = operand_at(values->scale[i], values->scale_block[i], dst.layout.shape, n);
        how.shift = operand_at(values->shift[i], values->scale_block[i], dst.layout.shape, n++);
        how.rounding = values->rounding;
        how.saturate = values->saturate;
      }
      move_element(static_cast<const std::byte*>(src.data) + from, src.layout.element,
                   static_cast<std::byte*>(dst.data) + to, dst.layout.element, how);
    });
  }
}

}  // namespace restride::testing
