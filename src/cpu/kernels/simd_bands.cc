// The band kernels for each instruction set: transposes that go from registers straight to whole
// lines of the destination.
#include <algorithm>
#include <bit>
#include <type_traits>

#include "cpu/kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/simd_bands.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace restride::cpu::HWY_NAMESPACE {
namespace {

#if RESTRIDE_TARGET_HAS_VECTORS
#include "cpu/kernels/vectors-inl.h"

using LineVectors = Bytes[vectors_per_line];

// A source gives the units that become a vector of bytes `d` in the destination.
template <int Unit>
struct Plain {
  static constexpr int unit = Unit;
  static constexpr int src_unit = Unit;

  template <class D>
  static HWY_INLINE hn::Vec<D> load(D d, const std::byte* src) {
    return hn::LoadU(d, lanes_at<uint8_t>(src));
  }
};

// The casts of mixed precision and of images are made while loading. Any other conversion stops in
// L1 first, which takes half as long again.
template <class From, class To>
struct Converted {
  static constexpr int unit = sizeof(To);
  static constexpr int src_unit = sizeof(From);

  template <class D>
  static HWY_INLINE hn::Vec<D> load(D bytes, const std::byte* src) {
    const hn::Repartition<To, D> d;
    const auto x = hn::LoadU(hn::Rebind<From, decltype(d)>(), lanes_at<From>(src));
    if constexpr (std::is_same_v<To, hwy::bfloat16_t>) {
      const hn::Repartition<uint16_t, D> bits;
      return hn::BitCast(bytes, hn::TruncateTo(bits, hn::ShiftRight<16>(round_to_bfloat16(x))));
    } else if constexpr (std::is_same_v<From, uint8_t>) {
      return hn::BitCast(bytes, hn::ConvertTo(d, hn::PromoteTo(hn::Repartition<int32_t, D>(), x)));
    } else if constexpr (unit > src_unit) {
      return hn::BitCast(bytes, hn::PromoteTo(d, x));
    } else {
      return hn::BitCast(bytes, hn::DemoteTo(d, x));
    }
  }
};

// A vector of `PieceBytes` from each of the rows row_src[0], row_src[apart], row_src[2 * apart],
// ... Loading a vector in pieces saves the rounds of a transpose that would cross them.
template <class Source, int PieceBytes, class D>
HWY_INLINE hn::Vec<D> load_pieces(D d, const std::byte* src, const int64_t* row_src, int apart) {
  constexpr int pieces = hn::MaxLanes(D()) / PieceBytes;
  if constexpr (pieces == 1) {
    return Source::load(d, src + *row_src);
  } else {
    const hn::Half<D> half;
    return hn::Combine(
        d, load_pieces<Source, PieceBytes>(half, src, row_src + pieces / 2 * apart, apart),
        load_pieces<Source, PieceBytes>(half, src, row_src, apart));
  }
}

// The even and the odd 16 bytes of `low` and then `high`.
template <class V>
HWY_INLINE void split_blocks(V low, V high, V& even, V& odd) {
#if RESTRIDE_TARGET_IS_AVX512
  even = V{_mm512_maskz_shuffle_i64x2(0xFF, low.raw, high.raw, 0x88)};
  odd = V{_mm512_maskz_shuffle_i64x2(0xFF, low.raw, high.raw, 0xDD)};
#else
  even = hn::ConcatLowerLower(hn::DFromV<V>(), high, low);
  odd = hn::ConcatUpperUpper(hn::DFromV<V>(), high, low);
#endif
}

// Width * 16 bytes of each row of a band, which become a line for each column.
template <class Source, int Width>
struct Block {
  static constexpr int Unit = Source::unit;
  static constexpr int lanes = 16 / Unit;
  static constexpr int columns = Width * lanes;

  HWY_INLINE Block(const std::byte* src, const int64_t* row_src) {
    const hn::Repartition<hwy::UnsignedFromSize<std::min(Unit, 8)>, BytesTag> d;
    constexpr int rows_per_vector = vector_bytes / Unit;
    RESTRIDE_UNROLL for (int k = 0; k < vectors_per_line; ++k) {
      hn::Vec<decltype(d)> groups[Width][lanes];
      RESTRIDE_UNROLL for (int g = 0; g < Width; ++g) {
        const int64_t* const rows = row_src + k * rows_per_vector + g * rows_per_vector / Width;
        RESTRIDE_UNROLL for (int i = 0; i < lanes; ++i) {
          groups[g][i] =
              hn::BitCast(d, load_pieces<Source, 16 * Width>(BytesTag(), src, rows + i, lanes));
        }
        transpose_lanes(d, groups[g]);
      }
      RESTRIDE_UNROLL for (int i = 0; i < lanes; ++i) {
        Bytes vectors[Width];
        RESTRIDE_UNROLL for (int g = 0; g < Width; ++g) vectors[g] =
            hn::BitCast(BytesTag(), groups[g][i]);
        RESTRIDE_UNROLL for (int round = 0; round < Width / 2; ++round) {
          Bytes next[Width];
          RESTRIDE_UNROLL for (int g = 0; g < Width / 2; ++g) {
            split_blocks(vectors[2 * g], vectors[2 * g + 1], next[g], next[g + Width / 2]);
          }
          RESTRIDE_UNROLL for (int g = 0; g < Width; ++g) vectors[g] = next[g];
        }
        RESTRIDE_UNROLL for (int g = 0; g < Width; ++g) lines[g * lanes + i][k] = vectors[g];
      }
    }
  }

  LineVectors lines[columns];
};

enum class Sink : uint8_t { store, stream, relay };

template <Sink To, class Operation>
HWY_INLINE void put(const Operation& operation, const LineVectors& line, std::byte* dst,
                    std::byte* ring) {
  if constexpr (To == Sink::relay) {
    const int64_t skew = bytes_to_line(dst);
    stream_line(dst - ring_pitch + skew, ring - ring_pitch + skew);
    dst = ring;
  }
  RESTRIDE_UNROLL for (int k = 0; k < vectors_per_line; ++k) {
    std::byte* const to = dst + k * vector_bytes;
    To == Sink::stream ? stream(to, operation(line[k], to)) : store(to, operation(line[k], to));
  }
}

template <class Source, Sink To, class Operation>
void move_bands(const Bands& given, Prefetcher& shared) {
  constexpr int Unit = Source::unit;
  // As wide as a vector, unless the block would not fit in the registers.
  constexpr int Width = std::min<int>(vector_bytes / 16 * Unit / std::max(Unit, Source::src_unit),
                                      vector_bytes == 64 ? 2 * Unit : Unit);
  using Narrow = Block<Source, 1>;
  using Wide = Block<Source, Width>;
  const Bands bands = given;
  const Operation operation(bands.alpha, bands.beta);
  Prefetcher prefetcher = shared;
  const int64_t step = Unit == 16 ? bands.column_step : Source::src_unit;
  const int64_t wide_from = step == Source::src_unit ? bands.aligned_from : bands.columns;
  const int64_t width = To == Sink::relay ? bands.columns : bands.width;
  for (int64_t from = 0, to = bands.aligned_from; from < bands.columns; from = to) {
    to = std::min(bands.columns, to + width);
    const int64_t* row_src = bands.row_src;
    for (int64_t at = 0; at < bands.count * line_bytes; at += line_bytes) {
      std::byte* const dst = bands.dst + at;
      const auto put_column = [&](const LineVectors& line, int64_t c) RESTRIDE_INLINE_LAMBDA {
        put<To>(operation, line, dst + bands.column_dst[c],
                To == Sink::relay ? bands.ring + at - c * ring_pitch : nullptr);
      };
      for (int64_t next = from; next < to;) {
        if (Width > 1 && next >= wide_from && next + Wide::columns <= to) {
          prefetcher.advance(Wide::columns * line_bytes / 2);
          const Wide block(bands.src + next * step, row_src);
          prefetcher.advance(Wide::columns * line_bytes / 2);
          RESTRIDE_UNROLL for (int c = 0; c < Wide::columns; ++c)
              put_column(block.lines[c], next + c);
          next += Wide::columns;
          continue;
        }
        prefetcher.advance(Narrow::columns * line_bytes);
        // The last block overlaps the one before it, and leaves out the columns that are done.
        const int64_t end = next < bands.aligned_from ? bands.aligned_from : bands.columns;
        const int64_t first = Unit == 16 ? next : std::min(next, end - Narrow::columns);
        const Narrow block(bands.src + first * step, row_src);
        RESTRIDE_UNROLL for (int c = 0; c < Narrow::columns; ++c) {
          if (c + 1 == Narrow::columns || first + c >= next) put_column(block.lines[c], first + c);
        }
        next = first + Narrow::columns;
      }
      row_src += line_bytes / Unit;
    }
  }
  shared = prefetcher;
}

template <class Source, class Operation>
BandKernels band_kernels() {
  return {.store = move_bands<Source, Sink::store, Operation>,
          .stream = move_bands<Source, Sink::stream, Operation>,
          .relay = move_bands<Source, Sink::relay, Operation>};
}

template <int Unit, class T>
void add_scaled(Arithmetic& arithmetic) {
  if constexpr (Unit >= sizeof(T)) {
    arithmetic.scale_bands[Unit] = band_kernels<Plain<Unit>, Scale<T, false>>();
    arithmetic.accumulate_bands[Unit] = move_bands<Plain<Unit>, Sink::store, Scale<T, true>>;
  }
}

template <int Unit = 1>
void add_units(Kernels& table) {
  table.copy_bands[Unit] = band_kernels<Plain<Unit>, Copy>();
  add_scaled<Unit, float>(table.float32);
  add_scaled<Unit, double>(table.float64);
  if constexpr (Unit < 16) add_units<2 * Unit>(table);
}

void add_bands(Kernels& table) {
  add_units(table);
#if RESTRIDE_TARGET_HAS_F16C
  using enum DType;
  table.cast_bands = {{
      {float32, float16, band_kernels<Converted<float, hwy::float16_t>, Copy>()},
      {float16, float32, band_kernels<Converted<hwy::float16_t, float>, Copy>()},
      {float32, bfloat16, band_kernels<Converted<float, hwy::bfloat16_t>, Copy>()},
      {bfloat16, float32, band_kernels<Converted<hwy::bfloat16_t, float>, Copy>()},
      {float32, float64, band_kernels<Converted<float, double>, Copy>()},
      {float64, float32, band_kernels<Converted<double, float>, Copy>()},
      {uint8, float32, band_kernels<Converted<uint8_t, float>, Copy>()},
  }};
#endif
}
#else
void add_bands(Kernels&) {}
#endif

}  // namespace
}  // namespace restride::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::cpu {

HWY_EXPORT(add_bands);
void add_simd_bands(Kernels& table) { HWY_DYNAMIC_DISPATCH(add_bands)(table); }

}  // namespace restride::cpu
#endif
