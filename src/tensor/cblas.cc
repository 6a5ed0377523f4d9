// The matrix product of CBLAS, loaded like the GPU drivers: when it is first needed.
#include <dlfcn.h>

#include <complex>
#include <cstddef>
#include <limits>

#include "restride/detail/message.h"
#include "tensor/product.h"

namespace restride {
namespace {

// The one that the build found, then the usual names, for a program that has been moved since.
constexpr const char* libraries[] = {
#ifdef RESTRIDE_CBLAS_LIBRARY
    RESTRIDE_CBLAS_LIBRARY,
#endif
    "libopenblas.so.0", "libcblas.so.3", "libblas.so.3"};

// The values of CBLAS_LAYOUT and CBLAS_TRANSPOSE.
constexpr int row_major = 101;
constexpr int no_transpose = 111;
constexpr int transpose = 112;

// Real scalars go by value, complex ones by address.
template <class Scalar>
using Gemm = void (*)(int layout, int transpose_a, int transpose_b, int m, int n, int k,
                      Scalar alpha, const void* a, int lda, const void* b, int ldb, Scalar beta,
                      void* c, int ldc);

void* open_library() {
  for (const char* name : libraries) {
    void* const library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) continue;
    if (dlsym(library, "cblas_sgemm") != nullptr) return library;
    dlclose(library);
  }
  return nullptr;
}

void* find(const char* symbol) {
  static void* const library = open_library();
  void* const function = library != nullptr ? dlsym(library, symbol) : nullptr;
  if (function == nullptr) {
    fail(ErrorCode::device, "matmul found no library with ", symbol,
         "; install OpenBLAS (libopenblas0 on Debian), or call set_matmul_hook");
  }
  return function;
}

int blas_int(int64_t value) {
  if (value > std::numeric_limits<int>::max()) {
    fail(ErrorCode::value, "matmul has an extent or stride of ", value,
         ", but CBLAS counts with 32 bits");
  }
  return static_cast<int>(value);
}

// Matrix `index` of a batch, counted in C order.
void* matrix_at(const View& view, int64_t index) {
  auto* at = static_cast<std::byte*>(view.data);
  for (size_t axis = view.layout.rank() - 2; axis-- > 0;) {
    at += index % view.layout.shape[axis] * view.layout.byte_strides[axis];
    index /= view.layout.shape[axis];
  }
  return at;
}

template <class Scalar>
void multiply_each(const char* symbol, Scalar one, Scalar zero, const View& a, const View& b,
                   const View& out) {
  const auto gemm = reinterpret_cast<Gemm<Scalar>>(find(symbol));
  const BlasMatrix left = as_blas_matrix(a.layout).value();
  const BlasMatrix right = as_blas_matrix(b.layout).value();
  const int m = blas_int(out.layout.shape[out.layout.rank() - 2]);
  const int n = blas_int(out.layout.shape.back());
  const int k = blas_int(a.layout.shape.back());
  const int64_t count = out.layout.count() / m / n;
  for (int64_t i = 0; i < count; ++i) {
    gemm(row_major, left.transposed ? transpose : no_transpose,
         right.transposed ? transpose : no_transpose, m, n, k, one, matrix_at(a, i),
         blas_int(left.leading), matrix_at(b, i), blas_int(right.leading), zero, matrix_at(out, i),
         n);
  }
}

template <class Part>
void multiply_complex(const char* symbol, const View& a, const View& b, const View& out) {
  const std::complex<Part> one = 1;
  const std::complex<Part> zero = 0;
  multiply_each<const void*>(symbol, &one, &zero, a, b, out);
}

}  // namespace

void cblas_matmul(const View& a, const View& b, const View& out) {
  const DType dtype = out.layout.element.dtype;
  if (dtype == DType::float32) return multiply_each("cblas_sgemm", 1.0F, 0.0F, a, b, out);
  if (dtype == DType::float64) return multiply_each("cblas_dgemm", 1.0, 0.0, a, b, out);
  if (dtype == DType::complex64) return multiply_complex<float>("cblas_cgemm", a, b, out);
  if (dtype == DType::complex128) return multiply_complex<double>("cblas_zgemm", a, b, out);
  fail(ErrorCode::type, "CBLAS has no matrix product of ", name_of(dtype),
       "; convert the operands to a float with to()");
}

}  // namespace restride
