// Which rows of pixels suit the gathers of simd_channels.cc. A *split* takes pixels to a plane for
// each channel, and a *merge* takes them back. The pixels lie `step` bytes apart, either way.
#pragma once

#include <cstdint>
#include <cstdlib>

namespace restride::cpu {

/// Those of images, which get loops for each use.
inline constexpr int few_channels = 4;
inline constexpr int most_channels = 15;

/// Only a few channels may lie backwards, and with more, blocks are faster for a short row.
inline bool suits_merge(int64_t unit, int64_t channels, int64_t pixels, int64_t step) {
  return channels <= most_channels && std::abs(step) == channels * unit && pixels * unit >= 32 &&
         (channels <= few_channels ||
          (step > 0 && pixels >= (unit == 4 && channels >= 8 ? 128 : 16)));
}

/// It may leave out up to half of each pixel, and then takes one pixel apart from the others.
inline bool suits_split(int64_t unit, int64_t channels, int64_t pixels, int64_t step) {
  const int64_t all = std::abs(step) / unit;
  const bool is_long = step == channels * unit || pixels * unit >= 64;
  return all >= channels && all <= 2 * channels && is_long &&
         suits_merge(unit, all, pixels - (all > channels), step) &&
         (all <= few_channels || pixels >= (unit <= 2 ? 48 : 128));
}

}  // namespace restride::cpu
