// The innermost loops, as one table for each instruction set.
//
// They come in three kinds, so that code size is their sum and not their product. Gathers reorder a
// tile and know only the width of what they move. Stages convert, and know only contiguous numbers.
// Writers take contiguous runs to memory. All of them take any alignment, and touch no byte outside
// what they are given.
#pragma once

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
using Stage = void (*)(const std::byte* src, std::byte* dst, int64_t count);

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

/// The arithmetic of one precision.
struct Arithmetic {
  WriterPair scale;   ///< dst = alpha * src
  Writer accumulate;  ///< dst = alpha * src + beta * dst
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
  const char* name;
  Gather (*transposing_gather)(const GatherShape& shape);
  Gather (*strided_gather)(int64_t unit);
  WriterPair copy;
  Arithmetic float32;
  Arithmetic float64;
  /// Orders streaming stores before the stores that follow.
  void (*fence)();
  Stages stages;
};

/// The table in use: at first, that of the best instruction set that this CPU has.
const Kernels& kernels();

/// For tests: every table that this CPU can run, the best first and the portable one last.
std::vector<Kernels> all_kernels();
/// For tests. The table outlives its use.
void use_kernels(const Kernels& table);

}  // namespace restride::cpu
