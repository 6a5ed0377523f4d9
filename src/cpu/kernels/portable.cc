#include "cpu/kernels/portable.h"

#include <bit>
#include <cstring>

#include "core/scaling.h"
#include "cpu/kernels/numbers.h"
#include "cpu/kernels/spaced.h"
#include "cpu/memory/move_bytes.h"

namespace restride::cpu {
namespace {

template <class Map>
constexpr Stage stage_of = {.store = Map::store};

#include "cpu/kernels/stages-inl.h"

// The rest of the stages: those that the other tables have a Cast for.
template <class Integer>
void add_integer_casts(Stages& stages) {
  using enum DType;
  constexpr DType dtype = integer_dtype<Integer>;
  stages.convert[dtype][float32] = stage<numbers::cast<Integer, float>>;
  stages.convert[float32][dtype] = stage<numbers::saturate<float, Integer>>;
  stages.convert[float64][dtype] = stage<numbers::saturate<double, Integer>>;
  if constexpr (sizeof(Integer) >= 4) {
    add_integer_pair<Integer, uint8_t>(stages);
    add_integer_pair<Integer, uint16_t>(stages);
    stages.convert[dtype][boolean] =
        stage<numbers::integer_is_nonzero<std::make_unsigned_t<Integer>>>;
    stages.convert[dtype][float64] = stage<numbers::cast<Integer, double>>;
  }
  if constexpr (sizeof(Integer) == 8) {
    add_integer_pair<Integer, uint32_t>(stages);
    stages.convert[boolean][dtype] = stage<numbers::from_boolean<uint64_t>>;
    stages.to_odd_float64[dtype] = stage<numbers::to_odd_double<Integer>>;
  } else {
    add_integer_pair<Integer, uint64_t>(stages);
  }
}

template <class Bits>
void add_complex_casts(Stages& stages, DType dtype) {
  const DType part = part_of(dtype);
  stages.convert[part][DType::boolean] = stage<numbers::float_is_nonzero<Bits>>;
  stages.convert[dtype][DType::boolean] = stage<numbers::complex_is_nonzero<Bits>>;
  stages.convert[dtype][part] = stage<numbers::real_part<Bits>>;
  stages.convert[part][dtype] = stage<numbers::to_complex<Bits>>;
}

template <class... Integers>
void add_casts(Stages& stages) {
  using enum DType;
  (add_integer_casts<Integers>(stages), ...);
  (add_integer_casts<std::make_unsigned_t<Integers>>(stages), ...);
  add_small_float<float16>(stages);
  add_small_float<bfloat16>(stages);
  add_complex_casts<uint32_t>(stages, complex64);
  add_complex_casts<uint64_t>(stages, complex128);
  stages.convert[float32][float64] = stage<numbers::cast<float, double>>;
  stages.convert[float64][float32] = stage<numbers::cast<double, float>>;
}

// Three ways to move one unit, by what is known of its size.
template <int64_t Size>
struct Exactly {
  static int64_t size(int64_t) { return Size; }
  static void move(std::byte* dst, const std::byte* src, int64_t) { std::memcpy(dst, src, Size); }
  static void move_more(std::byte* dst, const std::byte* src, int64_t) {
    std::memcpy(dst, src, std::bit_ceil(uint64_t{Size}));
  }
};
template <int64_t Size>
struct UpToTwice {
  static int64_t size(int64_t unit) { return unit; }
  static void move(std::byte* dst, const std::byte* src, int64_t unit) {
    move_both_ends<Size>(dst, src, unit);
  }
  static void move_more(std::byte* dst, const std::byte* src, int64_t unit) {
    Size < 16 ? void(std::memcpy(dst, src, 2 * Size)) : move(dst, src, unit);
  }
};
struct AnySize {
  static int64_t size(int64_t unit) { return unit; }
  static void move(std::byte* dst, const std::byte* src, int64_t unit) {
    std::memcpy(dst, src, unit);
  }
  static void move_more(std::byte* dst, const std::byte* src, int64_t unit) {
    move(dst, src, unit);
  }
};

// Where the next unit follows on both sides, a unit may move with a part of that one, which is then
// overwritten.
template <class Unit>
struct Transposing {
  static void gather(const GatherShape& given, const std::byte* src, std::byte* dst,
                     Prefetcher& shared) {
    const GatherShape shape = given;
    const int64_t unit = Unit::size(shape.unit);
    Prefetcher prefetcher = shared;
    for (int64_t p = 0; p < shape.planes; ++p) {
      for (int64_t c = 0; c < shape.columns; ++c) {
        prefetcher.advance(shape.rows * unit);
        const std::byte* const from = src + shape.plane_src[p] + c * unit;
        std::byte* const to = dst + shape.plane_dst[p] + shape.column_dst[c];
        const int64_t followed = c + 1 < shape.columns ? shape.rows - 1 : 0;
        int64_t r = 0;
#pragma GCC unroll 4
        for (; r < followed; ++r) Unit::move_more(to + r * unit, from + shape.row_src[r], unit);
        for (; r < shape.rows; ++r) Unit::move(to + r * unit, from + shape.row_src[r], unit);
      }
    }
    shared = prefetcher;
  }
};

// The rows whose progress is reported at once. Each may stand for a line of the source, and a burst
// of prefetches would stall the core.
int64_t turn_for(const GatherShape& shape, const Prefetcher& prefetcher) {
  return prefetcher.is_idle() ? shape.rows : 32;
}

// Moves four rows at a time, the last four overlapping those before.
template <class Unit>
struct Listed {
  static constexpr int64_t least_rows = 4;

  static void gather(const GatherShape& given, const std::byte* src, std::byte* dst,
                     Prefetcher& shared) {
    const GatherShape shape = given;
    const int64_t unit = Unit::size(shape.unit);
    const int64_t last = shape.rows - least_rows;
    Prefetcher prefetcher = shared;
    const int64_t turn = turn_for(shape, prefetcher);
    for (int64_t p = 0; p < shape.planes; ++p) {
      const std::byte* const from = src + shape.plane_src[p];
      std::byte* const to = dst + shape.plane_dst[p];
      const auto move_four = [&](int64_t first) {
#pragma GCC unroll 4
        for (int64_t r = first; r < first + least_rows; ++r) {
          Unit::move(to + r * unit, from + shape.row_src[r], unit);
        }
      };
      int64_t r = 0;
      while (r + turn < last) {
        prefetcher.advance(turn * unit);
        for (const int64_t end = r + turn; r < end; r += least_rows) move_four(r);
      }
      prefetcher.advance((shape.rows - r) * unit);
      for (; r < last; r += least_rows) move_four(r);
      move_four(last);
    }
    shared = prefetcher;
  }
};

template <class Unit>
struct Strided {
  static void gather(const GatherShape& given, const std::byte* src, std::byte* dst,
                     Prefetcher& shared) {
    const GatherShape shape = given;
    Prefetcher prefetcher = shared;
    const int64_t turn = turn_for(shape, prefetcher);
    for (int64_t p = 0; p < shape.planes; ++p) {
      const std::byte* const from = src + shape.plane_src[p];
      std::byte* const to = dst + shape.plane_dst[p];
      for (int64_t first = 0; first < shape.rows; first += turn) {
        const int64_t end = std::min(first + turn, shape.rows);
        prefetcher.advance((end - first) * shape.unit);
#pragma GCC unroll 4
        for (int64_t r = first; r < end; ++r) {
          Unit::move(to + r * shape.dst_step, from + r * shape.src_step, shape.unit);
        }
      }
    }
    shared = prefetcher;
  }
};

template <template <class> class Kernel>
Gather gather_for(int64_t unit) {
  if (unit == 1) return Kernel<Exactly<1>>::gather;
  if (unit == 2) return Kernel<Exactly<2>>::gather;
  if (unit == 3) return Kernel<Exactly<3>>::gather;
  if (unit == 4) return Kernel<Exactly<4>>::gather;
  if (unit < 8) return Kernel<UpToTwice<4>>::gather;
  if (unit == 8) return Kernel<Exactly<8>>::gather;
  if (unit < 16) return Kernel<UpToTwice<8>>::gather;
  if (unit == 16) return Kernel<Exactly<16>>::gather;
  if (unit <= 32) return Kernel<UpToTwice<16>>::gather;
  if (unit <= 64) return Kernel<UpToTwice<32>>::gather;
  return Kernel<AnySize>::gather;
}

void copy_runs(const Runs& runs, const WriteContext& context) {
  for (int64_t i = 0; i < runs.count; ++i) {
    context.prefetcher.advance(runs.bytes);
    std::memmove(runs.dst + runs.dst_offsets[i], runs.src + runs.src_offsets[i], runs.bytes);
  }
}

template <class T, bool Accumulate>
void scale_runs(const Runs& runs, const WriteContext& context) {
  const auto alpha = static_cast<T>(context.alpha);
  const auto beta = static_cast<T>(context.beta);
  const int64_t bytes = runs.bytes;
  for (int64_t i = 0; i < runs.count; ++i) {
    context.prefetcher.advance(bytes);
    const std::byte* const src = runs.src + runs.src_offsets[i];
    std::byte* const dst = runs.dst + runs.dst_offsets[i];
    for (int64_t at = 0; at < bytes; at += sizeof(T)) {
      const T scaled = alpha * load_as<T>(src + at);
      store_as<T>(dst + at, Accumulate ? scaled + beta * load_as<T>(dst + at) : scaled);
    }
  }
}

template <class T>
void add_terms(const Addition& addition, Prefetcher& prefetcher) {
  constexpr int64_t most = Addition::least_bytes / sizeof(T);
  for (int64_t row = 0; row < addition.rows; ++row) {
    prefetcher.advance(addition.bytes);
    for (int64_t at = 0; at < addition.bytes; at += Addition::least_bytes) {
      const int64_t count = std::min<int64_t>(most, (addition.bytes - at) / sizeof(T));
      T sums[most] = {};
      for (const SumTerm& term : addition.terms) {
        const auto [start, step] = addition.sources[term.source];
        const std::byte* const src = start + row * step + at;
        T products[most];
        if (term.coefficient.imag() != 0) {
          multiply_complex<T>(src, reinterpret_cast<std::byte*>(products), count / 2,
                              term.coefficient);
        } else {
          const auto factor = static_cast<T>(term.coefficient.real());
          for (int64_t i = 0; i < count; ++i)
            products[i] = factor * load_as<T>(src + i * sizeof(T));
        }
        const bool is_first = &term == addition.terms.data();
        for (int64_t i = 0; i < count; ++i)
          sums[i] = is_first ? products[i] : sums[i] + products[i];
      }
      std::memcpy(addition.dst + row * addition.dst_step + at, sums, count * sizeof(T));
    }
  }
}

template <class T>
Arithmetic arithmetic() {
  return {scale_runs<T, false>, scale_runs<T, true>, nullptr, {}};
}

}  // namespace

GatherKernel unit_gather_for(const GatherShape& shape) {
  const auto kernel = [&shape](Gather gather, int64_t starts) -> GatherKernel {
    const int64_t units = shape.planes * shape.rows * std::max<int64_t>(1, shape.columns);
    return {gather, 0, static_cast<double>(units), static_cast<double>(shape.planes * starts)};
  };
  if (shape.kind == GatherShape::Kind::strided) return kernel(gather_for<Strided>(shape.unit), 1);
  if (shape.columns == 1 && shape.rows >= Listed<AnySize>::least_rows) {
    return kernel(gather_for<Listed>(shape.unit), 1);
  }
  GatherKernel transposing = kernel(gather_for<Transposing>(shape.unit), shape.columns);
  transposing.descends = true;
  return transposing;
}

Kernels portable_kernels() {
  Kernels table{.name = "none",
                .gather_for = unit_gather_for,
                .shuffle_vectors = {},
                .copy = copy_runs,
                .copy_strings = nullptr,
                .float32 = arithmetic<float>(),
                .float64 = arithmetic<double>(),
                .add_terms = {},
                .streaming = {},
                .stages = {}};
  table.add_terms[DType::float32] = add_terms<float>;
  table.add_terms[DType::float64] = add_terms<double>;
  add_plain_stages(table);
  add_casts<int8_t, int16_t, int32_t, int64_t>(table.stages);
  add_spaced_loops(table.stages);
  return table;
}

}  // namespace restride::cpu
