// Casts with alpha and beta in one loop, for complex numbers, and for the dtypes of mixed
// precision, of images and of sound. All other pairs take stages, with the same bits.
#include <algorithm>
#include <array>
#include <bit>
#include <complex>
#include <limits>
#include <type_traits>

#include "core/scaling.h"
#include "cpu/kernels/numbers.h"
#include "cpu/kernels/simd.h"
#include "cpu/memory/move_bytes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/simd_factors.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace restride::cpu::HWY_NAMESPACE {
namespace {

#if RESTRIDE_TARGET_HAS_VECTORS && RESTRIDE_TARGET_CONVERTS_FLOAT16
#include "cpu/kernels/vectors-inl.h"
// In this order.
#include "cpu/kernels/casts-inl.h"
#include "cpu/kernels/codecs-inl.h"

// A scalar, to multiply vectors of parts by. A real one must keep an infinity from spoiling the
// other part of a complex number, so it adds only -0 times +0.
template <class D, bool MayBeComplex>
class Factor {
 public:
  explicit Factor(std::complex<double> value)
      : real_(splat(value.real())),
        imag_(value.imag() == 0 ? splat(-0.0)
                                : hn::OddEven(splat(value.imag()), splat(-value.imag()))),
        crosses_(hn::VecFromMask(D(), hn::Ne(splat(value.imag() != 0), hn::Zero(D())))) {}

  HWY_INLINE hn::Vec<D> times(hn::Vec<D> x) const {
    const hn::Vec<D> product = hn::Mul(real_, x);
    if constexpr (!MayBeComplex) return product;
    return hn::Add(product, hn::Mul(imag_, hn::And(hn::Reverse2(D(), x), crosses_)));
  }

 private:
  static HWY_INLINE hn::Vec<D> splat(double x) {
    return hn::Set(D(), static_cast<hn::TFromD<D>>(x));
  }

  hn::Vec<D> real_;
  hn::Vec<D> imag_;
  hn::Vec<D> crosses_;  // All ones if it is complex.
};

// Makes the vectors of a run's destination. Each is named by how many bytes into that run it is.
template <DType From, DType To, bool Accumulates>
class Factored {
 public:
  static constexpr int64_t element_bytes = size_of(To);

  explicit Factored(const Factors& factors)
      : alpha_(factors.alpha),
        beta_(factors.beta),
        signs_(hn::OddEven(hn::Set(Tag(), factors.conjugates ? -0.0F : 0.0F), hn::Zero(Tag()))) {}

  HWY_INLINE Bytes operator()(const std::byte* src, const std::byte* dst, uint64_t at) const {
    Vector sums[count];
    RESTRIDE_UNROLL for (int i = 0; i < count; ++i) {
      const Vector x = parts_at<part_of(From)>(source_of(src, at), i);
      sums[i] = alpha_.times(is_complex(From) ? hn::Xor(x, signs_) : x);
      if constexpr (Accumulates) {
        sums[i] = hn::Add(sums[i], beta_.times(parts_at<part_of(To)>(dst + at, i)));
      }
    }
    if constexpr (!is_wide) {
      return FloatEncoder<part_of(To)>({})(sums);
    } else if constexpr (count == 1) {
      return hn::BitCast(BytesTag(), sums[0]);
    } else {
      const hn::Half<Floats> half;
      return hn::BitCast(BytesTag(), hn::Combine(Floats(), hn::DemoteTo(half, sums[1]),
                                                 hn::DemoteTo(half, sums[0])));
    }
  }

  // For a loop that is about to make a line.
  static HWY_INLINE void fetch_source_ahead(const std::byte* src, uint64_t at) {
    prefetch_ahead<line_bytes / size_of(To) * size_of(From)>(source_of(src, at));
  }

 private:
  static constexpr bool is_wide = part_of(arithmetic_dtype(From, To)) == DType::float64;
  using Tag = std::conditional_t<is_wide, Doubles, Floats>;
  using Vector = hn::Vec<Tag>;
  // So many make a vector of the destination.
  static constexpr int count = sizeof(hn::TFromD<Tag>) / size_of(part_of(To));

  static HWY_INLINE const std::byte* source_of(const std::byte* src, uint64_t at) {
    return src + at / size_of(To) * size_of(From);
  }

  // The i-th vector of them.
  template <DType Stored>
  static HWY_INLINE Vector parts_at(const std::byte* place, int i) {
    place += i * hn::MaxLanes(Tag()) * size_of(Stored);
    if constexpr (is_wide) {
      return read_doubles<Stored, DType::float64>(place);
    } else {
      return decode<Stored>(place);
    }
  }

  Factor<Tag, is_complex(To)> alpha_;
  Factor<Tag, is_complex(To)> beta_;
  Vector signs_;  // Those that conjugating flips.
};

// The same with no arithmetic, so that all other bits stay. Unlike a stage, it works in place.
template <DType Complex>
class Conjugated {
 public:
  static constexpr int64_t element_bytes = size_of(Complex);

  explicit Conjugated(const Factors& /*factors*/) {}

  HWY_INLINE Bytes operator()(const std::byte* src, const std::byte* /*dst*/, uint64_t at) const {
    const auto signs = hn::OddEven(hn::SignBit(Tag()), hn::Zero(Tag()));
    return hn::Xor(load(src + at), hn::BitCast(BytesTag(), signs));
  }
  static HWY_INLINE void fetch_source_ahead(const std::byte* src, uint64_t at) {
    prefetch_ahead<line_bytes>(src + at);
  }

 private:
  using Tag = std::conditional_t<Complex == DType::complex64, Floats, Doubles>;
};

// The first and the last vector of a run overlap the aligned ones, so they are computed before
// those are written.
template <class Maker>
void store_factored(const Runs& given, const Factors& factors, Prefetcher& shared) {
  const Runs runs = given;
  const Maker make(factors);
  const int64_t last = runs.bytes - vector_bytes;
  with_pace(shared, [&](auto& pace) RESTRIDE_INLINE_LAMBDA {
    for_each_run(runs, [&](const std::byte* src, std::byte* dst) RESTRIDE_INLINE_LAMBDA {
      const Bytes first_vector = make(src, dst, 0);
      const int64_t head =
          vector_bytes - (bytes_into_line(dst) % vector_bytes & -Maker::element_bytes);
      int64_t at = head;
      for (; at + line_bytes <= last; at += line_bytes) {
        pace.advance(line_bytes);
        if (runs.prefetches) {
          make.fetch_source_ahead(src, at);
          prefetch_ahead<line_bytes>(dst + at);
        }
        RESTRIDE_UNROLL for (int64_t k = 0; k < line_bytes; k += vector_bytes) {
          store(dst + at + k, make(src, dst, at + k));
        }
      }
      pace.advance(head + runs.bytes - at);
      const Bytes last_vector = make(src, dst, last);
      for (; at < last; at += vector_bytes) store(dst + at, make(src, dst, at));
      store(dst, first_vector);
      store(dst + last, last_vector);
    });
  });
}

template <class Maker>
void stream_factored(const std::byte* src, std::byte* dst, int64_t lines, bool in_parts,
                     const Factors& factors, Prefetcher& shared) {
  const Maker make(factors);
  Prefetcher prefetcher = shared;
  take_steps(lines, in_parts, [&](int64_t line) RESTRIDE_INLINE_LAMBDA {
    const int64_t at = line * line_bytes;
    prefetcher.advance(line_bytes);
    if (in_parts) make.fetch_source_ahead(src, at);
    Bytes vectors[vectors_per_line];
    RESTRIDE_UNROLL for (int i = 0; i < vectors_per_line; ++i) {
      vectors[i] = make(src, dst, at + i * vector_bytes);
    }
    RESTRIDE_UNROLL for (int i = 0; i < vectors_per_line; ++i) {
      stream(dst + at + i * vector_bytes, vectors[i]);
    }
  });
  shared = prefetcher;
}

template <DType From, DType To>
constexpr FactoredCast factored_cast = {store_factored<Factored<From, To, false>>,
                                        store_factored<Factored<From, To, true>>,
                                        stream_factored<Factored<From, To, false>>};

template <DType Complex>
constexpr FactoredCast conjugation = {store_factored<Conjugated<Complex>>, nullptr,
                                      stream_factored<Conjugated<Complex>>};

template <DType To, DType... From>
void add_casts_to(Stages& stages) {
  ((stages.factored[From][To] = &factored_cast<From, To>), ...);
}

void add_factors(Kernels& table) {
  using enum DType;
  add_casts_to<float16, int8, uint8, int16, uint16, float16, bfloat16, float32>(table.stages);
  add_casts_to<bfloat16, int8, uint8, int16, uint16, float16, bfloat16, float32>(table.stages);
  add_casts_to<float32, int8, uint8, int16, uint16, float16, bfloat16, float64>(table.stages);
  add_casts_to<float64, float32>(table.stages);
  add_casts_to<complex64, complex64, complex128>(table.stages);
  add_casts_to<complex128, complex64, complex128>(table.stages);
  table.stages.conjugation[complex64] = &conjugation<complex64>;
  table.stages.conjugation[complex128] = &conjugation<complex128>;
}
#else
void add_factors(Kernels&) {}
#endif

}  // namespace
}  // namespace restride::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::cpu {

void add_simd_factors(int64_t target, Kernels& table) {
  RESTRIDE_VERSION_FOR(target, add_factors)(table);
}

}  // namespace restride::cpu
#endif
