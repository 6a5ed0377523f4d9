#include "tensor/promotion.h"

#include <variant>

#include "core/scaling.h"
#include "restride/detail/message.h"
#include "restride/detail/tensors.h"

namespace restride {
namespace {

void check_numeric(DType dtype) {
  if (dtype == DType::opaque) {
    fail(ErrorCode::type, "the tensor holds opaque records, which can only be moved");
  }
}

DType wider(DType a, DType b) { return size_of(a) >= size_of(b) ? a : b; }

DType promote_integers(DType a, DType b) {
  const auto is_signed = [](DType dtype) {
    return detail::facts_of(dtype).family == detail::Family::signed_integer;
  };
  if (is_signed(a) == is_signed(b)) return wider(a, b);
  const DType with_sign = is_signed(a) ? a : b;
  const int unsigned_size = size_of(is_signed(a) ? b : a);
  if (unsigned_size == 8) return DType::float64;  // No integer holds both; NumPy's choice.
  constexpr DType holds[] = {DType::int16, DType::int32, DType::int64};
  return wider(with_sign, holds[unsigned_size / 2]);
}

DType promote_floats(DType a, DType b) {
  if (a == b) return a;
  // Only floats with 8 bits of exponent hold its powers of two.
  if (a == DType::float8_e8m0fnu) return promote_floats(DType::bfloat16, b);
  if (b == DType::float8_e8m0fnu) return promote_floats(a, DType::bfloat16);
  if (size_of(a) != size_of(b)) return wider(a, b);
  return size_of(a) == 1 ? DType::float16 : DType::float32;
}

DType complex_of(DType part) {
  if (part == DType::float64) return DType::complex128;
  return detail::facts_of(part).exponent_bits == 8 ? DType::complex64 : DType::complex32;
}

}  // namespace

DType promote(DType a, DType b) {
  check_numeric(a);
  check_numeric(b);
  if (a == DType::boolean) return b;
  if (b == DType::boolean) return a;
  if (is_integer(a)) return is_integer(b) ? promote_integers(a, b) : b;
  if (is_integer(b)) return a;
  const DType part = promote_floats(part_of(a), part_of(b));
  return is_complex(a) || is_complex(b) ? complex_of(part) : part;
}

DType promote(DType tensor, Number number) {
  check_numeric(tensor);
  if (std::holds_alternative<int64_t>(number.value)) {
    return tensor == DType::boolean ? DType::int64 : tensor;
  }
  const DType inexact = is_inexact(tensor) ? tensor : DType::float32;
  return std::holds_alternative<double>(number.value) ? inexact : complex_of(part_of(inexact));
}

DType detail::dtype_of_sum(std::span<const restride::Term> terms) {
  DType dtype = terms[0].tensor.layout.element.dtype;
  for (const restride::Term& term : terms) {
    const DType own = term.tensor.layout.element.dtype;
    if (own == DType::opaque) return own;
    dtype = promote(dtype, own);
  }
  for (const restride::Term& term : terms) {
    if (term.coefficient.imag() != 0 && is_inexact(dtype)) return complex_of(part_of(dtype));
  }
  return dtype;
}

std::complex<double> as_complex(Number number) {
  return std::visit([](auto value) { return std::complex<double>(value); }, number.value);
}

}  // namespace restride
