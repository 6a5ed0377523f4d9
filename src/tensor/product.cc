#include "tensor/product.h"

#include <atomic>

#include "core/scaling.h"
#include "restride/detail/message.h"
#include "restride/detail/orders.h"
#include "restride/matmul.h"
#include "tensor/arithmetic.h"
#include "tensor/convert.h"
#include "tensor/host_loops.h"
#include "tensor/promotion.h"

namespace restride {
namespace {

std::atomic<MatmulHook> installed_hook = cblas_matmul;

Dims with_matrix(Dims batch, int64_t rows, int64_t columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

bool is_aligned(const Array& x) {
  auto bits = reinterpret_cast<uintptr_t>(x.view().data);
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] > 1) bits |= x.layout().byte_strides[axis];
  }
  return bits % size_of(part_of(x.dtype())) == 0;
}

// x as the hook takes it, copied only if it has to be.
Array operand(const Array& x, DType dtype, const Dims& batch) {
  const bool ready = x.element() == dtype && is_aligned(x) && as_blas_matrix(x.layout());
  const Dims shape = with_matrix(batch, x.shape()[x.rank() - 2], x.shape().back());
  return (ready ? x : copy_of(x, c_order(x.rank()), dtype)).broadcast(shape);
}

}  // namespace

MatmulHook set_matmul_hook(MatmulHook hook) noexcept {
  return installed_hook.exchange(hook != nullptr ? hook : cblas_matmul);
}

std::optional<BlasMatrix> as_blas_matrix(const Layout& layout) {
  const int64_t size = layout.element.size;
  for (const bool transposed : {false, true}) {
    const size_t outer = layout.rank() - (transposed ? 1 : 2);
    const size_t inner = layout.rank() - (transposed ? 2 : 1);
    const int64_t length = layout.shape[inner];
    if (length > 1 && layout.byte_strides[inner] != size) continue;
    if (layout.shape[outer] == 1) return BlasMatrix{transposed, length};
    const int64_t stride = layout.byte_strides[outer];
    if (stride % size == 0 && stride / size >= length) return BlasMatrix{transposed, stride / size};
  }
  return std::nullopt;
}

Array matmul(const Array& a, const Array& b) {
  check_same_device(a, b);
  if (!a.on_host()) {
    fail(ErrorCode::device, "restride has no matrix product on ", a.device(),
         "; move the operands to the cpu, or hand them to a library that has one through DLPack");
  }
  if (a.rank() == 0 || b.rank() == 0) {
    fail(ErrorCode::value, "matmul needs at least one axis on each side, but the shapes are ",
         a.shape(), " and ", b.shape(), "; use * for a scalar");
  }
  // A vector is a row on the left and a column on the right, and that axis is dropped again.
  const Array left = a.rank() == 1 ? a.split({1, a.shape()[0]}) : a;
  const Array right = b.rank() == 1 ? b.split({b.shape()[0], 1}) : b;
  const int64_t rows = left.shape()[left.rank() - 2];
  const int64_t depth = right.shape()[right.rank() - 2];
  const int64_t columns = right.shape().back();
  if (left.shape().back() != depth) {
    fail(ErrorCode::value, "matmul of shapes ", a.shape(), " and ", b.shape(),
         " needs equal inner extents, but they are ", left.shape().back(), " and ", depth);
  }
  const Dims batch = broadcast_shape(left.shape(), right.shape(), 2);
  Dims shape = batch;
  if (a.rank() > 1) shape.push_back(rows);
  if (b.rank() > 1) shape.push_back(columns);

  const DType dtype = promote(a.dtype(), b.dtype());
  if (a.layout().count() == 0 || b.layout().count() == 0) {
    return zeros(shape, c_order(shape.size()), dtype, a.device());
  }
  const DType wide = is_inexact(dtype) ? loop_dtype(dtype) : dtype;
  const Array result = Array::empty(shape, c_order(shape.size()), wide, a.device());
  const View out(result.view().data, Layout::contiguous(with_matrix(batch, rows, columns), wide));
  installed_hook.load()(operand(left, wide, batch).view(), operand(right, wide, batch).view(), out);
  return converted(result, dtype, a.device());
}

}  // namespace restride
