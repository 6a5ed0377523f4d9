#include "cpu/methods/matrix.h"

#include <cassert>
#include <utility>

#include "cpu/memory/crowding.h"
#include "cpu/methods/offsets.h"
#include "restride/detail/message.h"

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

bool are_multiples(std::span<const Loop> loops, int64_t Loop::*side, int64_t bytes) {
  return std::ranges::all_of(loops, [&](const Loop& loop) { return loop.*side % bytes == 0; });
}

}  // namespace

// The columns take one loop after another, until the next would leave the rows short beside them.
Matrix::Matrix(const Nest& nest, int64_t slices, Arena& arena)
    : src_unit(nest.src_unit_bytes() / slices),
      dst_unit(nest.dst_unit_bytes() / slices),
      column_step(src_unit * slices) {
  const size_t first = nest.unit_length() > 1 ? 1 : 0;
  const auto rows_below = [&](size_t end) {
    int64_t rows = 1;
    for (size_t k = first; k < end; ++k) rows *= nest.loops[k].extent;
    return rows;
  };
  size_t end = nest.dense_loops();
  Loops columns;
  LoopOrder taken;
  for (const uint8_t k : nest.by_src) {
    if (k < first) continue;
    Loop loop = nest.loops[k];
    if (std::abs(loop.src_stride) != columns_.extent * column_step) break;
    if (k < end && !columns.empty() && rows_below(k) < 4 * columns_.extent) break;
    end = std::min<size_t>(end, k);
    if (loop.src_stride < 0) {  // Walk it from its other end.
      src_origin_ += (loop.extent - 1) * loop.src_stride;
      dst_origin_ += (loop.extent - 1) * loop.dst_stride;
      loop = {loop.extent, -loop.src_stride, -loop.dst_stride};
    }
    columns.push_back(loop);
    taken.push_back(k);
    columns_.extent *= loop.extent;
  }
  Loops rows;
  if (slices > 1) rows.push_back({slices, src_unit, dst_unit});
  for (size_t k = first; k < end; ++k) rows.push_back(nest.loops[k]);
  rows_.extent = slices * rows_below(end);
  Loops outer;
  for (const uint8_t k : nest.by_src) {
    if (k < std::max(first, end) || std::ranges::count(taken, k) != 0) continue;
    outer.push_back(nest.loops[k]);
    count_ *= nest.loops[k].extent;
  }
  int64_t run = columns_.extent * column_step;
  for (const uint8_t k : nest.by_src) {
    if (k >= first && k < end && nest.loops[k].src_stride == run) run *= nest.loops[k].extent;
  }
  is_one_run_ = run == rows_.extent * columns_.extent * src_unit;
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
  follows_src_lines_ = 16 % column_step == 0 && columns_.usual() * column_step >= 4 * line_bytes &&
                       columns() * column_step >= 8 * line_bytes &&
                       columns_.size * column_step % line_bytes == 0 &&
                       are_multiples(row_loops_, &Loop::src_stride, line_bytes);

  // Tiles go in the source's order, in which the rows count as the loop where they are cut.
  const Loop* loop = row_loops_.data();
  for (int64_t inner = loop->extent; inner <= rows_.size && loop != &row_loops_.back();) {
    inner *= (++loop)->extent;
  }
  faster_loops_ = std::ranges::count_if(outer_loops_, [loop](const Loop& outer) {
    return outer.src_stride != 0 && std::abs(outer.src_stride) < std::abs(loop->src_stride);
  });
}

void Matrix::find_deck(int64_t tile_bytes) {
  if (outer_loops_.empty() || !is_one_run_ || !has_one_dst_run() || is_cut()) return;
  const auto [count, src_step, dst_step] = deck_loop();
  const int64_t units = rows() * columns();
  if (src_step != units * src_unit || dst_step != units * dst_unit) return;
  deck_ = Cut(count, even_part(count, std::max<int64_t>(1, tile_bytes / src_step), 1));
}

bool Matrix::is_in_phase() const {
  return line_bytes % dst_unit == 0 &&
         are_multiples(column_loops_, &Loop::dst_stride, line_bytes) &&
         are_multiples(outer_loops_, &Loop::dst_stride, dst_unit);
}

Succession Matrix::succession() const {
  int64_t distance = 1;
  for (const Loop& loop : column_loops_) {
    if (loop.dst_stride == rows() * dst_unit) return {distance, distance * loop.extent};
    distance *= loop.extent;
  }
  return {distance, distance};
}

// Tables that are large beside the item take longer to read than to list.
bool Matrix::keeps_tables() const {
  const int64_t bytes = count_ * rows() * columns() * src_unit;
  return rows() + columns() <= std::min(most_tile_rows, bytes / 32);
}

void Matrix::prepare(int64_t wrap, Arena& arena) {
  wrap_ = wrap;
  if (column_loops_.size() == 1 || keeps_tables()) {
    column_table_ = arena.array<int64_t>(column_loops_.size() == 1 ? widest_tile() : columns());
    list_offsets(column_loops_, &Loop::dst_stride, 0, column_table_);
  }
  if (!keeps_tables()) return;
  row_table_ = arena.array<int64_t>(rows() + std::min(rows(), divide_up(line_bytes, dst_unit)));
  write_rows(0, wrap_, row_table_);
}

const int64_t* Matrix::list_link(int64_t count, Arena& arena) const {
  const std::span<int64_t> offsets = arena.array<int64_t>(2 * count);
  write_rows(rows() - count, 0, offsets);
  const int64_t back = deck_loop().src_stride - (columns() - 1) * column_step;
  for (int64_t& offset : offsets.first(count)) offset -= back;
  return offsets.data();
}

Matrix::Place Matrix::place_of(const Tile& tile) const {
  int64_t index = tile.index;
  const auto take = [&index](int64_t count) {
    if (count == 1) return int64_t{0};
    return index < count ? std::exchange(index, 0) : std::exchange(index, index / count) % count;
  };
  const auto part_of = [&](const Cut& cut) {
    const int64_t part = take(cut.count);
    return Range{cut.start(part), cut.start(part + 1)};
  };
  Place place{tile.src + src_origin_, tile.dst + dst_origin_, {}, {}};
  if (goes_down_) place.rows = part_of(rows_);
  place.columns = part_of(columns_);
  const auto deal = [&] {
    const auto [first, end] = part_of(deck_);
    place.depth = end - first;
    place.starts_deck = first == 0;
    place.ends_deck = end == deck_.extent;
    return first;
  };
  const auto step = [&](std::span<const Loop> loops) {
    for (const Loop& loop : loops) {
      const int64_t i = deck_length() > 1 && &loop == &deck_loop() ? deal() : take(loop.extent);
      place.src += i * loop.src_stride;
      place.dst += i * loop.dst_stride;
    }
  };
  step(outer_loops_.first(faster_loops_));
  if (!goes_down_) place.rows = part_of(rows_);
  step(outer_loops_.subspan(faster_loops_));
  const int64_t shift = columns_to_line(place.src);
  if (place.columns.first > 0) place.columns.first += shift;
  if (place.columns.end < columns()) place.columns.end += shift;
  return place;
}

void Matrix::write_rows(int64_t first, int64_t wrap, std::span<int64_t> offsets) const {
  const int64_t before_end = std::min(std::ssize(offsets), rows() - first);
  list_offsets(row_loops_, &Loop::src_stride, first, offsets.first(before_end));
  if (before_end == std::ssize(offsets)) return;
  list_offsets(row_loops_, &Loop::src_stride, 0, offsets.subspan(before_end));
  for (int64_t& offset : offsets.subspan(before_end)) offset += wrap * column_step;
}

std::span<const int64_t> Matrix::list_rows(Range range, Workspace& workspace) const {
  if (range.end <= std::ssize(row_table_)) return row_table_.subspan(range.first, range.size());
  assert(range.size() <= Workspace::table_entries * 3 / 4);
  const std::span offsets(workspace.tables, range.size());
  write_rows(range.first, wrap_, offsets);
  return offsets;
}

Matrix::Starts Matrix::list_columns(const Place& place, Workspace& workspace) const {
  const auto [first, end] = place.columns;
  if (column_loops_.size() == 1) {
    return {place.dst + first * column_loops_[0].dst_stride, column_table_.data()};
  }
  if (!column_table_.empty()) return {place.dst, &column_table_[first]};
  assert(end - first <= Workspace::table_entries / 4);
  const std::span offsets = std::span(workspace.tables).last(end - first);
  list_offsets(column_loops_, &Loop::dst_stride, first, offsets);
  return {place.dst, offsets.data()};
}

void Matrix::fetch(const Place& place, Range rows, Range columns, Workspace& workspace) const {
  if (!workspace.footprint.fetches_lines) return;
  const std::byte* const src = place.src + columns.first * column_step;
  const int64_t bytes = columns.size() * column_step;
  if (is_one_run_ && rows.size() == this->rows() && columns.size() == this->columns()) {
    return workspace.footprint.add(src, place.depth * rows.size() * columns.size() * src_unit);
  }
  // The slices of a row are fetched as one.
  const int64_t slices = this->slices();
  const int64_t first = rows.first / slices;
  const int64_t end = divide_up(rows.end, slices);
  const std::span<const Loop> loops = whole_row_loops();
  const auto add = [&](int64_t first, int64_t count, int64_t length) {
    list_offsets(loops, &Loop::src_stride, first, std::span(workspace.tables, count));
    workspace.footprint.add(src, workspace.tables, count, length);
  };
  // Along such a loop the rows touch, and its steps are one run.
  const auto touching = std::ranges::find(loops, bytes, &Loop::src_stride);
  int64_t inner = 1;
  for (const Loop& loop : std::span(loops.begin(), touching)) inner *= loop.extent;
  if (touching == loops.end() || 2 * inner > end - first) return add(first, end - first, bytes);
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
}

void Matrix::fetch_dst(const Place& place, Range rows, bool streams, Workspace& workspace) const {
  Footprint& footprint = workspace.footprint;
  const int64_t step = this->rows() * dst_unit;
  if (rows.size() >= this->rows() && has_one_dst_run()) {
    std::byte* const start = place.dst + place.columns.first * step;
    const int64_t bytes = (place.depth * place.columns.size() - 1) * step + rows.size() * dst_unit;
    streams ? footprint.touch_pages(start, bytes) : footprint.add(start, bytes);
  } else if (!streams) {
    const auto [base, offsets] = list_columns(place, workspace);
    footprint.add(base + rows.first * dst_unit, offsets, place.columns.size(),
                  rows.size() * dst_unit);
  }
}

Traffic Matrix::traffic(const Machine& machine, int64_t strip_rows, int64_t strip_columns,
                        int64_t overlap) const {
  const int64_t slices = this->slices();
  const Loop& row = whole_row_loops()[0];
  const Loop& column = column_loops_[0];
  const double all_columns = static_cast<double>(count_) * columns();
  const double parts = static_cast<double>(count_) * rows_.count * columns_.count;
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
  src.runs = parts * (tile_rows + overlap) / slices / touching;
  src.lines = src.runs * lines_of(touching * row_bytes);
  if (is_one_run_ && !is_cut()) {
    src.runs = traffic.tiles;
    src.lines = src.runs * lines_of(all_columns * rows() * src_unit / src.runs);
  }
  const int64_t joined =
      strip_columns * column_step == row.src_stride ? std::min(strip_rows, touching) : 1;
  src.strip_runs = traffic.strips * (strip_rows + overlap) / slices / joined;
  src.strip_lines = src.strip_runs * lines_of(joined * strip_columns * column_step);
  // Narrow strips come back to each line, and find it in L1 if the tile is small.
  if (2 * tile_rows * row_bytes <= static_cast<double>(slices * machine.l1.bytes)) {
    const double once = parts * tile_rows / slices * lines_of(row_bytes);
    src.strip_lines = std::min(src.strip_lines, once);
  }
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
  const int64_t listed = rows_.usual() + (column_loops_.size() == 1 ? 0 : columns_.usual());
  traffic.offsets = keeps_tables() ? 0 : parts * listed;
  traffic.joints = all_columns;
  // An item below a huge page's size most likely lies on small pages, which scatter its lines.
  const bool is_scattered = all_columns * rows() * dst_unit < huge_page_bytes;
  dst.channel_crowding = channel_crowding(column.dst_stride) * (is_scattered ? 0.7 : 1);
  dst.aliasing = aliasing(column.dst_stride);
  src.channel_crowding = channel_crowding(row.src_stride);
  return traffic;
}

double Matrix::column_crowding(const Cache& cache, int64_t columns) const {
  return crowding(cache, steps_of(column_loops_, &Loop::dst_stride), columns, 0);
}

double Matrix::row_crowding(const Cache& cache, int64_t rows) const {
  return crowding(cache, steps_of(whole_row_loops(), &Loop::src_stride), rows, 0);
}

double Matrix::lost_share() const {
  const auto [distance, period] = succession();
  // The last columns of a group are followed by ones that may be anywhere.
  const double last = static_cast<double>(distance) / period;
  auto waiting = static_cast<double>(distance);
  if (rows_.count > 1 && goes_down_) {
    waiting += static_cast<double>(columns_.usual());
  } else if (rows_.count > 1) {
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
