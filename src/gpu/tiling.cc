#include "gpu/tiling.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <ranges>

namespace restride::gpu {
namespace {

// What a tile of patches leaves over after its last whole group goes to smaller teams. With this
// many groups that is little, and its maps still take only a few KiB.
constexpr int64_t tile_groups = 4;
// Memory is read and written in sectors of so many bytes.
constexpr int64_t sector_bytes = 32;

// Lengthens the tile's run along `order` to about `wanted` points, as far as the tile has room.
// The run is whole loops, and then at most one that is cut.
void grow(const Box& whole, const LoopOrder& order, int64_t wanted, int64_t capacity, Box& tile) {
  int64_t run = 1;
  for (const size_t k : order) {
    const int64_t extent = whole.loops[k].extent;
    int64_t& steps = tile.loops[k].extent;
    const int64_t room = capacity / (tile.volume() / steps);
    const int64_t needed = divide_up(wanted, run);
    // Taking a loop whole is worth some excess: a cut could leave a sliver.
    if (steps < extent && (extent > room || extent >= 2 * needed)) {
      // A round number, so that tiles start where lines do, and divide into slots.
      const auto most = static_cast<uint64_t>(std::min(room, needed));
      const uint64_t granule = std::max<uint64_t>(std::bit_floor(most) / (most < 32 ? 2 : 8), 1);
      steps = std::max(steps, static_cast<int64_t>(most / granule * granule));
      return;
    }
    steps = extent;
    run *= extent;
  }
}

Box tile_within(const Part& part, int64_t wanted, int64_t capacity, int stretch) {
  const Box& whole = part.box;
  Box tile = whole;
  for (Loop& loop : tile.loops) loop.extent = 1;
  if (whole.transposes(int64_t{part.lanes} * (part.heading.src_format & SIZE))) {
    // About square, with long runs on both sides. The source gets any room that is then left.
    const int bits = std::max(0, std::ilogb(static_cast<double>(wanted)) / 2 + stretch);
    grow(whole, whole.src_order(), int64_t{1} << bits, capacity, tile);
    const int64_t shared = std::min(tile.volume(), int64_t{1} << bits);
    grow(whole, whole.dst_order(), wanted * tile.loops[0].extent / shared, capacity, tile);
    grow(whole, whole.dst_order(), wanted, wanted, tile);
    grow(whole, whole.src_order(), wanted, wanted, tile);
  } else {
    grow(whole, whole.dst_order(), wanted, capacity, tile);
  }

  const auto reach = [](const Loop& loop) {
    return (loop.extent - 1) * std::max(std::abs(loop.src_stride), loop.dst_stride);
  };
  while (std::max(tile.span(&Loop::src_stride), tile.span(&Loop::dst_stride)) > INT32_MAX) {
    std::ranges::max_element(tile.loops, {}, reach)->extent /= 2;
  }
  return tile;
}

}  // namespace

Box tile_of(const Part& part, const Setting& setting) {
  if (part.method == LISTED) return part.box;
  const Sizes& sizes = setting.sizes;
  const int stretch = setting.choice.stretch;
  int64_t points = int64_t{sizes.threads} * part.slots;
  if (part.method != STAGED) {
    return tile_within(part, tile_groups * points, 2 * tile_groups * points, stretch);
  }
  for (;;) {
    Box tile = tile_within(part, points, points, stretch);
    if (spread_staged(tile, tile.src_order(), static_cast<int>(part.heading.src_format & SIZE),
                      sizes) &&
        spread_staged(tile, tile.dst_order(), static_cast<int>(part.heading.dst_format & SIZE),
                      sizes)) {
      return tile;
    }
    points = tile.volume() * 7 / 8;
  }
}

Spread spread_patches(const Part& part, const Box& tile) {
  const int slots = part.slots;
  if (tile.loops.size() == 1) {
    // Whole warps keep to whole lines, and leave few different maps for runs of any length.
    const int64_t extent = tile.loops[0].extent;
    return {0, std::min(extent, divide_up(extent, int64_t{slots} * MEDIUM_TEAM) * MEDIUM_TEAM)};
  }
  const size_t src_inner = tile.src_order()[0];
  // Single elements start anywhere, so each piece of a run wastes sectors at its ends. On an H100,
  // pieces of 10 bytes take over three times as long as whole rows, and pieces of 44 half as long
  // again.
  const int64_t least_piece = part.lanes == 1 ? 2 * MEDIUM_TEAM : 8;
  Spread best{};
  double best_score = 0;
  for (size_t k = 0; k < tile.loops.size(); ++k) {
    const int64_t extent = tile.loops[k].extent, step = divide_up(extent, slots);
    const bool breaks_runs = (k == 0 || k == src_inner) && step < std::min(extent, least_piece);
    const double score =
        static_cast<double>(extent) / static_cast<double>(step) / (breaks_runs ? 2 : 1);
    if (score < best_score) continue;
    best = {k, step};
    best_score = score;
  }
  return best;
}

std::optional<Spread> spread_staged(const Box& tile, const LoopOrder& order, int size,
                                    const Sizes& sizes) {
  for (const size_t k : order | std::views::reverse) {
    const int64_t extent = tile.loops[k].extent;
    const int64_t step = std::min(extent, sizes.threads / (tile.volume() / extent));
    const bool breaks_runs = k == order[0] && step < extent && step * size < sector_bytes;
    if (step * sizes.staged_slots() >= extent && !breaks_runs) return Spread{k, step};
  }
  return std::nullopt;
}

}  // namespace restride::gpu
