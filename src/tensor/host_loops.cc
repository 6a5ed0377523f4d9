#include "tensor/host_loops.h"

#include <algorithm>
#include <array>
#include <complex>
#include <cstddef>
#include <cstring>
#include <functional>
#include <numeric>
#include <vector>

#include "core/scaling.h"
#include "tensor/promotion.h"

namespace restride {
namespace {

// Below this many elements a sum runs straight through; above, it is halved, so that its rounding
// error grows with the logarithm of its length.
constexpr int64_t pairwise_block = 1024;
// A run is summed in this many interleaved parts, so that no addition waits for the one before.
constexpr int64_t sum_lanes = 8;

// Each loop steps through a result and two sources.
using Addresses = std::array<std::byte*, 3>;
struct HostLoop {
  int64_t extent;
  std::array<int64_t, 3> strides;
};
using Kernel = void (*)(Addresses at, const HostLoop& loop);

void walk(const HostLoop* loop, const HostLoop* innermost, Addresses at, Kernel kernel) {
  if (loop == innermost) return kernel(at, *loop);
  for (int64_t i = 0; i < loop->extent; ++i) {
    Addresses inner = at;
    for (size_t k = 0; k < at.size(); ++k) inner[k] += i * loop->strides[k];
    walk(loop + 1, innermost, inner, kernel);
  }
}

// Calls `kernel` on runs that are as long as the three layouts allow. They share one shape.
void for_each_run(const std::array<View, 3>& views, const Dims& order, Kernel kernel) {
  if (views[0].layout.count() == 0) return;
  SmallVector<HostLoop, 6> loops;
  for (const int64_t axis : order) {
    HostLoop loop{views[0].layout.shape[axis], {}};
    if (loop.extent == 1) continue;
    bool fuses = !loops.empty();
    for (size_t k = 0; k < views.size(); ++k) {
      loop.strides[k] = views[k].layout.byte_strides[axis];
      fuses = fuses && loops.back().strides[k] == loop.extent * loop.strides[k];
    }
    if (fuses) {
      loop.extent *= loops.back().extent;
      loops.pop_back();
    }
    loops.push_back(loop);
  }
  if (loops.empty()) loops.push_back({1, {}});
  Addresses at;
  for (size_t k = 0; k < views.size(); ++k) at[k] = static_cast<std::byte*>(views[k].data);
  walk(loops.begin(), &loops.back(), at, kernel);
}

// Sources need not be aligned.
template <class T>
T load(const std::byte* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

struct Multiplies {
  template <class T>
  T operator()(T a, T b) const {
    return a * b;
  }
  // The engine's rule, without the library's slow search for infinities.
  template <class T>
  std::complex<T> operator()(std::complex<T> a, std::complex<T> b) const {
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
  }
};

template <class T, class Operation>
void combine(Addresses at, const HostLoop& loop) {
  constexpr int64_t size = sizeof(T);
  const auto run = [at, count = loop.extent](int64_t a_stride, int64_t b_stride) {
    T* const out = reinterpret_cast<T*>(at[0]);
    for (int64_t i = 0; i < count; ++i) {
      out[i] = Operation()(load<T>(at[1] + i * a_stride), load<T>(at[2] + i * b_stride));
    }
  };
  // Constant strides let the compiler vectorise the two usual cases.
  if (loop.strides[1] == size && loop.strides[2] == size) return run(size, size);
  if (loop.strides[1] == size && loop.strides[2] == 0) return run(size, 0);
  run(loop.strides[1], loop.strides[2]);
}

template <class T, class Total>
Total pairwise_sum(const std::byte* at, int64_t count, int64_t stride) {
  if (count > pairwise_block) {
    const int64_t half = count / 2;
    return pairwise_sum<T, Total>(at, half, stride) +
           pairwise_sum<T, Total>(at + half * stride, count - half, stride);
  }
  std::array<Total, sum_lanes> parts{};
  int64_t i = 0;
  for (; i + sum_lanes <= count; i += sum_lanes) {
    for (int64_t k = 0; k < sum_lanes; ++k) parts[k] += Total(load<T>(at + (i + k) * stride));
  }
  for (; i < count; ++i) parts[0] += Total(load<T>(at + i * stride));
  return std::reduce(parts.begin(), parts.end());
}

template <class T, class Total>
void accumulate(Addresses at, const HostLoop& loop) {
  if (loop.strides[0] == 0) {
    *reinterpret_cast<Total*>(at[0]) += pairwise_sum<T, Total>(at[1], loop.extent, loop.strides[1]);
    return;
  }
  for (int64_t i = 0; i < loop.extent; ++i) {
    *reinterpret_cast<Total*>(at[0] + i * loop.strides[0]) +=
        Total(load<T>(at[1] + i * loop.strides[1]));
  }
}

// Calls function(T(), Total()) with the C++ types of a loop_dtype and of its sums.
template <class Function>
void with_types(DType dtype, Function function) {
  using std::complex;
  if (dtype == DType::float32) return function(float(), double());
  if (dtype == DType::float64) return function(double(), double());
  if (dtype == DType::complex64) return function(complex<float>(), complex<double>());
  if (dtype == DType::complex128) return function(complex<double>(), complex<double>());
  function(uint64_t(), uint64_t());
}

template <class Operation>
void combine_on_host(const Array& a, const Array& b, const Array& out) {
  const std::array views{out.view(), a.broadcast(out.shape()).view(),
                         b.broadcast(out.shape()).view()};
  with_types(out.dtype(),
             [&]<class T>(T, auto) { for_each_run(views, out.order(), combine<T, Operation>); });
}

}  // namespace

DType loop_dtype(DType dtype) noexcept {
  return is_inexact(dtype) ? arithmetic_dtype(dtype, dtype) : DType::int64;
}

void add_on_host(const Array& a, const Array& b, const Array& out) {
  combine_on_host<std::plus<>>(a, b, out);
}

void multiply_on_host(const Array& a, const Array& b, const Array& out) {
  combine_on_host<Multiplies>(a, b, out);
}

void sum_on_host(const Array& x, const Array& out) {
  with_types(out.dtype(), [&]<class T, class Total>(T, Total) {
    std::vector<Total> totals(out.layout().count());
    View wide = out.broadcast(x.shape()).view();
    wide.data = totals.data();
    constexpr int64_t size = sizeof(T);
    for (int64_t& stride : wide.layout.byte_strides) stride = stride / size * sizeof(Total);
    for_each_run({wide, x.view(), x.view()}, x.order(), accumulate<T, Total>);
    std::ranges::transform(totals, static_cast<T*>(out.view().data),
                           [](Total total) { return T(total); });
  });
}

}  // namespace restride
