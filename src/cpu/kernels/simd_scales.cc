// Casts with a scale and a shift in one loop, for the pairs of dtypes that images and quantised
// weights have. All other pairs take stages, with the same bits.
#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <utility>

#include "core/scaling.h"
#include "cpu/kernels/numbers.h"
#include "cpu/kernels/simd.h"
#include "cpu/memory/move_bytes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/simd_scales.cc"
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

// The ways to give one operand's values for the vector that starts at element i. Vectors are asked
// for in order.
class OneCell {
 public:
  OneCell(const Cells& cells, size_t k)
      : value_(hn::Set(Floats(), load_as<float>(cells.values[k]))) {}
  HWY_INLINE FloatVector operator()(int64_t /*i*/) const { return value_; }

 private:
  FloatVector value_;
};

class CellForEach {
 public:
  CellForEach(const Cells& cells, size_t k) : values_(cells.values[k]) {}
  HWY_INLINE FloatVector operator()(int64_t i) const { return read(Floats(), values_ + 4 * i); }

 private:
  const std::byte* values_;
};

// Blocks are whole vectors long, so if one starts within a vector, it is always at the same lane.
template <bool StartWithin>
class CellForBlock {
 public:
  CellForBlock(const Cells& cells, size_t k)
      : values_(cells.values[k]),
        step_(cells.steps[k]),
        phase_(cells.phase),
        shift_(std::countr_zero<uint64_t>(cells.block)),
        is_before_(hn::FirstN(Floats(), word_lanes - phase_ % word_lanes)),
        next_(cell(0)) {}

  HWY_INLINE FloatVector operator()(int64_t i) {
    if (!StartWithin) return cell(i);
    const FloatVector before = next_;
    next_ = cell(i + word_lanes);
    return hn::IfThenElse(is_before_, before, next_);
  }

 private:
  HWY_INLINE FloatVector cell(int64_t i) const {
    return hn::Set(Floats(), load_as<float>(values_ + ((i + phase_) >> shift_) * step_));
  }

  const std::byte* values_;
  int64_t step_;
  int64_t phase_;
  int shift_;
  hn::Mask<Floats> is_before_;
  FloatVector next_;  // The cell in which the next vector starts.
};

// Blocks of any other length start at a different lane each time.
class CellForOddBlock {
 public:
  CellForOddBlock(const Cells& cells, size_t k)
      : cell_(cells.values[k]),
        step_(cells.steps[k]),
        block_(cells.block),
        left_(block_ - cells.phase),
        value_(hn::Set(Floats(), load_as<float>(cell_))) {}

  HWY_INLINE FloatVector operator()(int64_t /*i*/) {
    if ((left_ -= word_lanes) >= 0) [[likely]]
      return value_;
    const FloatVector before = value_;
    const auto is_before = hn::FirstN(Floats(), left_ + word_lanes);
    cell_ += step_;
    left_ += block_;
    value_ = hn::Set(Floats(), load_as<float>(cell_));
    return hn::IfThenElse(is_before, before, value_);
  }

 private:
  const std::byte* cell_;
  int64_t step_;
  int64_t block_;
  int64_t left_;  // The elements that still take this cell.
  FloatVector value_;
};

template <DType From, DType To, class Scale, class Shift>
HWY_NOINLINE void scale_lines_by(const ScaledLines& given, Prefetcher& shared) {
  constexpr int parts = 4 / size_of(To);
  constexpr int64_t length = line_bytes / size_of(To);
  const ScaledLines job = given;
  Scale scale(*job.cells, 0);
  Shift shift(*job.cells, 1);
  const Encoder<To> encode(job.rule);
  Prefetcher prefetcher = shared;
  for (int64_t first = 0; first < job.lines * length; first += length) {
    prefetcher.advance(line_bytes);
    if (job.prefetches) prefetch_ahead<length * size_of(From)>(job.src + first * size_of(From));
    Bytes line[vectors_per_line];
    RESTRIDE_UNROLL for (int k = 0; k < vectors_per_line; ++k) {
      FloatVector x[parts];
      RESTRIDE_UNROLL for (int part = 0; part < parts; ++part) {
        const int64_t i = first + (k * parts + part) * word_lanes;
        x[part] = hn::Add(hn::Mul(decode<From>(job.src + i * size_of(From)), scale(i)), shift(i));
      }
      line[k] = encode(x);
    }
    std::byte* const to = job.dst + first * size_of(To);
    RESTRIDE_UNROLL for (int k = 0; k < vectors_per_line; ++k) {
      job.streams ? stream(to + k * vector_bytes, line[k]) : store(to + k * vector_bytes, line[k]);
    }
  }
  shared = prefetcher;
}

template <DType From, DType To>
ScaledCast kernel_for(const Cells& cells) {
  using Aligned = CellForBlock<false>;
  using Unaligned = CellForBlock<true>;
  const bool has_one_shift = cells.steps[1] == 0;
  if (cells.block == Cells::endless) return scale_lines_by<From, To, OneCell, OneCell>;
  if (cells.block == 1) {
    return has_one_shift ? scale_lines_by<From, To, CellForEach, OneCell>
                         : scale_lines_by<From, To, CellForEach, CellForEach>;
  }
  if (!std::has_single_bit<uint64_t>(cells.block)) {
    return has_one_shift ? scale_lines_by<From, To, CellForOddBlock, OneCell>
                         : scale_lines_by<From, To, CellForOddBlock, CellForOddBlock>;
  }
  const bool is_aligned = cells.phase % word_lanes == 0;
  if (!has_one_shift) {
    return is_aligned ? scale_lines_by<From, To, Aligned, Aligned>
                      : scale_lines_by<From, To, Unaligned, Unaligned>;
  }
  return is_aligned ? scale_lines_by<From, To, Aligned, OneCell>
                    : scale_lines_by<From, To, Unaligned, OneCell>;
}

template <DType From, DType To>
void scale_lines(const ScaledLines& lines, Prefetcher& prefetcher) {
  kernel_for<From, To> (*lines.cells)(lines, prefetcher);
}

void add_scales(Kernels& table) {
  using enum DType;
  const auto add = [&table]<DType From, DType To>() {
    table.stages.scaled[From][To] = scale_lines<From, To>;
  };
  for_pairs_with_bytes(add);
  add.operator()<float32, float32>();
  add.operator()<float32, bfloat16>();
  add.operator()<float32, float16>();
  add.operator()<bfloat16, bfloat16>();
  add.operator()<float16, float16>();
}
#else
void add_scales(Kernels&) {}
#endif

}  // namespace
}  // namespace restride::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::cpu {

void add_simd_scales(int64_t target, Kernels& table) {
  RESTRIDE_VERSION_FOR(target, add_scales)(table);
}

}  // namespace restride::cpu
#endif
