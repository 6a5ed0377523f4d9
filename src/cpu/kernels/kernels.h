// The innermost loops, as one table for each instruction set.
//
// Code size is a sum and not a product. Gathers reorder a tile and know only the width of what they
// move. Stages convert, and know only contiguous numbers. Writers take contiguous runs to memory.
// Band kernels are all three in one, for large transposes of the common dtypes. None writes a byte
// outside what it is given, or reads one but in a gap of less than a line. All report their
// progress to a Prefetcher.
#pragma once

#include <algorithm>
#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/scaling.h"
#include "cpu/memory/joints.h"
#include "cpu/memory/prefetcher.h"
#include "restride/dtype.h"

namespace restride::cpu {

/// The table of offsets for one place alone.
inline constexpr int64_t no_offset = 0;

/// The vectors of a shuffle program.
struct ShuffleVector {
  int8_t bytes;
  int8_t lane_bytes;
};

/// One load of a shuffle program, and the lanes that a vector of the destination takes from it.
struct ShuffleStep {
  static constexpr int64_t unfinished = -1;
  static constexpr int8_t none = -128;
  /// A program keeps of each step only what its lanes need.
  static constexpr int64_t bytes_for(int64_t lanes) { return offsetof(ShuffleStep, from) + lanes; }

  int64_t src;
  int64_t dst;              ///< Where the vector is stored, unless it is `unfinished`.
  int8_t from[line_bytes];  ///< For each of its lanes, one of the load's, or `none`.
};

/// The same small copy at several places. Offsets and steps are in bytes.
///
/// A transposing gather reads rows of `columns` contiguous units, and writes columns of `rows`:
///     dst[plane_dst[p] + column_dst[c] + r * unit] = src[plane_src[p] + row_src[r] + c * unit]
/// There column_dst[0] is 0, but row_src[0] need not be. A listed gather has a single column.
/// A shuffling gather runs a program of `rows` steps at each plane, and stores `columns` vectors.
/// Its unit is a lane, and its vectors are one of Kernels::shuffle_vectors. It may start with a
/// *slide*: one more vector, of `slid_steps`, that is made `slides` times at even steps.
/// A strided gather has no columns, and its rows are evenly spaced:
///     dst[plane_dst[p] + r * dst_step] = src[plane_src[p] + r * src_step]
struct GatherShape {
  enum class Kind : uint8_t { strided, transposing, shuffling };
  /// Between these sizes, the units of a strided gather move as vectors, with no loop of their own.
  static constexpr int64_t least_stepped_bytes = 32;
  static constexpr int64_t most_stepped_bytes = 384;
  static constexpr int most_slid_steps = 6;
  /// A weave takes so many rows at a time. See weave_rows.
  static constexpr int64_t woven_rows = 16;
  static constexpr bool suits_weave(int64_t unit) { return unit > 16 && unit <= 512; }
  /// Between these counts, its narrower units are rows so short that they have a loop of their own.
  static constexpr int64_t least_collected = 4;
  static constexpr int64_t most_collected = 64;
  /// True for a step between units that vectors read with its gaps: 2, 3, 4, 6 or 8 units.
  static constexpr bool is_short_step(int64_t unit, int64_t step) {
    return step > unit && step <= std::min<int64_t>(16, 8 * unit) && 8 % unit == 0 &&
           step % unit == 0 && 24 % (step / unit) == 0;
  }

  /// True for so many repeats of a unit that is no lane, which vectors fill with.
  static constexpr bool is_pattern(int64_t unit, int64_t repeats) {
    return 16 % unit != 0 && unit < 16 && repeats >= 64;
  }

  /// A strided gather of one plane.
  static GatherShape of_row(int64_t unit, int64_t count, int64_t src_step, int64_t dst_step) {
    return {.unit = unit,
            .rows = count,
            .planes = 1,
            .plane_src = &no_offset,
            .plane_dst = &no_offset,
            .src_step = src_step,
            .dst_step = dst_step};
  }

  Kind kind = Kind::strided;
  bool prefetches = false;       ///< A loop over channels or short rows asks for its own lines.
  bool takes_strings = false;    ///< A fill takes the CPU's own instruction for a whole run.
  bool planes_are_even = false;  ///< Then plane p is p times as far as plane 1, which exists.
  bool rows_stay = false;        ///< L1 can hold a line of each row of a plane at once.
  bool may_lead = false;         ///< They nearly do, and this core gains from GatherKernel::leads.
  bool may_weave = false;        ///< The unit suits a weave, and this core gains from one.
  int8_t descent_columns = 0;    ///< Unless 0, blocks go down the rows, and are no wider than this.
  int8_t vector_bytes = 0;       ///< Of a shuffle program, as are the next two.
  int8_t slid_steps = 0;
  int32_t slides = 0;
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
  /// A gather that leads fetches on into the next strip, whose destination is so much further, or
  /// 0.
  int64_t next_dst = 0;
  const std::byte* program = nullptr;
};

using Gather = void (*)(const GatherShape& shape, const std::byte* src, std::byte* dst,
                        Prefetcher& prefetcher);

/// A gather, and what it will do for one shape.
struct GatherKernel {
  Gather gather;
  double shuffles;  ///< Vectors that are shuffled or stored.
  double moves;     ///< Units that move one by one.
  double starts;    ///< Times that the innermost loop starts.
  /// True if it goes down all the rows for each few columns, and not along them.
  bool descends = false;
  bool leads = false;  ///< It asks for the destination's lines a little ahead.
  /// Unless null, it does the same in the destination's order, with no loop within a unit.
  Gather unrolled = nullptr;
};

/// Runs of `bytes` each, from src + src_offsets[i] to dst + dst_offsets[i].
struct Runs {
  const std::byte* src;
  std::byte* dst;
  int64_t bytes;
  int64_t count;
  const int64_t* src_offsets;
  const int64_t* dst_offsets;
  /// When streaming, each run may start, or end, at the next start of a line of the destination. A
  /// neighbour writes what is then left out, and the source has what is then added.
  bool starts_at_line = false;
  bool ends_at_line = false;
  bool prefetches = false;  ///< With ordinary stores, the loop asks for its own lines.
  /// With those, it may go through each run from its end. See RunTuning::aliased_bytes.
  bool goes_back = false;
  /// The runs come in series of so many, which are evenly spaced on both sides.
  int64_t series = 1;
};

inline Runs one_run(const std::byte* src, std::byte* dst, int64_t bytes) {
  return {src, dst, bytes, 1, &no_offset, &no_offset};
}

/// Turns contiguous numbers into as many others, in another buffer.
struct Stage {
  /// Here Runs::bytes counts numbers.
  using Store = void (*)(const Runs& runs);

  explicit operator bool() const { return store != nullptr; }
  /// The faster of the two for runs of so many numbers.
  Store store_for(int64_t numbers) const {
    return numbers < group && 2 * numbers >= group && store_halves ? store_halves : store;
  }

  Store store = nullptr;
  /// For whole aligned lines of a destination, with streaming stores. May be null.
  void (*stream)(const std::byte* src, std::byte* dst, int64_t lines, bool in_parts,
                 Prefetcher&) = nullptr;
  /// `store` converts so many numbers at once, and takes several times as long to convert fewer.
  int64_t group = 1;
  Store store_halves = nullptr;  ///< The same on vectors of half the size. May be null.
};

/// Values that take stages to make, as a streaming writer sees them.
class Converter {
 public:
  /// Both start `at` so many bytes into the destination's run whose source is `src`.
  virtual void store_line(const std::byte* src, int64_t at, std::byte* dst) = 0;
  virtual void stream_lines(const std::byte* src, int64_t at, std::byte* dst, int64_t lines,
                            bool in_parts, Prefetcher& prefetcher) = 0;

 protected:
  ~Converter() = default;
};

/// What a writer needs besides its runs.
struct WriteContext {
  double alpha;
  double beta;
  Prefetcher& prefetcher;
  Joints* joints = nullptr;  ///< For streaming, unless all runs are whole lines.
  Converter* converter = nullptr;
  bool in_parts = false;  ///< Each run is streamed as four parts side by side.
  /// Unless 0, the run so far ahead is fetched into L1. A writer that streams fetches its source,
  /// and a plain copy, whose runs then have a line at least, both its sides.
  int64_t lead_runs = 0;
  bool chains = false;  ///< Without AVX-512, a chain may stream 16 bytes at a time.
  /// A plain copy of over a line with ordinary stores aligns them, and takes no wider vectors.
  bool in_half_lines = false;
};

/// One that streams needs runs of a line or more, which are aligned to the numbers that it makes.
using Writer = void (*)(const Runs& runs, const WriteContext& context);

/// Those of one item.
struct Factors {
  std::complex<double> alpha;
  std::complex<double> beta;
  bool conjugates;  ///< The source.
};

/// dst = convert(alpha * src + beta * dst), in one loop.
struct FactoredCast {
  /// The runs have a line at least, and their bytes are the destination's.
  using Store = void (*)(const Runs& runs, const Factors& factors, Prefetcher& prefetcher);

  Store scale;  ///< For a beta of 0, as is `stream`.
  Store accumulate;
  /// As in Stage.
  void (*stream)(const std::byte* src, std::byte* dst, int64_t lines, bool in_parts,
                 const Factors& factors, Prefetcher& prefetcher);
};

/// The scale and the shift of `count` elements in a row, in the precision of their arithmetic.
/// Element i takes cell (i + phase) / block of each.
struct Cells {
  static constexpr int64_t endless = INT64_MAX;
  static constexpr int64_t least_block = 16;  ///< Unless it is 1.

  int64_t count;
  int64_t block = endless;
  int64_t phase = 0;
  std::array<const std::byte*, 2> values = {};
  /// From cell to cell. With blocks of 1 the cells touch, unless they are of a shift that is
  /// constant.
  std::array<int64_t, 2> steps = {};
};

/// Whole lines' worth of dst = convert(src * scale + shift), computed in float32.
struct ScaledLines {
  const std::byte* src;
  std::byte* dst;
  int64_t lines;
  const Cells* cells;
  CastRule rule;  ///< It must not drop the infinities of a float of 16 bits or more.
  bool streams;
  bool prefetches;  ///< The loop asks for its own source.
};

using ScaledCast = void (*)(const ScaledLines& lines, Prefetcher& prefetcher);

/// Rows of contiguous numbers, evenly spaced.
struct SummedRows {
  const std::byte* start;
  int64_t step;
};

/// Each row of dst is the sum of each term's coefficient times that row of its source, in the
/// terms' order. With no term it is 0. A source may be dst itself.
struct Addition {
  static constexpr int64_t least_bytes = 2 * line_bytes;

  std::span<const SumTerm> terms;
  const SummedRows* sources;
  std::byte* dst;
  int64_t dst_step;
  int64_t rows;
  int64_t bytes;  ///< Of a row.
  /// Whole lines are streamed, and the rest is stored. No line may then divide an element.
  bool streams = false;
};

using AddTerms = void (*)(const Addition& addition, Prefetcher& prefetcher);

/// The arithmetic of one precision.
struct Arithmetic {
  Writer scale;       ///< dst = alpha * src
  Writer accumulate;  ///< dst = alpha * src + beta * dst
  void (*multiply_complex)(const std::byte* src, std::byte* dst, int64_t count,
                           std::complex<double> factor);
  /// dst = src * scale + shift, for real numbers and then for complex ones.
  void (*apply_cells[2])(const std::byte* src, std::byte* dst, const Cells& cells);
};

/// A transpose whose columns are whole lines long:
///     dst[column_dst[c] + r * dst_unit] = alpha * src[row_src[r] + c * column_step]
struct Band {
  static constexpr int64_t stack_rows = 128;  ///< At most.
  static constexpr int64_t scratch_bytes(bool in_stacks) {
    return (in_stacks ? 2 * stack_rows : 32) * line_bytes;
  }

  const std::byte* src;
  const int64_t* row_src;
  int64_t rows;
  /// A kernel may read, in any row, the 16 bytes that end with a column that it moves.
  int64_t columns;
  int64_t column_step;    ///< Only units of 16 bytes may have gaps between them.
  int64_t strip_columns;  ///< So many go down all the rows before the next ones start.
  int64_t lead_columns;   ///< The same for the first strip.
  int64_t last_columns;   ///< Only the first so many get their last line.
  /// Strips are a line of the source wide, and pass through L1. Not for `relay`, or wide blocks.
  bool in_stacks;
  std::byte* dst;
  const int64_t* column_dst;
  std::byte* ring;  ///< For `relay`: where the first line of column 0 goes.
  std::byte* scratch;
  double alpha;
  double beta;
};

/// A ring keeps the last two lines of each column next to each other: line i of column c is at
/// ring + i * line_bytes - c * ring_pitch. So each new line takes the place of one that the column
/// before has just finished with.
inline constexpr int64_t ring_pitch = 2 * line_bytes;

/// A gather and a writer in one loop, which takes each line from registers to memory.
struct BandKernels {
  using Kernel = void (*)(const Band& band, Prefetcher& prefetcher);

  Kernel store;
  Kernel accumulate;  ///< Adds beta * dst. Only kernels that scale have it.
  Kernel stream;      ///< Every column starts a line of the destination.
  /// Columns start anywhere. Each line goes to the ring, and the destination's line that lies
  /// within the two before it is streamed from there.
  Kernel relay;
  int64_t wide_columns;  ///< Those of a block that takes whole lines of the source, or 0.
};

/// A whole item, which is one run on both sides and keeps its bits.
struct FlatCopy {
  const std::byte* src;
  std::byte* dst;
  int64_t bytes;
};

/// Against one by one, `abreast` gains a fifth on Zen 3, and so does `at_fronts` on Ice Lake when
/// the source is in memory.
enum class FlatOrder : uint8_t { one_by_one, abreast, at_fronts };

/// How one kind of core streams many of those best.
struct FlatTuning {
  static constexpr size_t most_queued = 1024;

  /// Of items that move one by one, whose prefetches run on from each into the next.
  int64_t lead_bytes;
  FlatOrder order = FlatOrder::one_by_one;
  int64_t least_bytes = 0;  ///< Items that are shorter on average go one by one.
  size_t queued = 256;      ///< The kernel gets so many at a time.
};

/// The kernels with streaming stores. Plain C++ has none, so there they are all null.
struct Streaming {
  Writer copy;
  Writer scale_float32;
  Writer scale_float64;
  Writer convert;
  /// It prefetches by itself.
  void (*copy_items)(std::span<const FlatCopy> items, FlatTuning tuning);
  /// Writes what waits at the joints, and orders streaming stores before the stores that follow.
  void (*finish)(Joints& joints);
  /// Null if there is none for such units. Those of two dtypes are single elements, and not scaled.
  const BandKernels* (*bands_for)(DType src, DType dst, int64_t unit, bool scales);
};

using detail::dtype_count;

/// True if what is stored is the value.
inline bool is_ordinary(Element element) { return element == Element(element.dtype); }

/// A value for each dtype.
template <class T>
struct PerDType {
  T& operator[](DType dtype) { return values[static_cast<size_t>(dtype)]; }
  const T& operator[](DType dtype) const { return values[static_cast<size_t>(dtype)]; }

  T values[dtype_count] = {};
};

/// Runs whose elements lie so many bytes apart. Runs::bytes counts elements.
struct SpacedRuns {
  Runs runs;
  int64_t src_step;
  int64_t dst_step;
};

/// Takes them one by one.
using SpacedLoop = void (*)(const SpacedRuns& runs, const Factors& factors, Prefetcher& prefetcher);

struct Stages {
  /// Null if there is none. Only those from a float to itself take factors, or conjugate.
  SpacedLoop spaced_for(Element src, Element dst, bool is_scaled) const {
    const bool takes_factors = src.dtype == dst.dtype && !is_integer(dst.dtype);
    if (takes_factors) src.conjugated = false;
    const bool suits = is_ordinary(src) && is_ordinary(dst) && (takes_factors || !is_scaled);
    return suits ? spaced[src.dtype][dst.dtype] : nullptr;
  }

  /// [from][to], by the rules of docs/values.md; null for pairs that take several stages.
  PerDType<PerDType<Stage>> convert;
  /// These round to odd, so that a second rounding to a narrower float is still right.
  PerDType<Stage> to_odd_float64;  ///< From int64 and uint64.
  Stage float64_to_odd_float32;
  /// For a CastRule.
  PerDType<Stage> to_nearest_whole;  ///< Of float32 and float64.
  Stage up_to_power;                 ///< Of float32.
  PerDType<Stage> overflowing;       ///< From float32, to a dtype with no infinity.
  PerDType<Stage> to_finite;         ///< Of the other real floats.
  /// [from][to]; null for most pairs.
  PerDType<PerDType<ScaledCast>> scaled;
  PerDType<PerDType<const FactoredCast*>> factored;
  PerDType<const FactoredCast*> conjugation;  ///< For a source that is conjugated, and no more.
  /// [from][to], for pairs so wide that a gather would take longer than the cast. See spaced_for.
  PerDType<PerDType<SpacedLoop>> spaced;
  PerDType<Stage> swap_bytes;  ///< Of real dtypes, as is `negate`.
  PerDType<Stage> negate;
  PerDType<Stage> conjugate;  ///< Of complex dtypes.
};

struct Kernels {
  bool can_stream() const { return streaming.copy != nullptr; }

  const char* name;
  /// It looks at the shape's sizes and steps, so the tables need not be there yet.
  GatherKernel (*gather_for)(const GatherShape& shape);
  std::span<const ShuffleVector> shuffle_vectors;  ///< Those with the widest lanes first.
  Writer copy;
  Writer copy_strings;  ///< With the CPU's own instruction for a whole run. Null if it has none.
  Arithmetic float32;
  Arithmetic float64;
  /// For float32 and float64. It may have float16 and bfloat16, which are added in float32.
  PerDType<AddTerms> add_terms;
  Streaming streaming;
  Stages stages;
};

/// Every table that this CPU can run, the best first and the portable one last.
std::span<const Kernels> all_kernels();

}  // namespace restride::cpu
