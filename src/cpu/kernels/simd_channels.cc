// The gathers between pixels of 2 to 15 channels and a plane for each, for each instruction set.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>
#include <type_traits>

#include "cpu/kernels/channels.h"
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

// The blends need a few registers besides those of the channels.
constexpr int held_channels = !HWY_ARCH_X86 || RESTRIDE_TARGET_IS_AVX512 ? most_channels
                              : gather_bytes == 32                       ? 12
                                                                         : 8;

// As Pixels, by Highway's own loads and stores. For so few channels those are up to a quarter
// faster.
template <class T, int Channels>
struct FewPixels : Pixels<T, Channels> {
  using typename Pixels<T, Channels>::Lanes;
  using typename Pixels<T, Channels>::Planes;
  static constexpr int shuffles = 4;

  static HWY_INLINE void split(const std::byte* from, Planes& v) {
    const T* const lanes = lanes_at<T>(from);
    if constexpr (Channels == 2) hn::LoadInterleaved2(Lanes(), lanes, v[0], v[1]);
    if constexpr (Channels == 3) hn::LoadInterleaved3(Lanes(), lanes, v[0], v[1], v[2]);
    if constexpr (Channels == 4) hn::LoadInterleaved4(Lanes(), lanes, v[0], v[1], v[2], v[3]);
  }
  static HWY_INLINE void merge(Planes& v, std::byte* to) {
    T* const lanes = lanes_at<T>(to);
    if constexpr (Channels == 2) hn::StoreInterleaved2(v[0], v[1], Lanes(), lanes);
    if constexpr (Channels == 3) hn::StoreInterleaved3(v[0], v[1], v[2], Lanes(), lanes);
    if constexpr (Channels == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], Lanes(), lanes);
  }
};

// What a split knows when it is compiled. One that is `open` looks in its shape for whether it
// leads, and for how many of the channels it takes.
enum class Splitting : uint8_t { plain, leading, open };

// If it leads, each store asks for a place further on in its run, or in a later one if they are
// short. Where the last channels are left out, the source may end before those of its last pixel.
template <class Pixels, Splitting How>
void split_channels(const GatherShape& given, const std::byte* src, std::byte* dst,
                    Prefetcher& shared) {
  const auto loop = [&](auto& pace) RESTRIDE_INLINE_LAMBDA {
    constexpr int64_t unit = Pixels::unit, lanes = gather_bytes / unit;
    const GatherShape shape = given;
    const bool leads = How == Splitting::open ? shape.may_lead : How == Splitting::leading;
    const int64_t taken = How == Splitting::open ? shape.columns : Pixels::channels;
    const bool leaves_some = taken < Pixels::channels;
    const int64_t first = leaves_some && Pixels::step < 0;
    const int64_t last = shape.rows - lanes - (leaves_some && Pixels::step > 0);
    const int64_t bytes = shape.rows * unit;
    const int64_t planes_ahead = bytes < ahead_bytes / 4 ? 2 : 1;
    for (int64_t p = 0; p < shape.planes; ++p) {
      const std::byte* const from = src + shape.plane_src[p] + shape.row_src[0];
      const int64_t lead =
          bytes > ahead_bytes ? ahead_bytes / 2 : planes_ahead * to_next_plane(shape, p);
      std::byte* to[Pixels::channels];
      RESTRIDE_UNROLL for (int c = 0; c < Pixels::channels; ++c) {
        to[c] = dst + shape.plane_dst[p] +
                shape.column_dst[2 * c < Pixels::channels || c < taken ? c : 0];
      }
      for (int64_t r = first;; r = std::min(r + lanes, last)) {
        pace.advance(taken * gather_bytes);
        typename Pixels::Planes v;
        Pixels::split(from + Pixels::start_of(r), v);
        RESTRIDE_UNROLL for (int c = 0; c < Pixels::channels; ++c) {
          if (2 * c >= Pixels::channels && c >= taken) break;
          store_lanes(v[c], typename Pixels::Lanes(), to[c] + r * unit);
        }
        for (int c = 0; leads && c < taken; ++c)
          prefetch(reinterpret_cast<uintptr_t>(to[c] + r * unit) + lead);
        if (r == last) break;
      }
      const int64_t rest = Pixels::step < 0 ? 0 : shape.rows - 1;
      for (int c = 0; leaves_some && c < taken; ++c) {
        std::memcpy(to[c] + rest * unit, from + rest * Pixels::step + c * unit, unit);
      }
    }
  };
  if constexpr (How == Splitting::open) {
    Prefetcher prefetcher = shared;
    loop(prefetcher);
    shared = prefetcher;
  } else {
    with_pace(shared, loop);
  }
}

template <class Pixels, bool Prefetches = false>
HWY_NOINLINE void merge_channels(const GatherShape& given, const std::byte* src, std::byte* dst,
                                 Prefetcher& shared) {
  constexpr int channels = Pixels::channels;
  if constexpr (!Prefetches && channels <= few_channels && Pixels::step > 0) {
    if (given.prefetches && shared.is_idle())
      return merge_channels<Pixels, true>(given, src, dst, shared);
  }
  constexpr int64_t unit = Pixels::unit, lanes = gather_bytes / unit;
  const GatherShape shape = given;
  Prefetcher prefetcher = shared;
  const int64_t last = shape.columns - lanes;
  for (int64_t p = 0; p < shape.planes; ++p) {
    const std::byte* from[channels];
    for (int r = 0; r < channels; ++r) from[r] = src + shape.plane_src[p] + shape.row_src[r];
    std::byte* const to = dst + shape.plane_dst[p];
    for (int64_t c = 0;; c = std::min(c + lanes, last)) {
      if constexpr (Prefetches) {
        RESTRIDE_UNROLL for (const std::byte* const plane : from)
            prefetch_ahead<gather_bytes>(plane + c * unit);
        prefetch_ahead<channels * gather_bytes>(to + Pixels::start_of(c), channels);
      } else {
        prefetcher.advance(channels * gather_bytes);
      }
      typename Pixels::Planes v;
      RESTRIDE_UNROLL for (int r = 0; r < channels; ++r) v[r] =
          load_lanes(typename Pixels::Lanes(), from[r] + c * unit);
      Pixels::merge(v, to + Pixels::start_of(c));
      if (c == last) break;
    }
  }
  shared = prefetcher;
}

template <class Pixels, Splitting How = Splitting::open>
GatherKernel splitting_gather(const GatherShape& shape) {
  GatherKernel kernel = vector_kernel(split_channels<Pixels, How>, shape, Pixels::shuffles,
                                      How == Splitting::open ? 3 : 1);
  kernel.shuffles *= Pixels::channels / static_cast<double>(shape.columns);
  kernel.leads = shape.may_lead;
  return kernel;
}

template <class Pixels>
GatherKernel gather_of(const GatherShape& shape, bool splits) {
  return splits ? splitting_gather<Pixels>(shape)
                : vector_kernel(merge_channels<Pixels>, shape, Pixels::shuffles, 1);
}

// For pixels that lie `step` bytes apart.
template <class T, int Channels = 2>
GatherKernel gather_for_step(const GatherShape& shape, bool splits, int64_t step) {
  if (std::abs(step) != Channels * shape.unit) {
    if constexpr (Channels < held_channels)
      return gather_for_step<T, Channels + 1>(shape, splits, step);
    return {};
  }
  if constexpr (Channels > few_channels) {
    return gather_of<Pixels<T, Channels>>(shape, splits);
  } else {
    using Few = FewPixels<T, Channels>;
    if (step < 0) return gather_of<Pixels<T, Channels, true>>(shape, splits);
    if (!splits || shape.columns < Channels) return gather_of<Few>(shape, splits);
    return shape.may_lead ? splitting_gather<Few, Splitting::leading>(shape)
                          : splitting_gather<Few, Splitting::plain>(shape);
  }
}

}  // namespace

// Its gather is null if there is none for the shape. The unit is a lane.
GatherKernel channel_gather(const GatherShape& shape) {
  const int64_t unit = shape.unit;
  // A split writes all its planes at once, so L1 must hold a line of each.
  const bool is_crowded = shape.descent_columns != 0 && shape.descent_columns < shape.columns;
  const bool can_split =
      !is_crowded && suits_split(unit, shape.columns, shape.rows, shape.src_step);
  const bool can_merge = suits_merge(unit, shape.rows, shape.columns, shape.dst_step);
  if (!can_split && !can_merge) return {};
  const bool splits = can_split && (!can_merge || shape.columns <= shape.rows);
  constexpr decltype(&gather_for_step<uint8_t>) kernels[] = {
      gather_for_step<uint8_t>, gather_for_step<uint16_t>, gather_for_step<uint32_t>,
      gather_for_step<uint64_t>};
  return kernels[std::countr_zero<uint64_t>(unit)](shape, splits,
                                                   splits ? shape.src_step : shape.dst_step);
}

}  // namespace restride::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
