#include "cpu/methods/matrix.h"

#include <cassert>
#include <utility>

#include "core/message.h"
#include "cpu/memory/crowding.h"
#include "cpu/methods/offsets.h"

namespace restride::cpu {
namespace {

using Loops = SmallVector<Loop, 8>;

std::span<const Loop> keep(const Loops& loops, Arena& arena) {
  const std::span<Loop> kept = arena.array<Loop>(loops.size());
  std::ranges::copy(loops, kept.begin());
  return kept;
}

StepList steps_of(std::span<const Loop> loops, int64_t Loop::*side) {
  StepList steps;
  for (const Loop& loop : loops) steps.push_back({loop.extent, loop.*side});
  return steps;
}

}  // namespace

// The columns take one loop after another, until the next would leave the rows short beside them.
Matrix::Matrix(const Nest& nest, int64_t slices, Arena& arena)
    : src_unit(nest.unit_length() * nest.src.size / slices),
      dst_unit(nest.unit_length() * nest.dst.size / slices),
      column_step(src_unit * slices) {
  const size_t first = nest.unit_length() > 1 ? 1 : 0;
  const auto rows_below = [&](size_t end) {
    int64_t rows = 1;
    for (size_t k = first; k < end; ++k) rows *= nest.loops[k].extent;
    return rows;
  };
  size_t end = nest.dense_loops();
  Loops columns;
  for (const uint8_t k : nest.by_src) {
    if (k < first) continue;
    if (nest.loops[k].src_stride != columns_.extent * column_step) break;
    if (k < end && !columns.empty() && rows_below(k) < 4 * columns_.extent) break;
    end = std::min<size_t>(end, k);
    columns.push_back(nest.loops[k]);
    columns_.extent *= nest.loops[k].extent;
  }
  Loops rows;
  if (slices > 1) rows.push_back({slices, src_unit, dst_unit});
  for (size_t k = first; k < end; ++k) rows.push_back(nest.loops[k]);
  rows_.extent = slices * rows_below(end);
  Loops outer;
  for (const uint8_t k : nest.by_src) {
    if (k < std::max(first, end) || std::ranges::count(columns, nest.loops[k]) != 0) continue;
    outer.push_back(nest.loops[k]);
    count_ *= nest.loops[k].extent;
  }
  row_loops_ = keep(rows, arena);
  column_loops_ = keep(columns, arena);
  outer_loops_ = keep(outer, arena);
}

const char* Matrix::refusal(const Tuning& tuning) const {
  if (columns() == 1) return "they are not transposed";
  if (std::max(src_unit, dst_unit) > tuning.long_row_bytes) {
    return "the rows are long enough as they are";
  }
  const bool is_long = rows() >= 8 && rows() * dst_unit >= 2 * line_bytes;
  return is_long ? nullptr : "the destination's runs are too short";
}

void Matrix::cut(const Size& size, int64_t row_granule, int64_t column_granule) {
  const auto cut_to = [](int64_t extent, int64_t wanted, int64_t granule, int64_t most) {
    assert(granule <= most / 2);
    const int64_t even = even_part(extent, std::clamp(wanted, granule, most / 2), 1);
    return Cut(extent, std::max<int64_t>(1, divide_nearest(even, granule)) * granule);
  };
  const int64_t units = size.tile_bytes / src_unit;
  columns_ = cut_to(columns(), units / std::min(rows(), size.height * row_granule), column_granule,
                    most_tile_columns);
  rows_ = cut_to(rows(), units / columns_.usual(), row_granule, most_tile_rows);

  // Tiles go in the source's order, in which the rows count as the loop where they are cut.
  const Loop* loop = row_loops_.data();
  for (int64_t inner = loop->extent; inner <= rows_.size && loop != &row_loops_.back();) {
    inner *= (++loop)->extent;
  }
  faster_loops_ = std::ranges::count_if(outer_loops_, [loop](const Loop& outer) {
    return outer.src_stride != 0 && std::abs(outer.src_stride) < std::abs(loop->src_stride);
  });
}

bool Matrix::is_in_phase() const {
  const auto are_multiples = [](std::span<const Loop> loops, int64_t bytes) {
    return std::ranges::all_of(loops,
                               [bytes](const Loop& loop) { return loop.dst_stride % bytes == 0; });
  };
  return line_bytes % dst_unit == 0 && are_multiples(column_loops_, line_bytes) &&
         are_multiples(outer_loops_, dst_unit);
}

int64_t Matrix::successor() const {
  int64_t distance = 1;
  for (const Loop& loop : column_loops_) {
    if (loop.dst_stride == rows() * dst_unit) return distance;
    distance *= loop.extent;
  }
  return 0;
}

Matrix::Place Matrix::place_of(const Tile& tile) const {
  int64_t index = tile.index;
  const auto take = [&index](int64_t count) { return std::exchange(index, index / count) % count; };
  const auto part_of = [&](const Cut& cut) {
    const int64_t part = take(cut.count);
    return Range{cut.start(part), cut.start(part + 1)};
  };
  Place place{.src = tile.src, .dst = tile.dst, .rows = {}, .columns = part_of(columns_)};
  const auto step = [&](std::span<const Loop> loops) {
    for (const Loop& loop : loops) {
      const int64_t i = take(loop.extent);
      place.src += i * loop.src_stride;
      place.dst += i * loop.dst_stride;
    }
  };
  step(outer_loops_.first(faster_loops_));
  place.rows = part_of(rows_);
  step(outer_loops_.subspan(faster_loops_));
  place.src += place.columns.first * column_step;
  return place;
}

std::span<const int64_t> Matrix::list_rows(Range range, Workspace& workspace) const {
  assert(range.size() <= Workspace::table_entries * 3 / 4);
  const std::span offsets(workspace.tables, range.size());
  const int64_t before_end = std::min(range.end, rows()) - range.first;
  list_offsets(row_loops_, &Loop::src_stride, range.first, offsets.first(before_end));
  list_offsets(row_loops_, &Loop::src_stride, 0, offsets.subspan(before_end));
  return offsets;
}

std::span<const int64_t> Matrix::list_columns(Range range, Workspace& workspace) const {
  assert(range.size() <= Workspace::table_entries / 4);
  const std::span offsets = std::span(workspace.tables).last(range.size());
  list_offsets(column_loops_, &Loop::dst_stride, range.first, offsets);
  return offsets;
}

void Matrix::fetch_rows(const Place& place, Range range, Workspace& workspace) const {
  const int64_t bytes = place.columns.size() * column_step;
  // The slices of a row are fetched as one.
  const int64_t slices = this->slices();
  const std::span<const Loop> loops = whole_row_loops();
  // Along such a loop the rows touch, and its steps are one run.
  const auto touching = std::ranges::find(loops, bytes, &Loop::src_stride);
  int64_t inner = 1;
  for (const Loop& loop : std::span(loops.begin(), touching)) inner *= loop.extent;
  const bool joins = touching != loops.end() && 2 * inner * slices <= range.size();
  const auto add = [&](int64_t first, int64_t count, int64_t length) {
    list_offsets(loops, &Loop::src_stride, first, std::span(workspace.tables, count));
    workspace.footprint.add(place.src, workspace.tables, count, length);
  };
  const auto fetch = [&](int64_t first, int64_t end) {
    first /= slices;
    end = divide_up(end, slices);
    if (!joins) return add(first, end - first, bytes);
    // The inner rows before `first` start a step later, and those before `end` end a step later.
    const auto [low, high] = std::minmax({first % inner, end % inner});
    for (const Range group : {Range{0, low}, Range{low, high}, Range{high, inner}}) {
      const int64_t end_step = end / inner + (group.first < end % inner);
      int64_t step = first / inner + (group.first < first % inner);
      for (int64_t steps = 0; step < end_step && group.size() > 0; step += steps) {
        steps = std::min(end_step - step, touching->extent - step % touching->extent);
        add(step * inner + group.first, group.size(), steps * bytes);
      }
    }
  };
  fetch(range.first, std::min(range.end, rows()));
  if (range.end > rows()) fetch(0, range.end - rows());
}

Traffic Matrix::traffic(const Machine& machine, int64_t strip_rows, int64_t strip_columns,
                        int64_t overlap) const {
  const int64_t slices = this->slices();
  const Loop& row = whole_row_loops()[0];
  const Loop& column = column_loops_[0];
  const double all_columns = static_cast<double>(count_) * columns();
  const double tile_rows = static_cast<double>(rows()) / rows_.count;
  const double row_bytes = static_cast<double>(columns()) / columns_.count * column_step;
  strip_rows = std::min(strip_rows, rows_.usual());
  strip_columns = std::min(strip_columns, columns_.usual());

  Traffic traffic{.tiles = static_cast<double>(tile_count()),
                  .strips = all_columns * rows() / strip_rows / strip_columns};
  int64_t touching = 1;
  for (int64_t steps = divide_up(rows_.usual(), slices); const Loop& loop : whole_row_loops()) {
    if (loop.src_stride == columns_.usual() * column_step && steps >= 2)
      touching = std::min(steps, loop.extent);
    steps /= loop.extent;
  }
  Side& src = traffic.src;
  src.runs = traffic.tiles * (tile_rows + overlap) / slices / touching;
  src.lines = src.runs * lines_of(touching * row_bytes);
  const int64_t joined =
      strip_columns * column_step == row.src_stride ? std::min(strip_rows, touching) : 1;
  src.strip_runs = traffic.strips * (strip_rows + overlap) / slices / joined;
  src.strip_lines = src.strip_runs * lines_of(joined * strip_columns * column_step);
  src.l2_crowding = crowding(machine.l2, steps_of(whole_row_loops(), &Loop::src_stride),
                             divide_up(rows_.usual(), slices), columns_.usual() * column_step);
  src.l1_crowding = row_crowding(machine.l1, std::clamp<int64_t>(32 / src_unit, 1, 16));
  Side& dst = traffic.dst;
  dst.runs = all_columns * rows_.count;
  dst.lines = dst.runs * lines_of(tile_rows * dst_unit);
  dst.strip_runs = all_columns * rows() / strip_rows;
  dst.strip_lines = all_columns * rows() * dst_unit / line_bytes;
  dst.l2_crowding = crowding(machine.l2, steps_of(column_loops_, &Loop::dst_stride),
                             columns_.usual(), rows_.usual() * dst_unit);
  traffic.offsets = traffic.tiles * (rows_.usual() + columns_.usual());
  traffic.joints = all_columns;
  dst.channel_crowding = channel_crowding(column.dst_stride);
  src.channel_crowding = channel_crowding(row.src_stride);
  return traffic;
}

double Matrix::row_crowding(const Cache& cache, int64_t rows) const {
  return crowding(cache, steps_of(whole_row_loops(), &Loop::src_stride), rows, 0);
}

double Matrix::lost_share(bool starts_come_last) const {
  const int64_t distance = successor();
  if (distance == 0) return 1;
  const auto follows = [this](const Loop& loop) { return loop.dst_stride == rows() * dst_unit; };
  // The last column along the successor's loop is followed by one that may be anywhere.
  const double last = 1.0 / std::ranges::find_if(column_loops_, follows)->extent;
  auto waiting = static_cast<double>(distance);
  if (!starts_come_last && rows_.count > 1) {
    waiting = static_cast<double>(columns());
    for (const Loop& loop : outer_loops_.first(faster_loops_)) waiting *= loop.extent;
  }
  return last + (1 - last) * Joints::lost_share(waiting);
}

std::string Matrix::describe(int64_t strip_rows, int64_t strip_columns) const {
  return concat("as ", rows(), " rows by ", columns(), " columns, in tiles of ", rows_.usual(),
                " by ", columns_.usual(), " and strips of ", std::min(strip_rows, rows_.usual()),
                " by ", std::min(strip_columns, columns_.usual()));
}

}  // namespace restride::cpu
