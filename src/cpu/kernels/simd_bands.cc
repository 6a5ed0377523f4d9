// The band kernels for each instruction set. One loop prefetches, transposes a line for each of a
// few columns, converts or scales it, and streams it. So loads, shuffles and stores overlap.
#include <algorithm>
#include <bit>
#include <cstring>
#include <type_traits>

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

  static HWY_INLINE Part make(const std::byte* src, double alpha) {
    return Operation(alpha, 0)(hn::LoadU(PartTag(), lanes_at<uint8_t>(src)), nullptr);
  }
};

template <class From, class To>
struct Cast {
  static constexpr int src_unit = sizeof(From);
  static constexpr int dst_unit = sizeof(To);

  static HWY_INLINE Part make(const std::byte* src, double /*alpha*/) {
    const PartTag bytes;
    const hn::Repartition<To, PartTag> d;
    const From* const from = lanes_at<From>(src);
    if constexpr (dst_unit > src_unit) {
      const auto x = hn::LoadU(hn::Rebind<From, decltype(d)>(), from);
      if constexpr (std::is_same_v<From, uint8_t>) {
        const hn::RebindToSigned<decltype(d)> integers;
        return hn::BitCast(bytes, hn::ConvertTo(d, hn::PromoteTo(integers, x)));
      } else {
        return hn::BitCast(bytes, hn::PromoteTo(d, x));
      }
    } else {
      const hn::Repartition<From, PartTag> wide;
      const auto low = hn::LoadU(wide, from);
      const auto high = hn::LoadU(wide, from + hn::MaxLanes(wide));
      if constexpr (std::is_same_v<To, hwy::bfloat16_t>) {
        const hn::Repartition<uint16_t, PartTag> bits;
        return hn::BitCast(bytes, hn::ConcatOdd(bits, hn::BitCast(bits, round_to_bfloat16(high)),
                                                hn::BitCast(bits, round_to_bfloat16(low))));
      } else {
        const hn::Half<decltype(d)> half;
        const hn::Half<PartTag> half_bytes;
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

  static HWY_INLINE Part make(const std::byte* src, double /*alpha*/) {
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

enum class Sink : uint8_t { store, stream, relay };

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
    uint8_t* line = lanes_at<uint8_t>(dst + column_dst[c]);
    if constexpr (To == Sink::relay) {
      const int64_t back = bytes_to_line(line) - ring_pitch;
      uint8_t* const kept = lanes_at<uint8_t>(ring - c * ring_pitch);
      RESTRIDE_UNROLL for (int k = 0; k < line_bytes; k += gather_bytes) {
        hn::Stream(hn::LoadU(PartTag(), kept + back + k), PartTag(), line + back + k);
      }
      line = kept;
    }
    RESTRIDE_UNROLL for (int k = 0; k < line_bytes; k += gather_bytes) {
      const Part part =
          Values::make(columns + (c * line_bytes + k) * column_bytes / line_bytes, band.alpha);
      To == Sink::stream ? hn::Stream(part, PartTag(), line + k)
                         : hn::StoreU(part, PartTag(), line + k);
    }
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

template <class Values, Sink To>
void move_band(const Band& given, Prefetcher& shared) {
  constexpr int columns = BlockOf<Values::src_unit>::columns;
  const Band band = given;
  const int64_t step = columns == 1 ? band.column_step : Values::src_unit;
  Prefetcher prefetcher = shared;
  std::byte* dst = band.dst;
  for (int64_t r = 0; r < band.rows; r += line_bytes / Values::dst_unit, dst += line_bytes) {
    const auto move = [&]<int Width>(int64_t c, int64_t first) RESTRIDE_INLINE_LAMBDA {
      move_blocks<Values, To, Width>(
          band.src + c * step, band.row_src + r, dst, band.column_dst + c,
          To == Sink::relay ? band.ring + (dst - band.dst) - c * ring_pitch : nullptr, first, band,
          prefetcher);
    };
    int64_t c = 0;
    // A cast that narrows reads more rows than a set of L1 holds, so it takes whole lines of them.
    if constexpr (Values::src_unit > Values::dst_unit) {
      for (; c + 4 * columns <= band.columns; c += 4 * columns) move.template operator()<4>(c, 0);
    }
    for (; c + columns <= band.columns; c += columns) move.template operator()<1>(c, 0);
    if (columns > 1 && c < band.columns) {  // The last block overlaps the one before it.
      move.template operator()<1>(band.columns - columns, c + columns - band.columns);
    }
  }
  shared = prefetcher;
}

template <class Values>
constexpr BandKernels band_kernels = {move_band<Values, Sink::store>,
                                      move_band<Values, Sink::stream>,
                                      move_band<Values, Sink::relay>};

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

HWY_EXPORT(add_bands);
void add_simd_bands(int64_t target, Kernels& table) {
  dispatch(HWY_DISPATCH_TABLE(add_bands), target, table);
}

}  // namespace restride::cpu
#endif
