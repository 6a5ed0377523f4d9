#include "cpu/memory/crowding.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>

namespace restride::cpu {

double crowding(const Cache& cache, std::span<const Steps> loops, int64_t count, int64_t bytes) {
  if (2 * count <= cache.ways) return 0;
  const int64_t way = std::bit_floor<uint64_t>(std::max(line_bytes, cache.bytes / cache.ways));
  const auto width = static_cast<double>(std::max(bytes, line_bytes));
  // Runs whose strides are multiples of `spacing` have way / spacing places to be in.
  double most = 0;
  for (int64_t places = 1; places * cache.ways < 2 * count && places * line_bytes <= way;
       places *= 2) {
    const int64_t spacing = way / places;
    double sharing = 1;
    for (int64_t left = count; const Steps& steps : loops) {
      const int64_t used = std::min(left, steps.count);
      left /= used;
      // One that is nearly a multiple creeps away from its first place.
      const int64_t offset = std::abs(steps.stride) & (spacing - 1);
      const int64_t creep = std::min(offset, spacing - offset);
      if (std::abs(steps.stride) <= spacing / 2) continue;
      sharing *= creep == 0 ? used : std::clamp(width / creep, 1.0, static_cast<double>(used));
    }
    most = std::max(most, sharing / places);
  }
  return 2 * most <= cache.ways ? 0 : std::min(3.0, std::log2(2 * most / cache.ways));
}

// On Zen 3, single lines are streamed at full speed where the stride is an odd multiple of 128
// bytes. They take 1.4 times as long at one of 256, and 2.7 times at any multiple of 512.
double channel_crowding(int64_t stride) {
  return stride == 0 || stride % 256 != 0 ? 0 : stride % 512 != 0 ? 0.2 : 1;
}

double aliasing(int64_t stride) { return stride % 2048 != 0 ? 0 : stride % 4096 != 0 ? 0.5 : 1; }

}  // namespace restride::cpu
