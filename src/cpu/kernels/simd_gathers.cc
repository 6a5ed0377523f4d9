// The gathers for each instruction set.
#include <algorithm>
#include <bit>
#include <cstring>

#include "cpu/kernels/portable.h"
#include "cpu/kernels/simd.h"
#include "cpu/memory/move_bytes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/simd_gathers.cc"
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

// Covers a shape of at least one block. At an edge, the last block overlaps the one before it.
template <class Block>
void transpose_blocks(const GatherShape& given, const std::byte* src, std::byte* dst,
                      Prefetcher& shared) {
  const GatherShape shape = given;
  Prefetcher prefetcher = shared;
  const int64_t last_row = shape.rows - Block::rows;
  const int64_t last_column = shape.columns - Block::columns;
  const int64_t progress = Block::rows * Block::columns * Block::unit;
  for (int64_t p = 0; p < shape.planes; ++p) {
    for (int64_t r = 0;; r = std::min(r + Block::rows, last_row)) {
      const std::byte* from[Block::rows];
      const std::byte* const plane = src + shape.plane_src[p];
      RESTRIDE_UNROLL for (int i = 0; i < Block::rows; ++i) from[i] = plane + shape.row_src[r + i];
      std::byte* const to = dst + shape.plane_dst[p] + r * Block::unit;
      for (int64_t c = 0;; c = std::min(c + Block::columns, last_column)) {
        prefetcher.advance(progress);
        Block::move(from, c * Block::unit, to, shape.column_dst + c);
        if (c == last_column) break;
      }
      if (r == last_row) break;
    }
  }
  shared = prefetcher;
}

template <class Block>
GatherKernel block_kernel(const GatherShape& shape) {
  const int64_t starts = shape.planes * ((shape.rows + Block::rows - 1) / Block::rows);
  const int64_t blocks = starts * ((shape.columns + Block::columns - 1) / Block::columns);
  return {transpose_blocks<Block>, static_cast<double>(blocks * Block::shuffles), 0,
          static_cast<double>(starts)};
}

// Units of a vector or more, in the destination's order.
void transpose_wide_units(const GatherShape& given, const std::byte* src, std::byte* dst,
                          Prefetcher& shared) {
  const hn::FixedTag<uint8_t, gather_bytes> d;
  const GatherShape shape = given;
  Prefetcher prefetcher = shared;
  const int64_t last = shape.unit - gather_bytes;
  for (int64_t p = 0; p < shape.planes; ++p) {
    for (int64_t c = 0; c < shape.columns; ++c) {
      const std::byte* const column = src + shape.plane_src[p] + c * shape.unit;
      auto* to = lanes_at<uint8_t>(dst + shape.plane_dst[p] + shape.column_dst[c]);
      for (int64_t r = 0; r < shape.rows; ++r, to += shape.unit) {
        prefetcher.advance(shape.unit);
        const auto* const from = lanes_at<uint8_t>(column + shape.row_src[r]);
        for (int64_t at = 0; at < last; at += gather_bytes) {
          hn::StoreU(hn::LoadU(d, from + at), d, to + at);
        }
        hn::StoreU(hn::LoadU(d, from + last), d, to + last);
      }
    }
  }
  shared = prefetcher;
}

// Pixels of a few channels, one after another in the source, go to a plane for each channel.
template <class T, int Channels>
void split_channels(const GatherShape& given, const std::byte* src, std::byte* dst,
                    Prefetcher& shared) {
  const hn::FixedTag<T, gather_bytes / sizeof(T)> d;
  constexpr int64_t lanes = gather_bytes / sizeof(T);
  const GatherShape shape = given;
  Prefetcher prefetcher = shared;
  const int64_t last = shape.rows - lanes;
  for (int64_t p = 0; p < shape.planes; ++p) {
    const T* const from = lanes_at<T>(src + shape.plane_src[p] + shape.row_src[0]);
    T* to[Channels];
    for (int c = 0; c < Channels; ++c) {
      to[c] = lanes_at<T>(dst + shape.plane_dst[p] + shape.column_dst[c]);
    }
    for (int64_t r = 0;; r = std::min(r + lanes, last)) {
      prefetcher.advance(Channels * gather_bytes);
      hn::Vec<decltype(d)> v[Channels];
      if constexpr (Channels == 2) hn::LoadInterleaved2(d, from + 2 * r, v[0], v[1]);
      if constexpr (Channels == 3) hn::LoadInterleaved3(d, from + 3 * r, v[0], v[1], v[2]);
      if constexpr (Channels == 4) hn::LoadInterleaved4(d, from + 4 * r, v[0], v[1], v[2], v[3]);
      RESTRIDE_UNROLL for (int c = 0; c < Channels; ++c) hn::StoreU(v[c], d, to[c] + r);
      if (r == last) break;
    }
  }
  shared = prefetcher;
}

// The reverse of split_channels.
template <class T, int Channels>
void merge_channels(const GatherShape& given, const std::byte* src, std::byte* dst,
                    Prefetcher& shared) {
  const hn::FixedTag<T, gather_bytes / sizeof(T)> d;
  constexpr int64_t lanes = gather_bytes / sizeof(T);
  const GatherShape shape = given;
  Prefetcher prefetcher = shared;
  const int64_t last = shape.columns - lanes;
  for (int64_t p = 0; p < shape.planes; ++p) {
    const T* from[Channels];
    for (int r = 0; r < Channels; ++r) {
      from[r] = lanes_at<T>(src + shape.plane_src[p] + shape.row_src[r]);
    }
    T* const to = lanes_at<T>(dst + shape.plane_dst[p]);
    for (int64_t c = 0;; c = std::min(c + lanes, last)) {
      prefetcher.advance(Channels * gather_bytes);
      hn::Vec<decltype(d)> v[Channels];
      RESTRIDE_UNROLL for (int r = 0; r < Channels; ++r) v[r] = hn::LoadU(d, from[r] + c);
      if constexpr (Channels == 2) hn::StoreInterleaved2(v[0], v[1], d, to + 2 * c);
      if constexpr (Channels == 3) hn::StoreInterleaved3(v[0], v[1], v[2], d, to + 3 * c);
      if constexpr (Channels == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], d, to + 4 * c);
      if (c == last) break;
    }
  }
  shared = prefetcher;
}

// For a kernel that takes so many shuffles for each vector, and so many starts for each plane.
GatherKernel vector_kernel(Gather gather, const GatherShape& shape, int shuffles, int64_t starts) {
  const int64_t vectors = shape.planes * shape.rows * shape.columns * shape.unit / gather_bytes;
  return {gather, static_cast<double>(vectors * shuffles), 0,
          static_cast<double>(shape.planes * starts)};
}

template <class T, int Channels>
Gather channel_gather(const GatherShape& shape) {
  constexpr int64_t lanes = gather_bytes / sizeof(T);
  constexpr int64_t pixel = Channels * sizeof(T);
  if (shape.columns == Channels && shape.src_step == pixel && shape.rows >= lanes) {
    return split_channels<T, Channels>;
  }
  if (shape.rows == Channels && shape.dst_step == pixel && shape.columns >= lanes) {
    return merge_channels<T, Channels>;
  }
  return nullptr;
}

// The largest block that fits, down to a quarter of a full one on each side.
template <class T, int Rows = block_lanes<T>, int Columns = block_lanes<T>>
GatherKernel block_gather(const GatherShape& shape) {
  if constexpr (std::min(Rows, Columns) < std::max(2, block_lanes<T> / 4)) {
    return unit_gather_for(shape);
  } else {
    if (shape.rows < Rows) return block_gather<T, Rows / 2, Columns>(shape);
    if (shape.columns < Columns) return block_gather<T, Rows, Columns / 2>(shape);
    if constexpr (Rows * Columns == 256) {
      return block_kernel<ByteBlock>(shape);
    } else {
      return block_kernel<Block<T, Rows, Columns>>(shape);
    }
  }
}

template <class T>
GatherKernel lane_gather(const GatherShape& shape) {
  for (const Gather gather :
       {channel_gather<T, 2>(shape), channel_gather<T, 3>(shape), channel_gather<T, 4>(shape)}) {
    if (gather != nullptr) return vector_kernel(gather, shape, 4, 1);
  }
  using Full = FullBlock<T>;
  if (shape.rows >= Full::rows && shape.columns >= Full::columns) return block_kernel<Full>(shape);
  return block_gather<T>(shape);
}

GatherKernel transposing_gather(const GatherShape& shape) {
  if (shape.unit > 32 && (shape.columns > 1 || shape.unit > 64)) {
    return vector_kernel(transpose_wide_units, shape, 2, shape.rows * shape.columns);
  }
  if (shape.columns == 1) return unit_gather_for(shape);
  if (shape.unit == 1) return lane_gather<uint8_t>(shape);
  if (shape.unit == 2) return lane_gather<uint16_t>(shape);
  if (shape.unit == 4) return lane_gather<uint32_t>(shape);
  if (shape.unit == 8) return lane_gather<uint64_t>(shape);
  if (shape.unit == 16 && shape.rows >= SixteenByteBlock::rows) {
#if RESTRIDE_TARGET_IS_AVX512
    // With smaller units, it is no faster than a FullBlock.
    if (shape.columns >= LineBlock<16>::columns) return block_kernel<LineBlock<16>>(shape);
#endif
    return block_kernel<SixteenByteBlock>(shape);
  }
  return unit_gather_for(shape);
}

// Reorders as many whole periods as fit a vector of `D` with one shuffle. What it stores past them
// is overwritten by the next.
template <class D>
void shuffle_periods(const GatherShape& given, const std::byte* src, std::byte* dst,
                     Prefetcher& shared) {
  using T = hn::TFromD<D>;
  const D d;
  constexpr int lane = sizeof(T);
  constexpr int width = hn::MaxLanes(D()) * lane;
  const GatherShape shape = given;
  const int64_t period = shape.rows * shape.unit;
  const int64_t low = *std::min_element(shape.row_src, shape.row_src + shape.rows);

  T from[width / lane] = {};
  int64_t step = 0;
  for (int64_t block = 0; block + period <= width; block += period) {
    for (int64_t r = 0; r < shape.rows; ++r) {
      for (int64_t at = 0; at < shape.unit; at += lane, step += lane) {
        from[step / lane] = static_cast<T>((block + shape.row_src[r] - low + at) / lane);
      }
    }
  }
  const auto indices = hn::LoadU(d, from);
  const auto shuffle = [&](const std::byte* in, std::byte* out) RESTRIDE_INLINE_LAMBDA {
    const auto x = hn::LoadU(d, lanes_at<T>(in));
    if constexpr (lane == 1) {
      hn::StoreU(hn::TableLookupBytes(x, indices), d, lanes_at<T>(out));
    } else {
      hn::StoreU(hn::TableLookupLanes(x, hn::IndicesFromVec(d, indices)), d, lanes_at<T>(out));
    }
  };

  Prefetcher prefetcher = shared;
  const int64_t bytes = shape.columns * period;
  for (int64_t p = 0; p < shape.planes; ++p) {
    const std::byte* const in = src + shape.plane_src[p];
    std::byte* const out = dst + shape.plane_dst[p];
    int64_t at = 0;
    for (; at + 3 * step + width <= bytes; at += 4 * step) {
      prefetcher.advance(4 * step);
      RESTRIDE_UNROLL for (int i = 0; i < 4; ++i)
          shuffle(in + low + at + i * step, out + at + i * step);
    }
    for (; at + width <= bytes; at += step) shuffle(in + low + at, out + at);
    for (; at < bytes; at += period) {
      for (int64_t r = 0; r < shape.rows; ++r) {
        move_few_bytes(out + at + r * shape.unit, in + at + shape.row_src[r], shape.unit);
      }
    }
  }
  shared = prefetcher;
}

GatherKernel periodic_gather(const GatherShape& shape) {
  const int64_t period = shape.rows * shape.unit;
  const auto kernel = [&](Gather gather, int64_t width) -> GatherKernel {
    const int64_t shuffles = 2 * shape.planes * shape.columns / (width / period);
    // Making the indices and finishing each plane take about a move for each unit of a vector.
    const int64_t moves = (1 + shape.planes) * width / shape.unit;
    return {gather, static_cast<double>(shuffles), static_cast<double>(moves),
            static_cast<double>(shape.planes)};
  };
  if ((shape.unit | shape.src_step) % 4 == 0 && period <= vector_bytes) {
    return kernel(shuffle_periods<hn::Repartition<uint32_t, BytesTag>>, vector_bytes);
  }
  if (period <= 16) return kernel(shuffle_periods<hn::FixedTag<uint8_t, 16>>, 16);
  return unit_gather_for(shape);
}

GatherKernel gather_for(const GatherShape& shape) {
  if (shape.kind == GatherShape::Kind::transposing) return transposing_gather(shape);
  if (shape.kind == GatherShape::Kind::periodic) return periodic_gather(shape);
  return unit_gather_for(shape);
}

void add_gathers(Kernels& table) { table.gather_for = gather_for; }
#else
void add_gathers(Kernels&) {}
#endif

}  // namespace
}  // namespace restride::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::cpu {

HWY_EXPORT(add_gathers);
void add_simd_gathers(int64_t target, Kernels& table) {
  dispatch(HWY_DISPATCH_TABLE(add_gathers), target, table);
}

}  // namespace restride::cpu
#endif
