// The kernel of sums for each instruction set.
#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <type_traits>

#include "cpu/kernels/numbers.h"
#include "cpu/kernels/simd.h"
#include "cpu/memory/move_bytes.h"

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
#if RESTRIDE_TARGET_CONVERTS_FLOAT16
// In this order.
#include "cpu/kernels/casts-inl.h"
#include "cpu/kernels/codecs-inl.h"
#endif

// Between a vector of this dtype and those that it is added in.
template <DType Stored>
struct Summed {
  using Tag =
      hn::Repartition<std::conditional_t<Stored == DType::float64, double, float>, BytesTag>;
  static constexpr int parts = sizeof(hn::TFromD<Tag>) / size_of(Stored);

  static HWY_INLINE hn::Vec<Tag> splat(double x) {
    return hn::Set(Tag(), static_cast<hn::TFromD<Tag>>(x));
  }
  // The i-th of those.
  static HWY_INLINE hn::Vec<Tag> read(const std::byte* src, int i) {
#if RESTRIDE_TARGET_CONVERTS_FLOAT16
    if constexpr (parts > 1) return decode<Stored>(src + i * vector_bytes / parts);
#endif
    return hn::BitCast(Tag(), load(src + i * vector_bytes));
  }
  static HWY_INLINE Bytes encode(const hn::Vec<Tag>* sums) {
#if RESTRIDE_TARGET_CONVERTS_FLOAT16
    if constexpr (parts > 1) return FloatEncoder<Stored>({})({sums[0], sums[1]});
#endif
    return hn::BitCast(BytesTag(), sums[0]);
  }
};

// So many bytes of a row of the result.
template <int64_t Size>
struct Stretch {
  static constexpr int count = Size / vector_bytes;

  // GCC would compile an implicit one for no instruction set.
  HWY_INLINE Stretch() {
    RESTRIDE_UNROLL for (Bytes& vector : vectors) vector = hn::Zero(BytesTag());
  }

  HWY_INLINE void store_at(std::byte* dst) const {
    RESTRIDE_UNROLL for (int i = 0; i < count; ++i) store(dst + i * vector_bytes, vectors[i]);
  }
  HWY_INLINE void stream_at(std::byte* dst) const {
    RESTRIDE_UNROLL for (int i = 0; i < count; ++i) stream(dst + i * vector_bytes, vectors[i]);
  }
  // Some of its bytes, from `first` on, and not one more.
  HWY_INLINE void store_part(std::byte* dst, int64_t first, int64_t bytes) const {
    std::byte all[Size];
    store_at(all);
    move_few_bytes(dst + first, all + first, bytes);
  }

  Bytes vectors[count];
};

// The terms of one row, of any number and kind. A few sums stay in registers through all of them.
template <DType Stored>
class AnyTerms : Summed<Stored> {
 public:
  HWY_INLINE AnyTerms(const Addition& addition, int64_t row) : addition_(addition), row_(row) {}

  template <int64_t Size>
  HWY_INLINE Stretch<Size> sum(int64_t at) const {
    constexpr int count = Stretch<Size>::count * Base::parts;
    hn::Vec<typename Base::Tag> sums[count];
    // Adding to -0 changes no number.
    RESTRIDE_UNROLL for (auto& sum : sums) sum = Base::splat(addition_.terms.empty() ? 0.0 : -0.0);
    for (const auto& [coefficient, source] : addition_.terms) {
      const SummedRows& rows = addition_.sources[source];
      const std::byte* const src = rows.start + row_ * rows.step + at;
      const auto real = Base::splat(coefficient.real());
      if (Base::parts > 1 || coefficient.imag() == 0) [[likely]] {
        RESTRIDE_UNROLL for (int i = 0; i < count; ++i) {
          sums[i] = hn::Add(sums[i], hn::Mul(real, Base::read(src, i)));
        }
      } else {
        const auto imag = Base::splat(coefficient.imag());
        const auto crossed = hn::OddEven(imag, hn::Neg(imag));
        RESTRIDE_UNROLL for (int i = 0; i < count; ++i) {
          const auto x = Base::read(src, i), turned = hn::Reverse2(typename Base::Tag(), x);
          sums[i] = hn::Add(sums[i], hn::Add(hn::Mul(real, x), hn::Mul(crossed, turned)));
        }
      }
    }
    Stretch<Size> stretch;
    RESTRIDE_UNROLL for (int i = 0; i < stretch.count; ++i) {
      stretch.vectors[i] = Base::encode(sums + i * Base::parts);
    }
    return stretch;
  }

 private:
  using Base = Summed<Stored>;

  const Addition& addition_;
  int64_t row_;
};

// The same for so many with real coefficients, which stay in registers with their addresses.
template <DType Stored, int Count>
class FewTerms : Summed<Stored> {
 public:
  HWY_INLINE FewTerms(const Addition& addition, int64_t row) {
    RESTRIDE_UNROLL for (int j = 0; j < Count; ++j) {
      const SummedRows& rows = addition.sources[addition.terms[j].source];
      srcs_[j] = rows.start + row * rows.step;
      coefficients_[j] = Base::splat(addition.terms[j].coefficient.real());
    }
  }

  template <int64_t Size>
  HWY_INLINE Stretch<Size> sum(int64_t at) const {
    Stretch<Size> stretch;
    RESTRIDE_UNROLL for (int i = 0; i < stretch.count; ++i) {
      hn::Vec<typename Base::Tag> sums[Base::parts];
      RESTRIDE_UNROLL for (int k = 0; k < Base::parts; ++k) {
        RESTRIDE_UNROLL for (int j = 0; j < Count; ++j) {
          const auto x = hn::Mul(coefficients_[j], Base::read(srcs_[j] + at, i * Base::parts + k));
          sums[k] = j == 0 ? x : hn::Add(sums[k], x);
        }
      }
      stretch.vectors[i] = Base::encode(sums);
    }
    return stretch;
  }

 private:
  using Base = Summed<Stored>;

  const std::byte* srcs_[Count];
  hn::Vec<typename Base::Tag> coefficients_[Count];
};

constexpr int64_t step_bytes = std::min(4 * vector_bytes, Addition::least_bytes);

// The stores of a long row are aligned. Those at its ends overlap others, so they are computed
// before those are written.
template <class Terms, class Pace>
HWY_INLINE void store_row(const Terms& terms, int64_t bytes, std::byte* dst, Pace& pace) {
  const int64_t last = bytes - step_bytes;
  const int64_t head = bytes >= 16 * line_bytes ? bytes_to_line(dst) % vector_bytes & -16 : 0;
  Stretch<vector_bytes> start;
  if (head != 0) start = terms.template sum<vector_bytes>(0);
  int64_t at = head;
  for (; at + step_bytes <= last; at += step_bytes) {
    pace.advance(step_bytes);
    terms.template sum<step_bytes>(at).store_at(dst + at);
  }
  pace.advance(head + bytes - at);
  const auto end = terms.template sum<step_bytes>(last);
  if (at < last) terms.template sum<step_bytes>(at).store_at(dst + at);
  end.store_at(dst + last);
  if (head != 0) start.store_at(dst);
}

template <class Terms, class Pace>
HWY_INLINE void stream_row(const Terms& terms, int64_t bytes, std::byte* dst, Pace& pace) {
  int64_t at = bytes_to_line(dst);
  if (at != 0) terms.template sum<line_bytes>(0).store_part(dst, 0, at);
  pace.advance(at + (bytes - at) % step_bytes);
  for (; at + step_bytes <= bytes; at += step_bytes) {
    pace.advance(step_bytes);
    terms.template sum<step_bytes>(at).stream_at(dst + at);
  }
  for (; at + line_bytes <= bytes; at += line_bytes) {
    terms.template sum<line_bytes>(at).stream_at(dst + at);
  }
  const int64_t last = bytes - line_bytes;
  if (at != bytes)
    terms.template sum<line_bytes>(last).store_part(dst + last, at - last, bytes - at);
}

// An ordinary store that waits for its line holds up all the streaming ones behind it.
HWY_INLINE void fetch_later_ends(const Addition& addition, int64_t row) {
  constexpr int64_t rows_ahead = 4;
  if (row + rows_ahead >= addition.rows) return;
  const std::byte* const later = addition.dst + (row + rows_ahead) * addition.dst_step;
  for (const std::byte* const end : {later, later + addition.bytes}) {
    if (bytes_into_line(end) != 0) prefetch(reinterpret_cast<uintptr_t>(end));
  }
}

template <class Terms, bool Streams>
HWY_NOINLINE void add_rows(const Addition& given, Prefetcher& shared) {
  with_pace(shared, [&](auto& pace) RESTRIDE_INLINE_LAMBDA {
    const Addition addition = given;
    for (int64_t row = 0; row < addition.rows; ++row) {
      const Terms terms(addition, row);
      std::byte* const dst = addition.dst + row * addition.dst_step;
      if constexpr (Streams) {
        fetch_later_ends(addition, row);
        stream_row(terms, addition.bytes, dst, pace);
      } else {
        store_row(terms, addition.bytes, dst, pace);
      }
    }
  });
}

template <class Terms>
void add_as(const Addition& addition, Prefetcher& prefetcher) {
  (addition.streams ? add_rows<Terms, true> : add_rows<Terms, false>)(addition, prefetcher);
}

template <DType Stored>
void add_terms(const Addition& addition, Prefetcher& prefetcher) {
  const auto is_real = [](const SumTerm& term) { return term.coefficient.imag() == 0; };
  const size_t count = addition.terms.size();
  if ((count != 2 && count != 3) || !std::ranges::all_of(addition.terms, is_real)) {
    return add_as<AnyTerms<Stored>>(addition, prefetcher);
  }
  (count == 2 ? add_as<FewTerms<Stored, 2>> : add_as<FewTerms<Stored, 3>>)(addition, prefetcher);
}

void add_sums(Kernels& table) {
  using enum DType;
  table.add_terms[float32] = add_terms<float32>;
  table.add_terms[float64] = add_terms<float64>;
#if RESTRIDE_TARGET_CONVERTS_FLOAT16
  table.add_terms[float16] = add_terms<float16>;
  table.add_terms[bfloat16] = add_terms<bfloat16>;
#endif
}
#else
void add_sums(Kernels&) {}
#endif

}  // namespace
}  // namespace restride::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::cpu {

void add_simd_sums(int64_t target, Kernels& table) {
  RESTRIDE_VERSION_FOR(target, add_sums)(table);
}

}  // namespace restride::cpu
#endif
