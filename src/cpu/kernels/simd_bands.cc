// The band kernels for each instruction set. One loop prefetches, transposes a line for each of a
// few columns, converts or scales it, and streams it. So loads, shuffles and stores overlap.
#include <algorithm>
#include <bit>
#include <cstring>
#include <type_traits>
#include <utility>

#include "core/scaling.h"
#include "cpu/kernels/numbers.h"
#include "cpu/kernels/simd.h"
#include "cpu/memory/move_bytes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/simd_bands.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace restride::cpu::HWY_NAMESPACE {
namespace {

#if RESTRIDE_TARGET_HAS_VECTORS
#include "cpu/kernels/vectors-inl.h"
// It builds on that.
#include "cpu/kernels/blocks-inl.h"
#if RESTRIDE_TARGET_IS_AVX512
#include "cpu/kernels/line_block-inl.h"
#endif

// As wide as the blocks' stores, which a wider load would have to wait for.
using PartTag = hn::FixedTag<uint8_t, gather_bytes>;
using Part = hn::Vec<PartTag>;

// Units of 16 bytes need no shuffle, and their columns may lie further apart than that.
struct SliceBlock {
  static constexpr int64_t unit = 16;
  static constexpr int rows = gather_bytes / unit;
  static constexpr int columns = 1;

  template <class D = PartTag>
  static HWY_INLINE void move(const std::byte* const* from, int64_t at, std::byte* dst,
                              const int64_t* /*column_dst*/) {
    const hn::FixedTag<uint8_t, unit> slice;
    const auto low = hn::LoadU(slice, lanes_at<uint8_t>(from[0] + at));
    if constexpr (hn::MaxLanes(D()) == unit) {
      hn::StoreU(low, D(), lanes_at<uint8_t>(dst));
    } else {
      const auto high = hn::LoadU(slice, lanes_at<uint8_t>(from[1] + at));
      hn::StoreU(hn::Combine(D(), high, low), D(), lanes_at<uint8_t>(dst));
    }
  }
};

template <int Unit>
using BlockOf =
    std::conditional_t<Unit == 16, SliceBlock, FullBlock<hwy::UnsignedFromSize<std::min(Unit, 8)>>>;

// A kind of values gives a vector of the destination, from the source's units that make it.
template <int Unit, class Operation>
struct Kept {
  static constexpr int src_unit = Unit;
  static constexpr int dst_unit = Unit;
  using Number = typename Operation::Number;

  template <class D>
  static HWY_INLINE hn::Vec<D> make(D bytes, const std::byte* src, double alpha) {
    return Operation(alpha, 0)(hn::LoadU(bytes, lanes_at<uint8_t>(src)), nullptr);
  }
};

template <class From, class To>
struct Cast {
  static constexpr int src_unit = sizeof(From);
  static constexpr int dst_unit = sizeof(To);

  template <class D>
  static HWY_INLINE hn::Vec<D> make(D bytes, const std::byte* src, double /*alpha*/) {
    const hn::Repartition<To, D> d;
    const From* const from = lanes_at<From>(src);
    if constexpr (dst_unit > src_unit) {
      const auto x = hn::LoadU(hn::Rebind<From, decltype(d)>(), from);
      if constexpr (std::is_same_v<From, uint8_t>) {
        const hn::RebindToSigned<decltype(d)> integers;
        return hn::BitCast(bytes, hn::ConvertTo(d, hn::PromoteTo(integers, x)));
      } else {
        return hn::BitCast(bytes, hn::PromoteTo(d, x));
      }
    } else if constexpr (2 * hn::MaxLanes(D()) <= vector_bytes) {
      const auto x = hn::LoadU(hn::Rebind<From, decltype(d)>(), from);
      if constexpr (std::is_same_v<To, hwy::bfloat16_t>) {
        const hn::Repartition<uint16_t, D> bits;
        return hn::BitCast(bytes, hn::TruncateTo(bits, hn::ShiftRight<16>(round_to_bfloat16(x))));
      } else {
        return hn::BitCast(bytes, hn::DemoteTo(d, x));
      }
    } else {  // The source takes two vectors.
      const hn::Repartition<From, D> wide;
      const auto low = hn::LoadU(wide, from);
      const auto high = hn::LoadU(wide, from + hn::MaxLanes(wide));
      if constexpr (std::is_same_v<To, hwy::bfloat16_t>) {
        const hn::Repartition<uint16_t, D> bits;
        return hn::BitCast(bytes, hn::ConcatOdd(bits, hn::BitCast(bits, round_to_bfloat16(high)),
                                                hn::BitCast(bits, round_to_bfloat16(low))));
      } else {
        const hn::Half<decltype(d)> half;
        const hn::Half<D> half_bytes;
        return hn::Combine(bytes, hn::BitCast(half_bytes, hn::DemoteTo(half, high)),
                           hn::BitCast(half_bytes, hn::DemoteTo(half, low)));
      }
    }
  }
};

#if RESTRIDE_TARGET_CONVERTS_FLOAT16
using FromFloat16 = Cast<hwy::float16_t, float>;
using ToFloat16 = Cast<float, hwy::float16_t>;
#else
// A conversion of numbers.h, for the compiler to vectorise.
template <class From, class To, To Convert(From)>
struct PlainCast {
  static constexpr int src_unit = sizeof(From);
  static constexpr int dst_unit = sizeof(To);

  static HWY_INLINE Part make(PartTag, const std::byte* src, double /*alpha*/) {
    std::byte part[gather_bytes];
    for (int i = 0; i < gather_bytes / dst_unit; ++i) {
      store_as<To>(part + i * dst_unit, Convert(load_as<From>(src + i * src_unit)));
    }
    return hn::LoadU(PartTag(), lanes_at<uint8_t>(part));
  }
};
using FromFloat16 = PlainCast<uint16_t, float, numbers::Float16::to_float>;
using ToFloat16 = PlainCast<float, uint16_t, numbers::Float16::from_float>;
#endif

// One for each of BandKernels.
enum class Sink : uint8_t { store, accumulate, stream, relay };

// Writes the line whose vectors, from byte k on, are make(k). `kept` is its place in the ring.
template <class Values, Sink To, class D, class Make>
HWY_INLINE void write_line(D d, const Make& make, std::byte* line, std::byte* kept, double beta) {
  constexpr int step = hn::MaxLanes(D());
  if constexpr (To == Sink::relay) {
    const int64_t back = bytes_to_line(line) - ring_pitch;
    stream_line(line + back, kept + back);
    line = kept;
  }
  RESTRIDE_UNROLL for (int k = 0; k < line_bytes; k += step) {
    uint8_t* const to = lanes_at<uint8_t>(line + k);
    if constexpr (To == Sink::accumulate) {
      hn::StoreU(add_scaled<typename Values::Number>(make(k), beta, line + k), d, to);
    } else {
      To == Sink::stream ? hn::Stream(make(k), d, to) : hn::StoreU(make(k), d, to);
    }
  }
}

// Writes a line for each column of `Width` blocks, from column `first` on. The transposed units
// stay in registers where they fit, and else stop in L1 for a few cycles.
template <class Values, Sink To, int Width>
HWY_INLINE void move_blocks(const std::byte* src, const int64_t* row_src, std::byte* dst,
                            const int64_t* column_dst, std::byte* ring, int64_t first,
                            const Band& band, Prefetcher& prefetcher) {
  using Block = BlockOf<Values::src_unit>;
  constexpr int rows = line_bytes / Values::dst_unit;
  constexpr int count = Width * Block::columns;
  constexpr int64_t column_bytes = rows * Values::src_unit;
  static_assert(count * column_bytes <= Band::scratch_bytes);
  constexpr bool in_registers = count * column_bytes <= 8 * gather_bytes;
  alignas(line_bytes) std::byte registers[in_registers ? count * column_bytes : 1];
  std::byte* columns = in_registers ? registers : band.scratch;
  int64_t offsets[Block::columns];
  RESTRIDE_UNROLL for (int c = 0; c < Block::columns; ++c) offsets[c] = c * column_bytes;
  const auto transpose = [&](int r) RESTRIDE_INLINE_LAMBDA {
    const std::byte* from[Block::rows];
    RESTRIDE_UNROLL for (int i = 0; i < Block::rows; ++i) from[i] = src + row_src[r + i];
    RESTRIDE_UNROLL for (int c = 0; c < count; c += Block::columns) {
      Block::move(from, c * Block::unit, columns + c * column_bytes + r * Block::unit, offsets);
    }
  };
  // Or the compiler would try to keep what was stored, run out of registers, and store it twice.
  const auto forget = [&columns] {
    if constexpr (!in_registers) asm("" : "+r"(columns));
  };
  const auto write = [&](int c) RESTRIDE_INLINE_LAMBDA {
    const auto make = [&](int k) RESTRIDE_INLINE_LAMBDA {
      return Values::make(PartTag(), columns + (c * line_bytes + k) * column_bytes / line_bytes,
                          band.alpha);
    };
    write_line<Values, To>(PartTag(), make, dst + column_dst[c],
                           To == Sink::relay ? ring - c * ring_pitch : nullptr, band.beta);
  };
  if constexpr (Width == 1) {
    prefetcher.advance((count - first) * line_bytes);
    RESTRIDE_UNROLL for (int r = 0; r < rows; r += Block::rows) transpose(r);
    forget();
    if constexpr (in_registers) {
      RESTRIDE_UNROLL for (int c = 0; c < count; ++c) {
        if (c >= first) write(c);
      }
    } else {
#pragma GCC unroll 4
      for (int64_t c = first; c < count; ++c) write(c);
    }
  } else {
    for (int r = 0; r < rows; r += Block::rows) {
      prefetcher.advance(count * line_bytes / 2 * Block::rows / rows);
      transpose(r);
    }
    for (int c = 0; c < count; c += 2) {
      prefetcher.advance(line_bytes);
      write(c);
      write(c + 1);
    }
  }
}

// The same for as many columns as make whole lines of the source. With no need of that, 0.
#if RESTRIDE_TARGET_IS_AVX512
// 16 lines stay in registers. On Zen 4, bytes and relayed units of 2 bytes gain a third from 32.
template <class Values, Sink To>
constexpr int wide_columns =
    std::min<int>(line_bytes / Values::dst_unit,
                  Values::src_unit == 1 || (Values::src_unit == 2 && To == Sink::relay) ? 32 : 16);

template <class Values, Sink To>
HWY_INLINE void move_wide(const std::byte* src, const int64_t* row_src, std::byte* dst,
                          const int64_t* column_dst, std::byte* ring, const Band& band,
                          Prefetcher& prefetcher) {
  prefetcher.advance(wide_columns<Values, To> * line_bytes / 2);
  const LineBlock<Values::dst_unit, wide_columns<Values, To>> block(
      [&](auto d, int r)
          RESTRIDE_INLINE_LAMBDA { return Values::make(d, src + row_src[r], band.alpha); });
  prefetcher.advance(wide_columns<Values, To> * line_bytes / 2);
  RESTRIDE_UNROLL for (int c = 0; c < wide_columns<Values, To>; ++c) {
    write_line<Values, To>(
        BytesTag(), [&](int) RESTRIDE_INLINE_LAMBDA { return block.lines[c]; }, dst + column_dst[c],
        To == Sink::relay ? ring - c * ring_pitch : nullptr, band.beta);
  }
}
#else
// A cast that narrows reads more rows than a set of L1 holds.
template <class Values, Sink To>
constexpr int wide_columns = (Values::src_unit > Values::dst_unit) * line_bytes / Values::src_unit;

template <class Values, Sink To>
HWY_INLINE void move_wide(const std::byte* src, const int64_t* row_src, std::byte* dst,
                          const int64_t* column_dst, std::byte* ring, const Band& band,
                          Prefetcher& prefetcher) {
  move_blocks<Values, To, 4>(src, row_src, dst, column_dst, ring, 0, band, prefetcher);
}
#endif

// Writes one line, `at` so many bytes down the columns, for each from `c` to before `end`.
template <class Values, Sink To>
HWY_INLINE void move_lines(const Band& band, int64_t at, int64_t c, int64_t end,
                           Prefetcher& prefetcher) {
  constexpr int columns = BlockOf<Values::src_unit>::columns;
  const int64_t step = columns == 1 ? band.column_step : Values::src_unit;
  const int64_t* row_src = band.row_src + static_cast<uint64_t>(at) / Values::dst_unit;
  std::byte* dst = band.dst + at;
  // Or the compiler would work out an address for each row before the loops, and spill them all.
  const auto forget = [&] { asm("" : "+r"(row_src), "+r"(dst)); };
  const auto ring = [&](int64_t column) {
    return To == Sink::relay ? band.ring + at - column * ring_pitch : nullptr;
  };
  const auto move = [&](int64_t left, int64_t first) RESTRIDE_INLINE_LAMBDA {
    forget();
    move_blocks<Values, To, 1>(band.src + left * step, row_src, dst, band.column_dst + left,
                               ring(left), first, band, prefetcher);
  };
  if constexpr (constexpr int wide = wide_columns<Values, To>; wide != 0) {
    for (; step == Values::src_unit && c + wide <= end; c += wide) {
      forget();
      move_wide<Values, To>(band.src + c * step, row_src, dst, band.column_dst + c, ring(c), band,
                            prefetcher);
    }
  }
  for (; c + columns <= end; c += columns) move(c, 0);
  // The last block overlaps the one before it.
  if (columns > 1 && c < end) move(end - columns, c + columns - end);
}

template <class Values, Sink To>
void move_band(const Band& given, Prefetcher& shared) {
  const Band band = given;
  const int64_t bytes = band.rows * Values::dst_unit;
  Prefetcher prefetcher = shared;
  int64_t next = band.lead_columns;
  for (int64_t left = 0; left < band.columns;
       left = std::exchange(next, next + band.strip_columns)) {
    int64_t right = std::min(next, band.columns);
    for (int64_t at = 0; at < bytes; at += line_bytes) {
      if (at + line_bytes == bytes) right = std::min(right, band.last_columns);
      move_lines<Values, To>(band, at, left, right, prefetcher);
    }
  }
  shared = prefetcher;
}

template <class Values>
constexpr BandKernels::Kernel accumulator = nullptr;
template <int Unit, class T>
constexpr BandKernels::Kernel accumulator<Kept<Unit, Scale<T, false>>> =
    move_band<Kept<Unit, Scale<T, false>>, Sink::accumulate>;

template <class Values>
constexpr BandKernels band_kernels = {
    move_band<Values, Sink::store>, accumulator<Values>, move_band<Values, Sink::stream>,
    move_band<Values, Sink::relay>, wide_columns<Values, Sink::stream>};

template <class Operation, int Unit = sizeof(typename Operation::Number)>
const BandKernels* kept(int64_t unit) {
  if (unit == Unit) return &band_kernels<Kept<Unit, Operation>>;
  if constexpr (Unit < 16) return kept<Operation, 2 * Unit>(unit);
  return nullptr;
}

const BandKernels* bands_for(DType src, DType dst, int64_t unit, bool scales) {
  using enum DType;
  if (src == dst) {
    if (!scales) return kept<Copy>(unit);
    if (part_of(src) == float32) return kept<Scale<float, false>>(unit);
    return part_of(src) == float64 ? kept<Scale<double, false>>(unit) : nullptr;
  }
  // The casts of mixed precision and of images.
  constexpr struct {
    DType src;
    DType dst;
    const BandKernels* kernels;
  } casts[] = {
      {float32, float16, &band_kernels<ToFloat16>},
      {float16, float32, &band_kernels<FromFloat16>},
      {float32, bfloat16, &band_kernels<Cast<float, hwy::bfloat16_t>>},
      {bfloat16, float32, &band_kernels<Cast<hwy::bfloat16_t, float>>},
      {float32, float64, &band_kernels<Cast<float, double>>},
      {float64, float32, &band_kernels<Cast<double, float>>},
      {uint8, float32, &band_kernels<Cast<uint8_t, float>>},
  };
  for (const auto& cast : casts) {
    if (cast.src == src && cast.dst == dst && unit == size_of(dst) && !scales) return cast.kernels;
  }
  return nullptr;
}

void add_bands(Kernels& table) { table.streaming.bands_for = bands_for; }
#else
void add_bands(Kernels&) {}
#endif

}  // namespace
}  // namespace restride::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::cpu {

void add_simd_bands(int64_t target, Kernels& table) {
  RESTRIDE_VERSION_FOR(target, add_bands)(table);
}

}  // namespace restride::cpu
#endif
