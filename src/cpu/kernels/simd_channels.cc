// The gathers between pixels of 2 to 15 channels and a plane for each, for each instruction set.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>
#include <type_traits>

#include "cpu/kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/simd_channels.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

#if RESTRIDE_TARGET_HAS_VECTORS
HWY_BEFORE_NAMESPACE();
namespace restride::cpu::HWY_NAMESPACE {
namespace {

#include "cpu/kernels/vectors-inl.h"
// This builds on that.
#include "cpu/kernels/blocks-inl.h"
// And these on both.
#include "cpu/kernels/gathering-inl.h"
#include "cpu/kernels/pixels-inl.h"

// Highway has its own loads and stores for so many. More channels make a step so long that a branch
// in it costs nothing, so those have one loop for all uses.
constexpr int few_channels = 4;
// The blends need a few registers besides those of the channels.
constexpr int most_channels = !HWY_ARCH_X86 || RESTRIDE_TARGET_IS_AVX512 ? GatherShape::most_channels : gather_bytes == 32 ? 12 : 8;

template <class T, int Channels>
HWY_INLINE void split_pixels(const std::byte* from, typename Pixels<T, Channels>::Planes& v) {
  const typename Pixels<T, Channels>::Lanes d;
  if constexpr (Channels == 2) hn::LoadInterleaved2(d, lanes_at<T>(from), v[0], v[1]);
  if constexpr (Channels == 3) hn::LoadInterleaved3(d, lanes_at<T>(from), v[0], v[1], v[2]);
  if constexpr (Channels == 4) hn::LoadInterleaved4(d, lanes_at<T>(from), v[0], v[1], v[2], v[3]);
  if constexpr (Channels > few_channels) Pixels<T, Channels>::split(from, v);
}

template <class T, int Channels>
HWY_INLINE void merge_pixels(typename Pixels<T, Channels>::Planes& v, std::byte* to) {
  const typename Pixels<T, Channels>::Lanes d;
  if constexpr (Channels == 2) hn::StoreInterleaved2(v[0], v[1], d, lanes_at<T>(to));
  if constexpr (Channels == 3) hn::StoreInterleaved3(v[0], v[1], v[2], d, lanes_at<T>(to));
  if constexpr (Channels == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], d, lanes_at<T>(to));
  if constexpr (Channels > few_channels) Pixels<T, Channels>::merge(v, to);
}

// Pixels of a few channels, one after another in the source, go to a plane for each channel. If it
// leads, each store asks for a place further on in its run, or in a later one if they are short.
template <class T, int Channels, bool Leads>
void split_channels(const GatherShape& given, const std::byte* src, std::byte* dst,
                    Prefetcher& shared) {
  const typename Pixels<T, Channels>::Lanes d;
  constexpr int64_t lanes = gather_bytes / sizeof(T);
  const auto loop = [&](auto& pace) RESTRIDE_INLINE_LAMBDA {
    const GatherShape shape = given;
    const int64_t last = shape.rows - lanes;
    const int64_t bytes = shape.rows * shape.unit;
    const int64_t planes_ahead = bytes < ahead_bytes / 4 ? 2 : 1;
    for (int64_t p = 0; p < shape.planes; ++p) {
      const std::byte* const from = src + shape.plane_src[p] + shape.row_src[0];
      const int64_t lead =
          bytes > ahead_bytes ? ahead_bytes / 2 : planes_ahead * to_next_plane(shape, p);
      T* to[Channels];
      for (int c = 0; c < Channels; ++c) {
        to[c] = lanes_at<T>(dst + shape.plane_dst[p] + shape.column_dst[c]);
      }
      for (int64_t r = 0;; r = std::min(r + lanes, last)) {
        pace.advance(Channels * gather_bytes);
        hn::Vec<decltype(d)> v[Channels];
        split_pixels<T, Channels>(from + r * Channels * int64_t{sizeof(T)}, v);
        if (Leads && (Channels <= few_channels || shape.may_lead)) {
          RESTRIDE_UNROLL for (T* const plane : to) prefetch(reinterpret_cast<uintptr_t>(plane + r) + lead);
        }
        RESTRIDE_UNROLL for (int c = 0; c < Channels; ++c) hn::StoreU(v[c], d, to[c] + r);
        if (r == last) break;
      }
    }
  };
  Channels <= few_channels ? with_pace(shared, loop) : loop(shared);
}

// The reverse of split_channels.
template <class T, int Channels, bool Prefetches = false>
HWY_NOINLINE void merge_channels(const GatherShape& given, const std::byte* src, std::byte* dst,
                                 Prefetcher& shared) {
  if constexpr (!Prefetches && Channels <= few_channels) {
    if (given.prefetches && shared.is_idle()) return merge_channels<T, Channels, true>(given, src, dst, shared);
  }
  const typename Pixels<T, Channels>::Lanes d;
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
      if constexpr (Prefetches) {
        RESTRIDE_UNROLL for (const T* const plane : from) {
          prefetch_ahead<gather_bytes>(reinterpret_cast<const std::byte*>(plane + c));
        }
        prefetch_ahead<Channels * gather_bytes>(reinterpret_cast<std::byte*>(to + Channels * c),
                                                Channels);
      } else {
        prefetcher.advance(Channels * gather_bytes);
      }
      hn::Vec<decltype(d)> v[Channels];
      RESTRIDE_UNROLL for (int r = 0; r < Channels; ++r) v[r] = hn::LoadU(d, from[r] + c);
      merge_pixels<T, Channels>(v, reinterpret_cast<std::byte*>(to + Channels * c));
      if (c == last) break;
    }
  }
  shared = prefetcher;
}

template <class T, int Channels = 2>
GatherKernel gather_of(const GatherShape& shape, bool splits) {
  if constexpr (Channels < most_channels) {
    if ((splits ? shape.columns : shape.rows) > Channels) return gather_of<T, Channels + 1>(shape, splits);
  }
  constexpr bool are_few = Channels <= few_channels;
  const int shuffles = are_few ? 4 : Pixels<T, Channels>::shuffles;
  if (!splits) return vector_kernel(merge_channels<T, Channels>, shape, shuffles, 1);
  GatherKernel kernel = vector_kernel(shape.may_lead ? split_channels<T, Channels, true> : split_channels<T, Channels, !are_few>, shape, shuffles, 1);
  kernel.leads = shape.may_lead;
  return kernel;
}

}  // namespace

// Its gather is null if there is none for the shape. The unit is a lane.
GatherKernel channel_gather(const GatherShape& shape) {
  const auto has_pixels = [&shape](int64_t channels, int64_t pixels, int64_t step) {
    return channels > 1 && channels <= most_channels && step == channels * shape.unit && pixels * shape.unit >= gather_bytes;
  };
  // A split writes all its planes at once, so L1 must hold a line of each.
  const bool is_crowded = shape.descent_columns != 0 && shape.descent_columns < shape.columns;
  const bool can_split = has_pixels(shape.columns, shape.rows, shape.src_step) && !is_crowded;
  const bool can_merge = has_pixels(shape.rows, shape.columns, shape.dst_step);
  if (!can_split && !can_merge) return {};
  const bool splits = can_split && (!can_merge || shape.columns <= shape.rows);
  constexpr decltype(&gather_of<uint8_t>) kernels[] = {gather_of<uint8_t>, gather_of<uint16_t>, gather_of<uint32_t>, gather_of<uint64_t>};
  return kernels[std::countr_zero<uint64_t>(shape.unit)](shape, splits);
}

}  // namespace restride::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
