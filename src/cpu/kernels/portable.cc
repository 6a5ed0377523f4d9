#include "cpu/kernels/portable.h"

#include <cstring>

#include "cpu/kernels/move_bytes.h"
#include "cpu/kernels/numbers.h"

namespace restride::cpu {
namespace {

#include "cpu/kernels/stages-inl.h"

// Three ways to move one unit, by what is known of its size.
template <int64_t Size>
struct Exactly {
  static void move(std::byte* dst, const std::byte* src, int64_t) { std::memcpy(dst, src, Size); }
};
template <int64_t Size>
struct UpToTwice {
  static void move(std::byte* dst, const std::byte* src, int64_t unit) {
    move_both_ends<Size>(dst, src, unit);
  }
};
struct AnySize {
  static void move(std::byte* dst, const std::byte* src, int64_t unit) {
    std::memcpy(dst, src, unit);
  }
};

template <class Unit>
struct Transposing {
  static void gather(const GatherShape& given, const std::byte* src, std::byte* dst,
                     Prefetcher& prefetcher) {
    const GatherShape shape = given;
    for (int64_t p = 0; p < shape.planes; ++p) {
      prefetcher.step(shape.rows * shape.columns * shape.unit / (2 * line_bytes));
      for (int64_t r = 0; r < shape.rows; ++r) {
        const std::byte* const from = src + shape.plane_src[p] + shape.row_src[r];
        std::byte* const to = dst + shape.plane_dst[p] + r * shape.unit;
        for (int64_t c = 0; c < shape.columns; ++c) {
          Unit::move(to + shape.column_dst[c], from + c * shape.unit, shape.unit);
        }
      }
    }
  }
};

template <class Unit>
struct Strided {
  static void gather(const GatherShape& given, const std::byte* src, std::byte* dst,
                     Prefetcher& shared) {
    const GatherShape shape = given;
    Prefetcher prefetcher = shared;
    const int64_t lines_per_plane = shape.rows * shape.unit / line_bytes + 1;
    for (int64_t p = 0; p < shape.planes; ++p) {
      prefetcher.step(lines_per_plane);
      const std::byte* const from = src + shape.plane_src[p];
      std::byte* const to = dst + shape.plane_dst[p];
#pragma GCC unroll 4
      for (int64_t r = 0; r < shape.rows; ++r) {
        Unit::move(to + r * shape.dst_step, from + r * shape.src_step, shape.unit);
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

void copy_runs(const Runs& runs, const WriteContext&) {
  for (int64_t i = 0; i < runs.count; ++i) {
    std::memcpy(runs.dst + runs.dst_offsets[i], runs.src + runs.src_offsets[i], runs.bytes);
  }
}

template <class T, bool Accumulate>
void scale_runs(const Runs& runs, const WriteContext& context) {
  const auto alpha = static_cast<T>(context.alpha);
  const auto beta = static_cast<T>(context.beta);
  const int64_t bytes = runs.bytes;
  for (int64_t i = 0; i < runs.count; ++i) {
    const std::byte* const src = runs.src + runs.src_offsets[i];
    std::byte* const dst = runs.dst + runs.dst_offsets[i];
    for (int64_t at = 0; at < bytes; at += sizeof(T)) {
      const T scaled = alpha * load_as<T>(src + at);
      store_as<T>(dst + at, Accumulate ? scaled + beta * load_as<T>(dst + at) : scaled);
    }
  }
}

template <class T>
Arithmetic arithmetic() {
  return {{scale_runs<T, false>, scale_runs<T, false>}, scale_runs<T, true>, nullptr};
}

}  // namespace

Gather unit_transposing_gather(const GatherShape& shape) {
  return gather_for<Transposing>(shape.unit);
}

Kernels portable_kernels() {
  Kernels table{.name = "none",
                .transposing_gather = unit_transposing_gather,
                .strided_gather = gather_for<Strided>,
                .copy = {copy_runs, copy_runs},
                .float32 = arithmetic<float>(),
                .float64 = arithmetic<double>(),
                .fence = [] {},
                .stages = {}};
  add_plain_stages(table);
  return table;
}

}  // namespace restride::cpu
