#include "gpu/maps.h"

#include <algorithm>
#include <cstring>
#include <string_view>

#include "gpu/tiling.h"
#include "restride/detail/message.h"

namespace restride::gpu {
namespace {

constexpr size_t map_unit = 16;

// A point of a tile, or the step from one to the next.
struct Point {
  Point operator+(const Point& step) const {
    return {src + step.src, dst + step.dst, along + step.along, across + step.across};
  }
  Point operator*(int64_t n) const { return {src * n, dst * n, along * n, across * n}; }

  int64_t src = 0;
  int64_t dst = 0;
  int64_t along = 0;   // Its place in the loop of the slots,
  int64_t across = 0;  // and in one that is walked in two stages.
};

// The points of some loops, the first loop fastest.
struct Walk {
  void add_loop(int64_t extent, const Point& step) {
    const size_t inner = points.size();
    points.resize(inner * extent);
    for (size_t i = inner; i < points.size(); ++i) points[i] = points[i - inner] + step;
  }

  std::vector<Point> points{1};
};

int64_t lowest(std::span<const Point> points, int64_t Point::*side) {
  return std::ranges::min(points, {}, side).*side;
}

int64_t slots_at(const Point& point, const Box& tile, Spread spread) {
  return divide_up(tile.loops[spread.loop].extent - point.along, spread.step);
}

// 0 where there is no second slot, since that step might not fit.
i32 slot_step(const Box& tile, Spread spread, int64_t stride) {
  return spread.step < tile.loops[spread.loop].extent ? static_cast<i32>(spread.step * stride) : 0;
}

// Where the threads start. So many neighbours, the `lead`, follow the source, and then they go on
// in the destination's order. That gives a warp whole sectors on both sides.
std::vector<Point> patch_starts(const Box& tile, Spread spread, int64_t lead) {
  SmallVector<int64_t, 8> extents;
  SmallVector<Point, 8> steps;
  for (size_t k = 0; k < tile.loops.size(); ++k) {
    const Loop& loop = tile.loops[k];
    extents.push_back(k == spread.loop ? spread.step : loop.extent);
    steps.push_back({loop.src_stride, loop.dst_stride, k == spread.loop});
  }
  Walk walk;
  int64_t end = 1;
  for (const size_t k : tile.src_order()) {
    const int64_t taken = std::min(extents[k], lead / std::ssize(walk.points));
    if (taken <= 1) break;
    const bool is_cut = taken < extents[k];
    if (is_cut) end = extents[k];
    steps[k].across = is_cut;
    walk.add_loop(taken, steps[k]);
    steps[k] = steps[k] * taken;
    extents[k] = divide_up(extents[k], taken);
    if (is_cut) break;
  }
  for (size_t k = 0; k < steps.size(); ++k) walk.add_loop(extents[k], steps[k]);
  std::erase_if(walk.points, [end](const Point& point) { return point.across >= end; });
  return std::move(walk.points);
}

// In shared memory a tile lies in the source's order. The loops that a warp takes when it drains
// get an odd stride, which spreads its threads over the banks. That adds less than a quarter.
SmallVector<int64_t, 8> stage_strides(const Box& tile, int size) {
  size_t drained = 0;
  for (int64_t run = 1; drained < tile.loops.size() && run < MEDIUM_TEAM; ++drained) {
    run *= tile.loops[drained].extent;
  }
  const int64_t word = std::max(size, 4);
  SmallVector<int64_t, 8> strides(tile.loops.size());
  int64_t stride = size;
  for (const size_t k : tile.src_order()) {
    if (tile.loops[k].extent == 1) continue;
    if (k < drained && stride >= 8 * word && stride % (2 * word) == 0) stride += word;
    strides[k] = stride;
    stride *= tile.loops[k].extent;
  }
  return strides;
}

Task task_of(const Part& part, int64_t src, int64_t dst, u32 map, size_t members, int64_t slots,
             int64_t full) {
  const bool recodes = part.heading.src_format != part.heading.dst_format;
  return {src,
          dst,
          0,
          map,
          static_cast<u16>(part.method | (recodes ? RECODED : 0)),
          static_cast<u16>(members),
          static_cast<u16>(slots),
          static_cast<u16>(full)};
}

}  // namespace

Tasks Maps::tasks_of(const Part& part, const Box& tile) {
  if (part.method == LISTED) return listed_tasks(part, tile);
  return part.method == STAGED ? staged_tasks(part, tile) : patch_tasks(part, tile);
}

// The largest team in which nearly all would have work.
size_t Maps::section_for(int64_t threads) const {
  return 8 * threads >= 7 * sizes_.threads ? 2 : threads > MEDIUM_TEAM - SMALL_TEAM ? 1 : 0;
}

Tasks Maps::patch_tasks(const Part& part, const Box& tile) {
  const Spread spread = spread_patches(part, tile);
  Heading heading = part.heading;
  heading.src_slot = slot_step(tile, spread, tile.loops[spread.loop].src_stride);
  heading.dst_slot = slot_step(tile, spread, tile.loops[spread.loop].dst_stride);
  // A warp is 8 accesses long on the side where they are narrower, and 4 on the other.
  const bool widens = (heading.src_format & SIZE) < (heading.dst_format & SIZE);
  std::vector<Point> starts = patch_starts(tile, spread, part.lanes == 1 ? 1 : widens ? 8 : 4);

  Tasks tasks;
  std::vector<Place> places;
  for (std::span rest(starts); !rest.empty(); rest = rest.subspan(places.size())) {
    const size_t section = section_for(std::ssize(rest));
    const std::span team = rest.first(std::min<size_t>(rest.size(), team_of(section, sizes_)));
    const int64_t slots = slots_at({.along = lowest(team, &Point::along)}, tile, spread);
    const int64_t full_end = tile.loops[spread.loop].extent - (slots - 1) * spread.step;
    const auto others =
        std::ranges::stable_partition(team, [&](const Point& at) { return at.along < full_end; });
    const int64_t src = lowest(team, &Point::src), dst = lowest(team, &Point::dst);
    places.clear();
    for (const Point& at : team) {
      places.push_back({static_cast<u32>(at.src - src), static_cast<u32>(at.dst - dst)});
    }
    tasks[section].push_back(task_of(part, src, dst,
                                     intern(heading, std::as_bytes(std::span(places))), team.size(),
                                     slots, others.begin() - team.begin()));
  }
  return tasks;
}

// A team takes neighbouring elements of the destination in each slot.
Tasks Maps::listed_tasks(const Part& part, const Box& tile) {
  const int src_size = static_cast<int>(part.heading.src_format & SIZE);
  Walk walk;
  for (const Loop& loop : tile.loops)
    walk.add_loop(loop.extent, {loop.src_stride / src_size, loop.dst_stride});

  Tasks tasks;
  for (std::span rest(walk.points); !rest.empty();) {
    const size_t section = section_for(divide_up(std::ssize(rest), part.slots));
    const int team = team_of(section, sizes_);
    const int count = static_cast<int>(std::min<int64_t>(std::ssize(rest), team * part.slots));
    const int64_t src = lowest(rest.first(count), &Point::src);
    std::vector<List> lists(std::min(count, team));
    int slots = 0;
    for (int first = 0; first < count; first += team, ++slots) {
      for (int i = first; i < std::min(count, first + team); ++i) {
        lists[i - first].pairs[slots / 2] |= static_cast<u32>(rest[i].src - src)
                                             << 16 * (slots % 2);
      }
    }
    Heading heading = part.heading;
    heading.dst_slot = team * static_cast<i32>(heading.dst_format & SIZE);
    tasks[section].push_back(task_of(part, src * src_size, rest[0].dst,
                                     intern(heading, std::as_bytes(std::span(lists))), lists.size(),
                                     slots, count - (slots - 1) * team));
    rest = rest.subspan(count);
  }
  return tasks;
}

Tasks Maps::staged_tasks(const Part& part, const Box& tile) {
  Heading heading = part.heading;
  const auto in_stage = stage_strides(tile, static_cast<int>(heading.src_format & SIZE));
  std::vector<Passage> passages;
  // Each side is a copy between that tensor and the stage. Returns its lowest offset.
  const auto add_side = [&](const LoopOrder& order, int64_t Loop::*side, u32 format, i32& slot,
                            i32& stage_slot, u32 Passage::*offset, u32 Passage::*staged) {
    const Spread spread =  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): tile_of saw to it.
        *spread_staged(tile, order, static_cast<int>(format & SIZE), sizes_);
    slot = slot_step(tile, spread, tile.loops[spread.loop].*side);
    stage_slot = slot_step(tile, spread, in_stage[spread.loop]);
    Walk walk;
    for (const size_t k : order) {
      walk.add_loop(k == spread.loop ? spread.step : tile.loops[k].extent,
                    {tile.loops[k].*side, in_stage[k], k == spread.loop});
    }
    const int64_t base = lowest(walk.points, &Point::src);
    passages.resize(std::max(passages.size(), walk.points.size()));
    for (Passage* passage = passages.data(); const Point& at : walk.points) {
      passage->*offset = static_cast<u32>(at.src - base);
      passage++->*staged = static_cast<u32>(slots_at(at, tile, spread) << 16 | at.dst);
    }
    return base;
  };
  const int64_t src = add_side(tile.src_order(), &Loop::src_stride, heading.src_format,
                               heading.src_slot, heading.src_step, &Passage::src, &Passage::fill);
  const int64_t dst = add_side(tile.dst_order(), &Loop::dst_stride, heading.dst_format,
                               heading.dst_slot, heading.dst_step, &Passage::dst, &Passage::drain);
  const u32 map = intern(heading, std::as_bytes(std::span(passages)));
  return {{{}, {}, {task_of(part, src, dst, map, passages.size(), 0, 0)}}};
}

u32 Maps::intern(const Heading& heading, std::span<const std::byte> entries) {
  const size_t start = bytes_.size(), size = sizeof heading + entries.size();
  if (start / map_unit > UINT32_MAX) fail(ErrorCode::memory, "the batch's maps pass 64 GiB");
  bytes_.resize(start + (size + map_unit - 1) / map_unit * map_unit);
  std::memcpy(&bytes_[start], &heading, sizeof heading);
  std::memcpy(&bytes_[start + sizeof heading], entries.data(), entries.size());

  const auto text_at = [&](size_t at) {
    return std::string_view(reinterpret_cast<const char*>(&bytes_[at]), size);
  };
  const size_t hash = std::hash<std::string_view>()(text_at(start));
  for (auto [found, end] = by_hash_.equal_range(hash); found != end; ++found) {
    const size_t at = found->second * map_unit;
    if (at + size > start || text_at(at) != text_at(start)) continue;
    bytes_.resize(start);
    return found->second;
  }
  return by_hash_.emplace(hash, static_cast<u32>(start / map_unit))->second;
}

}  // namespace restride::gpu
