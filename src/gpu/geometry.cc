#include "gpu/geometry.h"

#include <algorithm>
#include <bit>
#include <cassert>
#include <cstdlib>
#include <limits>

#include "core/scaling.h"

namespace restride::gpu {
namespace {

// Slots start at multiples of this many elements, so that neighbouring threads fill whole lines.
constexpr int64_t slot_granule = 32;

u32 number_bit(DType dtype) {
  switch (dtype) {
    case DType::opaque:
      return 0;
    case DType::boolean:
      return BOOL;
    case DType::float8_e4m3fn:
      return E4M3;
    case DType::float8_e5m2:
      return E5M2;
    case DType::float16:
      return FLOAT16;
    case DType::bfloat16:
      return BFLOAT16;
    case DType::float32:
      return FLOAT32;
    case DType::float64:
      return FLOAT64;
    default:
      return dtype <= DType::int64 ? SIGNED : UNSIGNED;
  }
}

u32 format_of(Element element, int size) {
  u32 format = size | number_bit(part_of(element.dtype));
  if (is_complex(element.dtype)) format |= COMPLEX;
  if (element.swapped) format |= SWAPPED;
  if (element.conjugated) format |= CONJUGATED;
  if (element.negated && (format & (SIGNED | UNSIGNED | FLOAT))) format |= NEGATED;
  return format;
}

// Which of a task's limits ends this loop: 1 or 2, or 0 if every tile takes the same steps.
u32 cut_of(const Tiling& tiling, size_t index) {
  if (!tiling.loops[index].is_ragged()) return 0;
  const auto cut = std::count_if(tiling.loops.begin(), tiling.loops.begin() + index + 1,
                                 [](const TiledLoop& loop) { return loop.is_ragged(); });
  assert(cut <= 2);
  return static_cast<u32>(cut);
}

// Granlund and Montgomery's division by a constant, which is exact for indices below 2^31.
void set_reciprocal(Digit& digit) {
  digit.shift = std::bit_width(digit.extent - 1);
  const u64 excess = (u64{1} << digit.shift) - digit.extent;
  digit.reciprocal = static_cast<u32>((excess << 32) / digit.extent + 1);
}

// `strides(index)` gives the source and destination strides of a loop in this walk.
template <class Strides>
Walk make_walk(const Tiling& tiling, const LoopOrder& order, Strides strides,
               std::vector<Digit>& digits) {
  const size_t first = digits.size();
  for (const size_t index : order) {
    const auto extent = static_cast<u32>(tiling.loops[index].tile);
    if (extent == 1) continue;
    const auto [src_stride, dst_stride] = strides(index);
    const u32 cut = cut_of(tiling, index);
    Digit* const inner = digits.size() > first ? &digits.back() : nullptr;
    if (inner != nullptr && inner->cut == 0 && cut == 0 &&
        src_stride == __int128{inner->src_stride} * inner->extent &&
        dst_stride == __int128{inner->dst_stride} * inner->extent) {
      inner->extent *= extent;
    } else {
      digits.push_back({extent, 0, 0, cut, src_stride, dst_stride});
    }
    set_reciprocal(digits.back());
  }
  const int64_t count = tiling.volume();
  const int64_t granule = tiling.crossed ? 1 : std::min<int64_t>(tiling.team, slot_granule);
  const int64_t step = ((count - 1) / (SLOTS * granule) + 1) * granule;
  return {static_cast<u32>(first), static_cast<u32>(digits.size()), static_cast<u32>(count),
          static_cast<u32>(step)};
}

// One side of a tile, for deciding how wide its accesses may be.
struct Side {
  int64_t Loop::*stride;
  int size;
  LoopOrder order;
};

// True if the side falls into aligned runs of `lanes` elements, which span at most `span` loops.
// `edge` is for a tile where the loops with these cuts end early: bit 0 for cut 1, bit 1 for cut 2.
bool is_wide(const Tiling& tiling, const Side& side, size_t span, int lanes, u32 edge) {
  int64_t run = 1;
  int64_t edge_run = 1;
  size_t i = 0;
  while (i < std::min(span, side.order.size())) {
    const TiledLoop& loop = tiling.loops[side.order[i]];
    if (loop.*side.stride != run * side.size) break;
    edge_run = run * (cut_of(tiling, side.order[i]) & edge ? loop.extent % loop.tile : loop.tile);
    run *= loop.tile;
    ++i;
    if (loop.tile < loop.extent) break;
  }
  return run % lanes == 0 && edge_run % lanes == 0 &&
         std::all_of(side.order.begin() + i, side.order.end(), [&](size_t index) {
           const TiledLoop& loop = tiling.loops[index];
           return loop.tile == 1 || loop.*side.stride % (lanes * side.size) == 0;
         });
}

u32 mode_of(const Tiling& tiling, int lanes, u32 edge) {
  const bool staged = tiling.strategy == Strategy::grouptile;
  u32 mode = staged ? STAGED : tiling.team < THREADS ? TEAMS : 0;
  if (tiling.strategy == Strategy::elementwise || lanes == 1) return mode;

  const Side dst{&Loop::dst_stride, tiling.dst_size, tiling.dst_order()};
  const Side src{&Loop::src_stride, tiling.src_size,
                 staged || tiling.crossed ? tiling.src_order() : dst.order};
  if (is_wide(tiling, dst, 1, lanes, edge)) mode |= WIDE_DST;
  if (tiling.crossed) {
    if (is_wide(tiling, src, 1, std::min<int>(lanes, SLOTS), edge)) mode |= CROSSED;
  } else if (is_wide(tiling, src, staged ? src.order.size() : 1, lanes, edge)) {
    mode |= WIDE_SRC;
  }
  return mode;
}

}  // namespace

Geometry make_geometry(const Recipe& recipe, const Tiling& tiling, std::vector<Digit>& digits) {
  Geometry geometry{};
  geometry.src_format = format_of(recipe.src, tiling.src_size);
  geometry.dst_format = format_of(recipe.dst, tiling.dst_size);

  Dims drained_strides;
  for (const TiledLoop& loop : tiling.loops) drained_strides.push_back(loop.src_stride);
  if (tiling.strategy == Strategy::grouptile) {
    const LoopOrder order = tiling.src_order();
    geometry.fill = make_walk(
        tiling, order, [&](size_t i) { return std::pair(tiling.loops[i].src_stride, int64_t{0}); },
        digits);
    int64_t stride = tiling.src_size;
    for (const size_t index : order) {
      drained_strides[index] = stride;
      stride *= tiling.loops[index].tile;
    }
  }
  geometry.drain = make_walk(
      tiling, tiling.dst_order(),
      [&](size_t i) { return std::pair(drained_strides[i], tiling.loops[i].dst_stride); }, digits);
  if (!drained_strides.empty()) geometry.lane_stride = drained_strides.back();
  return geometry;
}

std::vector<Task> make_tasks(const Tiling& tiling, int lanes) {
  std::vector<Task> tasks(1);
  tasks.reserve(tiling.tile_count());
  // Until the end, a task's mode holds the cuts at whose edge it lies.
  for (const size_t index : tiling.dst_order()) {
    const TiledLoop& loop = tiling.loops[index];
    const u32 cut = cut_of(tiling, index);
    const size_t inner_tasks = tasks.size();
    tasks.resize(inner_tasks * loop.tile_count());
    for (int64_t position = loop.tile_count(); position-- > 0;) {
      const int64_t start = position * loop.tile;
      const auto limit = static_cast<u16>(std::min(loop.tile, loop.extent - start));
      for (size_t i = 0; i < inner_tasks; ++i) {
        Task task = tasks[i];
        task.src_offset += start * loop.src_stride;
        task.dst_offset += start * loop.dst_stride;
        if (cut != 0) (cut == 1 ? task.limit1 : task.limit2) = limit;
        if (limit < loop.tile) task.mode |= cut;
        tasks[position * inner_tasks + i] = task;
      }
    }
  }
  u32 modes[4];
  for (u32 edge = 0; edge < (tasks.size() > 1 ? 4 : 1); ++edge) {
    modes[edge] = mode_of(tiling, lanes, edge);
  }
  for (Task& task : tasks) task.mode = modes[task.mode];
  return tasks;
}

bool is_far(const Tiling& tiling) {
  int64_t src_span = 0;
  int64_t dst_span = 0;
  for (const TiledLoop& loop : tiling.loops) {
    src_span += (loop.tile - 1) * std::abs(loop.src_stride);
    dst_span += (loop.tile - 1) * loop.dst_stride;
  }
  return std::max(src_span, dst_span) > std::numeric_limits<int32_t>::max();
}

}  // namespace restride::gpu
