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
// These build on that.
#include "cpu/kernels/blocks-inl.h"
#include "cpu/kernels/lines-inl.h"
#if RESTRIDE_TARGET_IS_AVX512
#include "cpu/kernels/line_block-inl.h"
#endif

template <int Unit>
using BlockOf =
    std::conditional_t<Unit == 16, SliceBlock, FullBlock<hwy::UnsignedFromSize<std::min(Unit, 8)>>>;

// Transposes `Width` blocks side by side. Each column has `Pitch` bytes in `to`.
template <class Block, int Width, int64_t Pitch>
HWY_INLINE void transpose_side_by_side(const std::byte* const* from, std::byte* to) {
  int64_t offsets[Block::columns];
  RESTRIDE_UNROLL for (int c = 0; c < Block::columns; ++c) offsets[c] = c * Pitch;
  RESTRIDE_UNROLL for (int c = 0; c < Width * Block::columns; c += Block::columns) {
    Block::move(from, c * Block::unit, to + c * Pitch, offsets);
  }
}

// The last so many bytes of each column of a block stay in registers, once transposed: all where
// they fit, or else one vector if that makes one of the line. The others stop in L1 for a few
// cycles.
template <class Values>
constexpr int64_t held_bytes =
    BlockOf<Values::src_unit>::columns* line_src_bytes<Values> <= 8 * gather_bytes
        ? line_src_bytes<Values>
        : (Values::src_unit == Values::dst_unit && Values::src_unit > 1 ? gather_bytes : 0);

// Writes a line for each column of a block, from column `first` on.
template <class Values, Sink To>
HWY_INLINE void move_block(const std::byte* src, const int64_t* row_src, std::byte* dst,
                           const int64_t* column_dst, std::byte* ring, int64_t first,
                           const Band& band, Prefetcher& prefetcher) {
  using Block = BlockOf<Values::src_unit>;
  constexpr int count = Block::columns;
  constexpr int64_t held = held_bytes<Values>;
  constexpr int64_t stopped = line_src_bytes<Values> - held;
  static_assert(count * stopped <= Band::scratch_bytes(false));
  alignas(line_bytes) std::byte registers[std::max<int64_t>(1, count * held)];
  std::byte* scratch = band.scratch;
  prefetcher.advance((count - first) * line_bytes);
  RESTRIDE_UNROLL for (int r = 0; r < line_bytes / Values::dst_unit; r += Block::rows) {
    const std::byte* from[Block::rows];
    RESTRIDE_UNROLL for (int i = 0; i < Block::rows; ++i) from[i] = src + row_src[r + i];
    const int64_t at = r * Block::unit;
    at < stopped ? transpose_side_by_side<Block, 1, stopped>(from, scratch + at)
                 : transpose_side_by_side<Block, 1, held>(from, registers + (at - stopped));
  }
  // Or the compiler would try to keep what was stored, run out of registers, and store it twice.
  if constexpr (stopped > 0) asm("" : "+r"(scratch));
  const auto write = [&](int64_t c) RESTRIDE_INLINE_LAMBDA {
    const auto units = [&](int64_t at) RESTRIDE_INLINE_LAMBDA {
      return at < stopped ? scratch + c * stopped + at : registers + c * held + (at - stopped);
    };
    write_units<Values, To>(units, dst + column_dst[c],
                            To == Sink::relay ? ring - c * ring_pitch : nullptr, band);
  };
  if constexpr (held > 0) {
    RESTRIDE_UNROLL for (int c = 0; c < count; ++c) {
      if (c >= first) write(c);
    }
  } else {
#pragma GCC unroll 4
    for (int64_t c = first; c < count; ++c) write(c);
  }
}

#if RESTRIDE_TARGET_IS_AVX512
// The same for as many columns as make whole lines of the source. 16 lines stay in registers. On
// Zen 4, bytes and relayed units of 2 bytes gain a third from 32.
template <class Values, Sink To>
constexpr int wide_columns =
    std::min<int>(line_bytes / Values::dst_unit,
                  Values::src_unit == 1 || (Values::src_unit == 2 && To == Sink::relay) ? 32 : 16);

template <class Values, Sink To>
HWY_INLINE void move_wide(const std::byte* src, const int64_t* row_src, std::byte* dst,
                          const int64_t* column_dst, std::byte* ring, const Band& band,
                          Prefetcher& prefetcher) {
  const LineBlock<Values::dst_unit, wide_columns<Values, To>> block(
      [&](auto d, int r) RESTRIDE_INLINE_LAMBDA {
        return Values::template make<vector_bytes>(d, src + row_src[r], band.alpha);
      });
  RESTRIDE_UNROLL for (int c = 0; c < wide_columns<Values, To>; ++c) {
    if (c % 4 == 0) prefetcher.advance(4 * line_bytes);
    write_line<Values, To>(
        BytesTag(), [&](int) RESTRIDE_INLINE_LAMBDA { return block.lines[c]; }, dst + column_dst[c],
        To == Sink::relay ? ring - c * ring_pitch : nullptr, band.beta);
  }
}
#else
template <class Values, Sink To>
constexpr int wide_columns = 0;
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
    move_block<Values, To>(band.src + left * step, row_src, dst, band.column_dst + left, ring(left),
                           first, band, prefetcher);
  };
#if RESTRIDE_TARGET_IS_AVX512
  constexpr int wide = wide_columns<Values, To>;
  for (; step == Values::src_unit && c + wide <= end; c += wide) {
    forget();
    move_wide<Values, To>(band.src + c * step, row_src, dst, band.column_dst + c, ring(c), band,
                          prefetcher);
  }
#endif
  for (; c + columns <= end; c += columns) move(c, 0);
  // The last block overlaps the one before it.
  if (columns > 1 && c < end) move(end - columns, c + columns - end);
}

// Moves the columns from `left` to before `right`, a band at a time from row `top`.
template <class Values, Sink To>
HWY_INLINE void move_strip(const Band& band, int64_t top, int64_t left, int64_t right,
                           Prefetcher& prefetcher) {
  const int64_t bytes = band.rows * Values::dst_unit;
  constexpr int columns = BlockOf<Values::src_unit>::columns;
  // A loop over the blocks of a band would take longer than its one block.
  if (To != Sink::relay && right - left == columns) {
    const std::byte* const src = band.src + left * band.column_step;
    const int64_t end =
        band.rows - (right <= band.last_columns ? 0 : line_bytes / Values::dst_unit);
    int64_t column_dst[columns];
    RESTRIDE_UNROLL for (int c = 0; c < columns; ++c) column_dst[c] = band.column_dst[left + c];
    for (; top < end; top += line_bytes / Values::dst_unit) {
      move_block<Values, To>(src, band.row_src + top, band.dst + top * Values::dst_unit, column_dst,
                             nullptr, 0, band, prefetcher);
    }
  }
  for (int64_t at = top * Values::dst_unit; at < bytes; at += line_bytes) {
    if (at + line_bytes == bytes) right = std::min(right, band.last_columns);
    move_lines<Values, To>(band, at, left, right, prefetcher);
  }
}

// The same, a strip at a time.
template <class Values, Sink To>
HWY_NOINLINE void move_band_in_strips(const Band& given, int64_t top, int64_t left, int64_t right,
                                      Prefetcher& shared) {
  const Band band = given;
  Prefetcher prefetcher = shared;
  for (int64_t next = left == 0 ? band.lead_columns : left + band.strip_columns; left < right;
       left = std::exchange(next, next + band.strip_columns)) {
    move_strip<Values, To>(band, top, left, std::min(next, right), prefetcher);
  }
  shared = prefetcher;
}

// A line of the source wide, and a few bands high.
struct Stack {
  int64_t column = 0;
  int64_t row = 0;
  int64_t rows = 0;
  std::byte* units;  // Where they wait, transposed.
};

// Moves so many rows of the columns from `left` to before `right`, which make whole stacks. Each
// stack is gathered into L1 while the one before it is written. So a line of the source is read
// once, however crowded its set, and the lines of a column are written one after the other.
template <class Values, Sink To>
HWY_NOINLINE void move_band_in_stacks(const Band& given, int64_t rows, int64_t left, int64_t right,
                                      Prefetcher& shared) {
  using Block = BlockOf<Values::src_unit>;
  constexpr int count = line_bytes / Values::src_unit;
  constexpr int64_t most_rows = Band::stack_rows;
  constexpr int64_t pitch = most_rows * Values::src_unit;
  const Band band = given;
  Prefetcher prefetcher = shared;
  const auto gather = [&](const Stack& stack, int64_t r) RESTRIDE_INLINE_LAMBDA {
    prefetcher.advance(Block::rows * count * Values::dst_unit / 2);
    const std::byte* from[Block::rows];
    RESTRIDE_UNROLL for (int i = 0; i < Block::rows; ++i) {
      from[i] = band.src + stack.column * Values::src_unit + band.row_src[stack.row + r + i];
      // Rows that crowd L2 too have been pushed out of it since their tile was prefetched.
      prefetch(reinterpret_cast<uintptr_t>(from[i]) + 2 * line_bytes);
    }
    transpose_side_by_side<Block, count / Block::columns, pitch>(from,
                                                                 stack.units + r * Block::unit);
  };
  const auto write = [&](const Stack& stack, int64_t c) RESTRIDE_INLINE_LAMBDA {
    const int64_t bytes = stack.rows * Values::dst_unit;
    prefetcher.advance(bytes / 2);
    const std::byte* units = stack.units + c * pitch;
    std::byte* const dst =
        band.dst + band.column_dst[stack.column + c] + stack.row * Values::dst_unit;
    for (int64_t at = 0; at < bytes; at += line_bytes, units += line_src_bytes<Values>) {
      const auto in_stack = [&](int64_t k) RESTRIDE_INLINE_LAMBDA { return units + k; };
      write_units<Values, To>(in_stack, dst + at, nullptr, band);
    }
  };
  Stack written{.units = band.scratch};
  Stack gathered{left, 0, std::min(most_rows, rows), band.scratch + count * pitch};
  while (gathered.rows + written.rows > 0) {
    for (int64_t c = 0, r = 0; c < count; ++c) {
      for (; r * count < (c + 1) * gathered.rows; r += Block::rows) gather(gathered, r);
      if constexpr (To != Sink::stream) {
        const auto dst = reinterpret_cast<uintptr_t>(band.dst + gathered.row * Values::dst_unit);
        for (int64_t at = 0; at < gathered.rows * Values::dst_unit; at += line_bytes) {
          prefetch(dst + band.column_dst[gathered.column + c] + at);
        }
      }
      write(written, c);
    }
    Stack next{gathered.column, gathered.row + gathered.rows, 0, written.units};
    if (next.row == rows) next = {next.column + count, 0, 0, next.units};
    if (next.column < right) next.rows = std::min(most_rows, rows - next.row);
    written = std::exchange(gathered, next);
  }
  shared = prefetcher;
}

template <class Values, Sink To>
void move_band(const Band& band, Prefetcher& prefetcher) {
  int64_t right = 0;
  if constexpr (wide_columns<Values, To> == 0 && To != Sink::relay) {
    if (band.in_stacks) {
      constexpr int64_t count = line_bytes / Values::src_unit;
      const int64_t left = std::min(band.lead_columns % count, band.columns);
      right = band.columns - (band.columns - left) % count;
      // The source of a line that a column does not get may lie outside the tensor.
      const int64_t rows =
          band.rows - (band.last_columns < right ? line_bytes / Values::dst_unit : 0);
      move_band_in_strips<Values, To>(band, 0, 0, left, prefetcher);
      if (left < right) move_band_in_stacks<Values, To>(band, rows, left, right, prefetcher);
      move_band_in_strips<Values, To>(band, rows, left, right, prefetcher);
    }
  }
  move_band_in_strips<Values, To>(band, 0, right, band.columns, prefetcher);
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
