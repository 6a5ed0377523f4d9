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

// The sums of so many bytes of one row, from `at` on.
template <class T, int64_t Size>
class PartialSums {
 public:
  HWY_INLINE PartialSums(const Addition& addition, int64_t row, int64_t at) {
    // Adding to -0 changes no number.
    RESTRIDE_UNROLL for (Vector& sum : sums_) sum =
        hn::Set(d, addition.terms.empty() ? T{0} : -T{0});
    for (const auto& [coefficient, source] : addition.terms) {
      const SummedRows& rows = addition.sources[source];
      const std::byte* const src = rows.start + row * rows.step + at;
      const Vector real = hn::Set(d, static_cast<T>(coefficient.real()));
      if (coefficient.imag() == 0) [[likely]] {
        RESTRIDE_UNROLL for (int i = 0; i < count; ++i) {
          sums_[i] = hn::Add(sums_[i], hn::Mul(real, load_at(src, i)));
        }
      } else if constexpr (width > int64_t{sizeof(T)}) {
        const Vector imag = hn::Set(d, static_cast<T>(coefficient.imag()));
        const Vector crossed = hn::OddEven(imag, hn::Neg(imag));
        RESTRIDE_UNROLL for (int i = 0; i < count; ++i) {
          const Vector x = load_at(src, i), turned = hn::Reverse2(d, x);
          sums_[i] = hn::Add(sums_[i], hn::Add(hn::Mul(real, x), hn::Mul(crossed, turned)));
        }
      }
    }
  }

  HWY_INLINE void store_at(std::byte* dst) const {
    RESTRIDE_UNROLL for (int i = 0; i < count; ++i) {
      hn::StoreU(hn::BitCast(bytes, sums_[i]), bytes, lanes_at<uint8_t>(dst + i * width));
    }
  }
  HWY_INLINE void stream_at(std::byte* dst) const {
    RESTRIDE_UNROLL for (int i = 0; i < count; ++i)
        stream(dst + i * width, hn::BitCast(bytes, sums_[i]));
  }

 private:
  static constexpr int64_t width = std::min(Size, vector_bytes);
  static constexpr int count = Size / width;
  static constexpr hn::FixedTag<uint8_t, width> bytes{};
  static constexpr hn::FixedTag<T, width / sizeof(T)> d{};
  using Vector = hn::Vec<hn::FixedTag<T, width / sizeof(T)>>;

  static HWY_INLINE Vector load_at(const std::byte* src, int i) {
    return hn::BitCast(d, hn::LoadU(bytes, lanes_at<uint8_t>(src + i * width)));
  }

  Vector sums_[count];
};

constexpr int64_t step_bytes = std::min(4 * vector_bytes, Addition::least_bytes);

template <class T>
HWY_INLINE void store_row(const Addition& addition, int64_t row, std::byte* dst,
                          Prefetcher& prefetcher) {
  const int64_t last = addition.bytes - step_bytes;
  // The last vectors overlap those before them, so they are computed before those are written.
  const PartialSums<T, step_bytes> end(addition, row, last);
  for (int64_t at = 0; at < last; at += step_bytes) {
    prefetcher.advance(step_bytes);
    PartialSums<T, step_bytes>(addition, row, at).store_at(dst + at);
  }
  prefetcher.advance((addition.bytes - 1) % step_bytes + 1);
  end.store_at(dst + last);
}

// Fewer than 2 * Size bytes, and not one more.
template <class T, int64_t Size = line_bytes / 2>
HWY_INLINE void store_part(const Addition& addition, int64_t row, std::byte* dst, int64_t at,
                           int64_t bytes) {
  if constexpr (Size >= int64_t{sizeof(T)}) {
    if ((bytes & Size) != 0) PartialSums<T, Size>(addition, row, at).store_at(dst + at);
    store_part<T, Size / 2>(addition, row, dst, at + (bytes & Size), bytes);
  }
}

template <class T>
HWY_INLINE void stream_row(const Addition& addition, int64_t row, std::byte* dst,
                           Prefetcher& prefetcher) {
  // An ordinary store that waits for its line holds up all the streaming ones behind it.
  constexpr int64_t rows_ahead = 4;
  if (row + rows_ahead < addition.rows) {
    const std::byte* const later = dst + rows_ahead * addition.dst_step;
    for (const std::byte* const end : {later, later + addition.bytes}) {
      if (bytes_into_line(end) != 0) prefetch(reinterpret_cast<uintptr_t>(end));
    }
  }
  int64_t at = bytes_to_line(dst);
  store_part<T>(addition, row, dst, 0, at);
  prefetcher.advance(at + (addition.bytes - at) % step_bytes);
  for (; at + step_bytes <= addition.bytes; at += step_bytes) {
    prefetcher.advance(step_bytes);
    PartialSums<T, step_bytes>(addition, row, at).stream_at(dst + at);
  }
  for (; at + line_bytes <= addition.bytes; at += line_bytes) {
    PartialSums<T, line_bytes>(addition, row, at).stream_at(dst + at);
  }
  store_part<T>(addition, row, dst, at, addition.bytes - at);
}

template <class T, bool Streams>
HWY_NOINLINE void add_rows(const Addition& given, Prefetcher& shared) {
  const Addition addition = given;
  Prefetcher prefetcher = shared;
  for (int64_t row = 0; row < addition.rows; ++row) {
    std::byte* const dst = addition.dst + row * addition.dst_step;
    Streams ? stream_row<T>(addition, row, dst, prefetcher)
            : store_row<T>(addition, row, dst, prefetcher);
  }
  shared = prefetcher;
}

template <class T>
void add_terms(const Addition& addition, Prefetcher& prefetcher) {
  (addition.streams ? add_rows<T, true> : add_rows<T, false>)(addition, prefetcher);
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

void add_simd_sums(int64_t target, Kernels& table) {
  RESTRIDE_VERSION_FOR(target, add_sums)(table);
}

}  // namespace restride::cpu
#endif
