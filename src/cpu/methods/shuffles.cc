#include "cpu/methods/shuffles.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>
#include <vector>

#include "cpu/methods/offsets.h"
#include "cpu/methods/parts.h"

namespace restride::cpu {
namespace {

constexpr int64_t most_lanes = sizeof(ShuffleStep::from);

int64_t points_of(std::span<const Loop> loops) {
  int64_t points = 1;
  for (const Loop& loop : loops) points *= loop.extent;
  return points;
}

}  // namespace

ShufflePlan::ShufflePlan(std::span<const Loop> loops, int64_t unit, ShuffleVector vector,
                         bool slides)
    : vector_bytes_(vector.bytes), lane_bytes_(vector.lane_bytes) {
  if (unit > lane_bytes_) loops_.push_back({unit / lane_bytes_, lane_bytes_, lane_bytes_});
  for (const Loop& loop : loops) loops_.push_back(loop);
  for (const Loop& loop : loops_) cell_.push_back({1, loop.src_stride, loop.dst_stride});
  slides ? choose_slide() : choose_cell();
}

void ShufflePlan::choose_cell() {
  // A larger cell has a longer program, and a smaller one a longer table of its places.
  grow_along_dst(
      std::clamp(points_of(loops_) * lane_bytes_ / 32, vector_bytes_, 8 * vector_bytes_));
  if (!find_src_run(true)) return;

  int64_t lanes = 1;
  for (const Loop& loop : cell_) {
    if (loop.extent > 1 && loop.dst_stride != lanes * lane_bytes_) break;
    lanes *= loop.extent;
  }
  if (lanes * lane_bytes_ >= vector_bytes_) run_lanes_ = lanes;
}

void ShufflePlan::choose_slide() {
  int64_t period = lane_bytes_;
  size_t k = 0;
  for (;; period *= loops_[k++].extent) {
    if (k == loops_.size() || loops_[k].dst_stride != period) return;
    cell_[k].extent = loops_[k].extent;
    if (period * loops_[k].extent > vector_bytes_) break;
  }
  const Loop& row = loops_[k];
  const int64_t most = vector_bytes_ / period;
  if (row.src_stride == 0 || row.extent < 4 * most || !find_src_run(false)) return;

  // Fewer periods may save a step, or keep the stores from odd addresses. Those of less than a line
  // take Zen 3 and Zen 5 as long as three steps.
  const auto time_of = [&](const Slide& slide) {
    const bool is_odd = vector_bytes_ < line_bytes && slide.lanes * lane_bytes_ % 4 != 0;
    return static_cast<double>(slide.steps + (is_odd ? 4 : 1)) / static_cast<double>(slide.lanes);
  };
  const int64_t within_loads = (vector_bytes_ - 1) / std::abs(row.src_stride);
  for (int64_t last = 0; const int64_t periods :
                         {most, most & -2, most & -4, most - 1, within_loads + 1, within_loads}) {
    if (periods < 1 || periods > most || periods == std::exchange(last, periods)) continue;
    ShuffleStep steps[most_lanes];
    const int64_t lanes = periods * period / lane_bytes_;
    Reach loaded{INT64_MAX, INT64_MIN};
    Slide slide{lanes, 1 + (row.extent * period - vector_bytes_) / (periods * period),
                periods * row.src_stride, compile(0, lanes, steps, &loaded)};
    if (within_run_[k].src_stride != 0) {
      const int64_t room = row.src_stride > 0 ? run_.high - loaded.high : loaded.low - run_.low;
      slide.count = std::min(slide.count, 1 + room / std::abs(slide.src_step));
    }
    // The rest of the row has no other planes to share its steps with.
    if (slide.steps > GatherShape::most_slid_steps || 4 * slide.count * periods < 3 * row.extent)
      continue;
    if (slide_.count == 0 || time_of(slide) < time_of(slide_)) slide_ = slide;
  }
  if (slide_.count != 0) run_lanes_ = points_of(cell_);
}

// To whole vectors where that is a small step, since the last of a run overlaps the one before it.
void ShufflePlan::grow_along_dst(int64_t wanted_bytes) {
  int64_t bytes = lane_bytes_;
  for (size_t k = 0; k < loops_.size() && loops_[k].dst_stride == bytes; ++k) {
    const int64_t whole = vector_bytes_ / std::gcd(bytes, vector_bytes_);
    const int64_t wanted = std::min(divide_up(wanted_bytes, whole * bytes) * whole,
                                    divide_up(8 * vector_bytes_, bytes));
    const int64_t extent = loops_[k].extent;
    cell_[k].extent = 4 * wanted > extent && extent % wanted != 0 ? extent : wanted;
    if (cell_[k].extent < extent) return;
    bytes *= extent;
  }
}

// A load must stay within one run of the source, whose gaps are too short to hide a page.
bool ShufflePlan::find_src_run(bool may_grow) {
  LoopOrder order(loops_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [this](size_t k) { return std::abs(loops_[k].src_stride); });
  within_run_ = cell_;
  run_ = {0, lane_bytes_};
  for (const size_t k : order) {
    const int64_t stride = loops_[k].src_stride;
    const int64_t bytes = run_.high - run_.low;
    if (stride == 0 || std::abs(stride) >= bytes + line_bytes) {
      within_run_[k].src_stride = 0;
      continue;
    }
    if (may_grow && bytes < vector_bytes_) {
      const int64_t needed = divide_up(vector_bytes_ - bytes, std::abs(stride)) + 1;
      cell_[k].extent = std::clamp(needed, cell_[k].extent, loops_[k].extent);
      within_run_[k].extent = cell_[k].extent;
    }
    (stride < 0 ? run_.low : run_.high) += (cell_[k].extent - 1) * stride;
  }
  return run_.high - run_.low >= vector_bytes_;
}

int64_t ShufflePlan::vectors() const {
  return points_of(cell_) / run_lanes_ *
         divide_up((run_lanes_ - slide_.count * slide_.lanes) * lane_bytes_, vector_bytes_);
}

size_t ShufflePlan::compile_vector(int64_t vector, ShuffleStep* steps) const {
  const int64_t lanes = vector_bytes_ / lane_bytes_;
  const int64_t in_run = divide_up(run_lanes_, lanes);
  const int64_t within = slide_.count * slide_.lanes + vector % in_run * lanes;
  return compile(vector / in_run * run_lanes_ + std::min(within, run_lanes_ - lanes), lanes, steps);
}

// Each step loads from the lowest lane that is still missing. Returns how many there are, and adds
// to `loaded` where in their runs they load.
size_t ShufflePlan::compile(int64_t first, int64_t lanes, ShuffleStep* steps, Reach* loaded) const {
  // The lanes that are missing, and where the source has them.
  uint8_t missing[most_lanes];
  int64_t offsets[most_lanes] = {};
  std::iota(missing, missing + lanes, 0);
  list_offsets(cell_, &Loop::src_stride, first, std::span(offsets, lanes));

  const int lane_shift = std::countr_zero<uint64_t>(lane_bytes_);
  size_t count = 0;
  int64_t lowest = *std::min_element(offsets, offsets + lanes);
  for (int64_t left = lanes; left > 0;) {
    const int64_t lane = first + missing[std::find(offsets, offsets + left, lowest) - offsets];
    const int64_t room = run_.high - offset_of(within_run_, &Loop::src_stride, lane);
    const int64_t start = lowest - std::max<int64_t>(0, vector_bytes_ - room);
    const int64_t end = start + vector_bytes_;
    if (const int64_t high = run_.high - room + end - lowest; loaded != nullptr) {
      *loaded = {std::min(loaded->low, high - vector_bytes_), std::max(loaded->high, high)};
    }
    ShuffleStep& step = steps[count++];
    step.src = start;
    step.dst = ShuffleStep::unfinished;
    std::ranges::fill(step.from, ShuffleStep::none);
    lowest = INT64_MAX;
    for (int64_t i = 0, were_left = std::exchange(left, 0); i < were_left; ++i) {
      if (const int64_t offset = offsets[i]; offset < end) {
        step.from[missing[i]] = static_cast<int8_t>((offset - start) >> lane_shift);
      } else {
        lowest = std::min(lowest, offset);
        offsets[left] = offset;
        missing[left++] = missing[i];
      }
    }
  }
  steps[count - 1].dst = offset_of(cell_, &Loop::dst_stride, first);
  return count;
}

GatherShape ShufflePlan::shape(int64_t samples) const {
  GatherShape shape{.kind = GatherShape::Kind::shuffling,
                    .vector_bytes = static_cast<int8_t>(vector_bytes_),
                    .slid_steps = static_cast<int8_t>(slide_.steps),
                    .slides = static_cast<int32_t>(slide_.count),
                    .unit = lane_bytes_,
                    .planes = 1,
                    .src_step = slide_.src_step,
                    .dst_step = slide_.lanes * lane_bytes_};
  for (size_t k = 0; k < loops_.size(); ++k) {
    shape.planes *= divide_up(loops_[k].extent, cell_[k].extent);
  }
  shape.columns = vectors();
  ShuffleStep steps[most_lanes];
  samples = std::min(samples, shape.columns);
  for (int64_t i = 0; i < samples; ++i) {
    shape.rows +=
        static_cast<int64_t>(compile_vector((2 * i + 1) * shape.columns / (2 * samples), steps));
  }
  if (samples > 0) shape.rows = shape.rows * shape.columns / samples;
  return shape;
}

GatherShape ShufflePlan::build(Arena& arena) const {
  GatherShape shape = this->shape(0);
  const int64_t step_bytes = ShuffleStep::bytes_for(vector_bytes_ / lane_bytes_);
  std::vector<std::byte> kept;
  ShuffleStep steps[most_lanes];
  const auto keep = [&](size_t count) {
    for (const ShuffleStep& step : std::span(steps, count)) {
      const auto* const bytes = reinterpret_cast<const std::byte*>(&step);
      kept.insert(kept.end(), bytes, bytes + step_bytes);
    }
  };
  if (slide_.count != 0) keep(compile(0, slide_.lanes, steps));
  for (int64_t vector = 0; vector < shape.columns; ++vector) keep(compile_vector(vector, steps));
  const std::span program = arena.array<std::byte>(kept.size());
  std::ranges::copy(kept, program.begin());
  shape.program = program.data();
  shape.rows = std::ssize(program) / step_bytes - shape.slid_steps;

  const auto list_cells = [&](int64_t Loop::*side) {
    Offsets offsets(arena.array<int64_t>(shape.planes));
    for (size_t k = 0; k < loops_.size(); ++k) {
      offsets.add_parts(loops_[k].extent, cell_[k].extent, loops_[k].*side);
    }
    return offsets.data();
  };
  shape.plane_src = list_cells(&Loop::src_stride);
  shape.plane_dst = list_cells(&Loop::dst_stride);
  return shape;
}

}  // namespace restride::cpu
