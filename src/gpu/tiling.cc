#include "gpu/tiling.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <tuple>
#include <utility>

namespace restride::gpu {
namespace {

// Items up to these sizes share a group: they fill one round of a small team, two of a medium one.
constexpr int64_t small_item = SMALL_TEAM * SLOTS;
constexpr int64_t medium_item = 2 * MEDIUM_TEAM * SLOTS;
// A run this long fills a cache line, so it is read as fast in place as through shared memory.
constexpr int64_t line_bytes = 128;
// Tiles are cut at multiples of this many elements, so that their runs start where lines start.
constexpr int64_t cut_granule = 32;

// The size of what the kernel moves. A record moves as the widest words that its strides allow.
int unit_of(Element element, const LoopNest& loops) {
  if (element.dtype != DType::opaque) return element.size;
  uint64_t multiples = element.size | ACCESS_BYTES;
  for (const Loop& loop : loops) multiples |= loop.src_stride | loop.dst_stride;
  return 1 << std::countr_zero(multiples);
}

Tiling untiled(const Recipe& recipe) {
  Tiling tiling;
  tiling.src_size = unit_of(recipe.src, recipe.loops);
  tiling.dst_size = unit_of(recipe.dst, recipe.loops);
  LoopNest loops = recipe.loops;
  if (const int unit = tiling.src_size; unit != recipe.src.size) {
    loops.push_back({recipe.src.size / unit, unit, unit});
    loops = fuse_loops(loops);
  }
  for (const Loop& loop : loops) tiling.loops.push_back({loop, 1});
  return tiling;
}

int64_t count_of(const Tiling& tiling) {
  int64_t count = 1;
  for (const TiledLoop& loop : tiling.loops) count *= loop.extent;
  return count;
}

// True if writing in the destination's order would read the source in pieces shorter than a line.
bool transposes(const Tiling& tiling) {
  const LoopOrder src = tiling.src_order(), dst = tiling.dst_order();
  int64_t shared_bytes = tiling.src_size;
  for (size_t i = 0; i < src.size() && shared_bytes < line_bytes; ++i) {
    if (src[i] != dst[i]) return tiling.loops[src[i]].src_stride != 0;
    shared_bytes *= std::min(tiling.loops[src[i]].extent, line_bytes);
  }
  return false;
}

std::pair<Strategy, const char*> choose_strategy(const Tiling& tiling, Strategy wanted, int lanes) {
  const TiledLoop& inner = tiling.loops.back();
  const bool stores_wide = inner.dst_stride == tiling.dst_size &&
                           (inner.extent % lanes == 0 || tiling.loops.size() == 1);
  const bool transposed = transposes(tiling);
  if (wanted == Strategy::elementwise || (wanted == Strategy::threadtile && stores_wide) ||
      (wanted == Strategy::grouptile && transposed)) {
    return {wanted, "as asked"};
  }
  if (transposed) return {Strategy::grouptile, "the inner axes differ"};
  if (stores_wide) return {Strategy::threadtile, "the inner axis stays"};
  return {Strategy::elementwise, "the destination's rows do not divide into wide stores"};
}

// Splits SLOTS steps off the source's contiguous loop, if it has one to spare, as the outermost.
void cross(Tiling& tiling) {
  const size_t index = tiling.src_order()[0];
  TiledLoop& loop = tiling.loops[index];
  if (index + 1 == tiling.loops.size() || loop.src_stride != tiling.src_size ||
      loop.extent % SLOTS != 0) {
    return;
  }
  const TiledLoop neighbours{{SLOTS, loop.src_stride, loop.dst_stride}, SLOTS};
  loop = {{loop.extent / SLOTS, loop.src_stride * SLOTS, loop.dst_stride * SLOTS}, 1};
  tiling.loops.push_back(neighbours);
  std::rotate(tiling.loops.begin(), tiling.loops.end() - 1, tiling.loops.end());
  tiling.crossed = true;
}

// Lengthens the tile's run along `order` to about `wanted` elements, as far as the tile has room.
// The run is whole loops and then at most one that is cut.
void grow(Tiling& tiling, const LoopOrder& order, int64_t wanted, int64_t capacity, int lanes) {
  int64_t run = 1;
  for (const size_t index : order) {
    TiledLoop& loop = tiling.loops[index];
    const int64_t room = capacity / (tiling.volume() / loop.tile);
    const int64_t needed = (wanted - 1) / run + 1;
    // Taking a loop whole is worth some excess: a cut could leave a sliver.
    if (loop.tile < loop.extent && (loop.extent > room || loop.extent >= 2 * needed)) {
      int64_t steps = std::min(room, needed);
      int64_t granule = cut_granule / std::gcd(cut_granule, run);
      if (steps < granule) granule = lanes / std::gcd(int64_t{lanes}, run);
      // Keep the alignment that the other side's run has asked of this loop.
      granule = std::max(granule, std::min(loop.tile & -loop.tile, cut_granule));
      if (steps >= granule) steps -= steps % granule;
      loop.tile = std::max(loop.tile, steps);
      return;
    }
    loop.tile = loop.extent;
    run *= loop.extent;
  }
}

}  // namespace

LoopOrder Tiling::dst_order() const {
  LoopOrder order;
  for (size_t index = loops.size(); index-- > 0;) order.push_back(static_cast<uint8_t>(index));
  return order;
}

LoopOrder Tiling::src_order() const {
  // Broadcast loops come last: stepping along them reads nothing new.
  const auto key = [this](int index) {
    const int64_t stride = loops[index].src_stride;
    return std::tuple(stride == 0, std::abs(stride), -index);
  };
  LoopOrder order = dst_order();
  std::ranges::sort(order, {}, key);
  return order;
}

int64_t Tiling::volume() const {
  int64_t volume = 1;
  for (const TiledLoop& loop : loops) volume *= loop.tile;
  return volume;
}

int64_t Tiling::tile_count() const {
  int64_t count = 1;
  for (const TiledLoop& loop : loops) count *= loop.tile_count();
  return count;
}

int lanes_for(const Batch& batch) {
  int widest = 1;
  for (const Recipe& recipe : batch.recipes) {
    if (recipe.count == 0) continue;
    widest =
        std::max({widest, unit_of(recipe.src, recipe.loops), unit_of(recipe.dst, recipe.loops)});
  }
  return ACCESS_BYTES / widest;
}

Tiling choose_tiling(const Recipe& recipe, Strategy wanted, int lanes) {
  Tiling tiling = untiled(recipe);
  if (const int64_t count = count_of(tiling); count <= medium_item) {
    for (TiledLoop& loop : tiling.loops) loop.tile = loop.extent;
    tiling.strategy = Strategy::elementwise;
    tiling.reason = "small items share a group";
    tiling.team = count <= small_item ? SMALL_TEAM : MEDIUM_TEAM;
    return tiling;
  }

  std::tie(tiling.strategy, tiling.reason) = choose_strategy(tiling, wanted, lanes);
  const int64_t capacity = TILE_BYTES / std::max(tiling.src_size, tiling.dst_size);
  if (!transposes(tiling)) {
    grow(tiling, tiling.dst_order(), capacity, capacity, lanes);
    return tiling;
  }
  if (tiling.strategy == Strategy::threadtile && lanes > 1) cross(tiling);
  // About square, with long runs on both sides. The source gets any room that is then left.
  const int64_t side = int64_t{1} << std::countr_zero(static_cast<uint64_t>(capacity)) / 2;
  const LoopOrder src_order = tiling.src_order();
  grow(tiling, src_order, side, capacity, lanes);
  grow(tiling, tiling.dst_order(), capacity, capacity, lanes);
  grow(tiling, src_order, capacity, capacity, lanes);
  return tiling;
}

}  // namespace restride::gpu
