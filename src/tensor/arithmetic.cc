#include "tensor/arithmetic.h"

#include <cstdlib>

#include "restride/copy.h"
#include "restride/detail/message.h"
#include "restride/detail/orders.h"
#include "tensor/convert.h"
#include "tensor/host_loops.h"
#include "tensor/promotion.h"

namespace restride {
namespace {

constexpr Device host{};
// Up to this size an operand stays in the L2 cache, where a plain loop may read across its rows.
constexpr int64_t cached_bytes = int64_t{256} << 10;
constexpr int64_t cache_line_bytes = 64;

Dims result_order(const Array& a, const Array& b, const Dims& shape) {
  if (a.shape() == shape) return a.order();
  return b.shape() == shape ? b.order() : c_order(shape.size());
}

void add_into(const Array& total, const Array& x) {
  foreach_copy({&total.view_on(nullptr), 1}, {&x.view_on(nullptr), 1}, {.beta = 1.0});
}

// True if a loop in the result's order would wait for a new cache line of x at each element.
bool is_transposed_for(const Array& x, const Array& result) {
  if (x.shape() != result.shape() || x.bytes() <= cached_bytes) return false;
  const int64_t* innermost = result.order().end() - 1;
  while (x.shape()[*innermost] == 1) --innermost;
  return std::abs(x.layout().byte_strides[*innermost]) >= cache_line_bytes;
}

Array through_host(const Array& a, const Array& b, DType dtype, decltype(add_on_host) loop) {
  const Dims shape = broadcast_shape(a.shape(), b.shape());
  const DType wide = loop_dtype(dtype);
  const Array result = Array::empty(shape, result_order(a, b, shape), wide, host);
  // The result has a's order if it can, so only b may be transposed. The engine then moves b into
  // the result, tile by tile, and the loop runs in place.
  const bool staged = b.on_host() && is_transposed_for(b, result);
  if (staged) foreach_copy({&result.view(), 1}, {&b.view(), 1});
  loop(converted(a, wide, host), staged ? result : converted(b, wide, host), result);
  return converted(result, dtype, a.device());
}

Array add_as(const Array& a, const Array& b, DType dtype) {
  if (a.on_host() || !is_inexact(dtype)) return through_host(a, b, dtype, add_on_host);
  const Dims shape = broadcast_shape(a.shape(), b.shape());
  // The first copy rounds, so it takes the operand that it keeps exact, if there is one.
  const bool a_first = a.dtype() == dtype || b.dtype() != dtype;
  Array total = copy_of((a_first ? a : b).broadcast(shape), result_order(a, b, shape), dtype);
  add_into(total, a_first ? b : a);
  return total;
}

// Sums along one axis by adding its second half to its first, over and over. That is pairwise
// summation, in as many launches as the extent has bits. Expects an extent above 1.
Array fold(const Array& x, size_t axis) {
  Array total = x;
  for (int64_t extent = x.shape()[axis]; extent > 1;) {
    const int64_t kept = (extent + 1) / 2;
    const Array rest = total.sliced(axis, kept, extent - kept);
    if (extent == x.shape()[axis]) {
      total = copy_of(x.sliced(axis, 0, kept), x.order(), loop_dtype(x.dtype()));
    }
    add_into(total.sliced(axis, 0, extent - kept), rest);
    extent = kept;
  }
  return total.sliced(axis, 0, 1);
}

Array sum_on_device(const Array& x, const Dims& shape) {
  const size_t leading = x.rank() - shape.size();
  Array total = x;
  for (const int64_t axis : x.order()) {
    const bool summed = static_cast<size_t>(axis) < leading || shape[axis - leading] == 1;
    if (summed && x.shape()[axis] > 1) total = fold(total, axis);
  }
  // The copy lets go of the memory that the halves took.
  total = total.split(shape);
  return copy_of(total, total.order(), x.dtype());
}

}  // namespace

Dims broadcast_shape(const Dims& a, const Dims& b, size_t ignored) {
  const Dims& shorter = a.size() < b.size() ? a : b;
  const Dims& longer = a.size() < b.size() ? b : a;
  Dims shape(longer.begin(), longer.end() - ignored);
  for (size_t axis = 0; axis + ignored < shorter.size(); ++axis) {
    int64_t& extent = shape[longer.size() - shorter.size() + axis];
    if (extent == 1) extent = shorter[axis];
    if (shorter[axis] != 1 && shorter[axis] != extent) {
      fail(ErrorCode::value, "shapes ", a, " and ", b, " do not broadcast");
    }
  }
  return shape;
}

void check_same_device(const Array& a, const Array& b) {
  if (a.device() != b.device()) {
    fail(ErrorCode::value, "the operands are on ", a.device(), " and ", b.device(),
         "; move one with to()");
  }
}

Array add(const Array& a, const Array& b) {
  check_same_device(a, b);
  return add_as(a, b, promote(a.dtype(), b.dtype()));
}

Array add(const Array& a, Number b) {
  const DType dtype = promote(a.dtype(), b);
  return add_as(a, constant(b, loop_dtype(dtype), is_inexact(dtype) ? a.device() : host), dtype);
}

Array multiply(const Array& a, const Array& b) {
  check_same_device(a, b);
  return through_host(a, b, promote(a.dtype(), b.dtype()), multiply_on_host);
}

Array multiply(const Array& a, Number b) {
  const DType dtype = promote(a.dtype(), b);
  if (is_inexact(dtype)) return copy_of(a, a.order(), dtype, nullptr, as_complex(b));
  return through_host(a, constant(b, DType::int64, host), dtype, multiply_on_host);
}

Array sum_to(const Array& x, const Dims& shape) {
  const DType dtype = is_inexact(x.dtype()) ? x.dtype() : DType::int64;
  const DType wide = loop_dtype(dtype);
  if (!x.on_host() && is_inexact(dtype) && x.layout().count() != 0) return sum_on_device(x, shape);
  const Array result = Array::empty(shape, c_order(shape.size()), wide, host);
  sum_on_host(converted(x, wide, host), result);
  return converted(result, dtype, x.device());
}

}  // namespace restride
