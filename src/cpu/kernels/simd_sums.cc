// The kernel of sums for each instruction set. A few vectors stay in registers through all terms.
#include <algorithm>
#include <bit>

#include "cpu/kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/simd_sums.cc"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace restride::cpu::HWY_NAMESPACE {
namespace {

#if RESTRIDE_TARGET_HAS_VECTORS
#include "cpu/kernels/vectors-inl.h"

// Enough that no addition waits for the one before it.
constexpr int sum_vectors = std::min<int>(8, Addition::step_bytes / vector_bytes);

template <class T>
void add_terms(const Addition& given, Prefetcher& shared) {
  const hn::Repartition<T, BytesTag> d;
  using Vector = hn::Vec<decltype(d)>;
  constexpr int64_t step = sum_vectors * vector_bytes;
  const Addition addition = given;
  Prefetcher prefetcher = shared;
  // Adding to -0 changes no number.
  const Vector start = hn::Set(d, addition.terms.empty() ? T{0} : -T{0});
  for (int64_t at = 0; at < addition.bytes; at += step) {
    prefetcher.advance(step);
    Vector sums[sum_vectors];
    RESTRIDE_UNROLL for (Vector& sum : sums) sum = start;
    for (const auto& [coefficient, source] : addition.terms) {
      const std::byte* const src = addition.sources + source * addition.pitch + at;
      const Vector real = hn::Set(d, static_cast<T>(coefficient.real()));
      if (coefficient.imag() == 0) [[likely]] {
        RESTRIDE_UNROLL for (int i = 0; i < sum_vectors; ++i) {
          sums[i] = hn::Add(sums[i], hn::Mul(real, hn::BitCast(d, load(src + i * vector_bytes))));
        }
        continue;
      }
      const Vector imag = hn::Set(d, static_cast<T>(coefficient.imag()));
      const Vector crossed = hn::OddEven(imag, hn::Neg(imag));
      RESTRIDE_UNROLL for (int i = 0; i < sum_vectors; ++i) {
        const Vector x = hn::BitCast(d, load(src + i * vector_bytes));
        sums[i] = hn::Add(sums[i], hn::Add(hn::Mul(real, x), hn::Mul(crossed, hn::Reverse2(d, x))));
      }
    }
    RESTRIDE_UNROLL for (int i = 0; i < sum_vectors; ++i) {
      store(addition.dst + at + i * vector_bytes, hn::BitCast(BytesTag(), sums[i]));
    }
  }
  shared = prefetcher;
}

void add_sums(Kernels& table) {
  table.float32.add_terms = add_terms<float>;
  table.float64.add_terms = add_terms<double>;
}
#else
void add_sums(Kernels&) {}
#endif

}  // namespace
}  // namespace restride::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::cpu {

void add_simd_sums(int64_t target, Kernels& table) { RESTRIDE_VERSION_FOR(target, add_sums)(table); }

}  // namespace restride::cpu
#endif
