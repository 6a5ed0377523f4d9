// The innermost loops, as one table for each instruction set.
//
// Code size is a sum and not a product. Gathers reorder a tile and know only the width of what they
// move. Stages convert, and know only contiguous numbers. Writers take contiguous runs to memory.
// Band kernels are a gather and a writer in one, for the large transposes where a stop between the
// two would cost most. All of them touch no byte outside what they are given.
#pragma once

#include <array>
#include <bit>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "cpu/kernels/line_combiner.h"
#include "cpu/kernels/prefetch.h"
#include "restride/dtype.h"

namespace restride::cpu {

/// The same small copy at several places. Offsets and steps are in bytes.
///
/// A transposing gather reads rows of `columns` contiguous units, and writes columns of `rows`:
///     dst[plane_dst[p] + column_dst[c] + r * unit] = src[plane_src[p] + row_src[r] + c * unit]
/// A listed gather is one with a single column, at column_dst[0] == 0.
/// A periodic gather reorders each of `columns` neighbouring blocks of `rows` units alike. Its
/// row_src covers one such block, and i = c * rows:
///     dst[plane_dst[p] + (i + r) * unit] = src[plane_src[p] + i * unit + row_src[r]]
/// A strided gather has no columns, and its rows are evenly spaced:
///     dst[plane_dst[p] + r * dst_step] = src[plane_src[p] + r * src_step]
struct GatherShape {
  int64_t unit = 0;  ///< The bytes that move as one: an element, or a short run of them.
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t planes = 0;
  const int64_t* row_src = nullptr;
  const int64_t* column_dst = nullptr;
  const int64_t* plane_src = nullptr;
  const int64_t* plane_dst = nullptr;
  /// The spacing of rows in the source, and of columns in the destination if it transposes. There,
  /// 0 stands for uneven.
  int64_t src_step = 0;
  int64_t dst_step = 0;
};

using Gather = void (*)(const GatherShape& shape, const std::byte* src, std::byte* dst,
                        Prefetcher& prefetcher);

/// Turns `count` contiguous numbers into as many others, in another buffer.
struct Stage {
  explicit operator bool() const { return store != nullptr; }

  void (*store)(const std::byte* src, std::byte* dst, int64_t count) = nullptr;
  /// The same, for whole aligned lines of a destination, with streaming stores. May be null.
  void (*stream)(const std::byte* src, std::byte* dst, int64_t lines, Prefetcher&) = nullptr;
};

/// Runs of `bytes` each, from src + src_offsets[i] to dst + dst_offsets[i].
struct Runs {
  const std::byte* src;
  std::byte* dst;
  int64_t bytes;
  int64_t count;
  const int64_t* src_offsets;
  const int64_t* dst_offsets;
  /// True if a line's worth may be read on both sides of each run, as in a tile.
  bool staged;
  /// Where there are band kernels: if not null, the bytes of each run, in place of `bytes`.
  const int64_t* lengths = nullptr;
};

/// What a writer needs besides its runs.
struct WriteContext {
  double alpha;
  double beta;
  Prefetcher& prefetcher;
  LineCombiner& combiner;
};

using Writer = void (*)(const Runs& runs, const WriteContext& context);

/// One operation, with ordinary stores and with streaming ones. Streaming needs a destination that
/// is aligned to the numbers that the operation computes on.
struct WriterPair {
  Writer store;
  Writer stream;
};

/// A *band* is as many rows of a transpose as fill a line of each column. For band b and r below
/// that number, with offsets in bytes:
///     dst[column_dst[c] + b * line_bytes + r * unit] = src[row_src[b * rows + r] + c *
///     column_step]
struct Bands {
  const std::byte* src;
  const int64_t* row_src;
  int64_t count;
  int64_t columns;      ///< At least 16 / unit.
  int64_t column_step;  ///< The source's unit, unless the destination's is 16 bytes.
  int64_t width;        ///< So many columns go through all bands before the next do.
  /// Wide loads begin at this column, which is 0, or from 16 / unit to `columns`.
  int64_t aligned_from;
  std::byte* dst;
  const int64_t* column_dst;
  std::byte* ring;  ///< For `relay`.
  double alpha;
  double beta;
};

using BandKernel = void (*)(const Bands& bands, Prefetcher& prefetcher);

/// A ring keeps the last two bands of each column next to each other: band b of column c is at
/// ring + b * line_bytes - c * ring_pitch. So each new line takes the place of one that the column
/// before has just finished with.
inline constexpr int64_t ring_pitch = 2 * line_bytes;

struct BandKernels {
  BandKernel store;
  BandKernel stream;  ///< Every column of the destination starts a line.
  /// Columns start anywhere. Each band goes to the ring, and the whole line that lies within the
  /// two bands before it is streamed from there.
  BandKernel relay;
};

/// Band kernels that convert while they load. Their unit is the destination's element.
struct CastBands {
  DType from;
  DType to;
  BandKernels kernels;  ///< Null in an unused entry.
};

/// A value for each unit of 1, 2, 4, 8 or 16 bytes.
template <class T>
struct PerUnit {
  T& operator[](uint64_t unit) { return values[std::countr_zero(unit | 16)]; }
  const T& operator[](uint64_t unit) const { return values[std::countr_zero(unit | 16)]; }

  T values[5] = {};
};

/// The arithmetic of one precision.
struct Arithmetic {
  WriterPair scale;   ///< dst = alpha * src
  Writer accumulate;  ///< dst = alpha * src + beta * dst
  PerUnit<BandKernels> scale_bands;
  PerUnit<BandKernel> accumulate_bands;
  void (*multiply_complex)(const std::byte* src, std::byte* dst, int64_t count,
                           std::complex<double> factor);
};

inline constexpr size_t dtype_count = static_cast<size_t>(DType::complex128) + 1;

/// A value for each dtype.
template <class T>
struct PerDType {
  T& operator[](DType dtype) { return values[static_cast<size_t>(dtype)]; }
  const T& operator[](DType dtype) const { return values[static_cast<size_t>(dtype)]; }

  T values[dtype_count] = {};
};

struct Stages {
  /// [from][to], by the rules of docs/values.md; null for pairs that take several stages.
  PerDType<PerDType<Stage>> convert;
  /// These round to odd, so that a second rounding to a narrower float is still right.
  PerDType<Stage> to_odd_float64;  ///< From int64 and uint64.
  Stage float64_to_odd_float32;
  Stage int64_to_saturated_int32;
  PerDType<Stage> swap_bytes;  ///< Of real dtypes, as is `negate`.
  PerDType<Stage> negate;
  PerDType<Stage> conjugate;  ///< Of complex dtypes.
};

struct Kernels {
  /// The portable kernels have none.
  bool has_bands() const { return copy_bands[1].store != nullptr; }

  const char* name;
  Gather (*transposing_gather)(const GatherShape& shape);
  Gather (*periodic_gather)(const GatherShape& shape);
  Gather (*strided_gather)(int64_t unit);
  WriterPair copy;
  PerUnit<BandKernels> copy_bands;
  std::array<CastBands, 7> cast_bands;
  Arithmetic float32;
  Arithmetic float64;
  /// Writes what waits in the combiner, and orders streaming stores before the stores that follow.
  void (*finish_streaming)(LineCombiner& combiner);
  Stages stages;
};

/// The table in use: at first, that of the best instruction set that this CPU has.
const Kernels& kernels();

/// For tests: every table that this CPU can run, the best first and the portable one last.
std::vector<Kernels> all_kernels();
/// For tests. The table outlives its use.
void use_kernels(const Kernels& table);

}  // namespace restride::cpu
