#include "cpu/methods/strip.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "cpu/kernels/channels.h"
#include "cpu/memory/crowding.h"
#include "cpu/methods/offsets.h"
#include "cpu/methods/parts.h"
#include "cpu/methods/shuffle_search.h"

namespace restride::cpu {
namespace {

// The steps that make it worth starting the inner loop of a strided gather.
constexpr int64_t long_enough = 16;
// Any L1 keeps so much while other lines pass through it.
constexpr int64_t kept_bytes = 24 << 10;

// True if the source's lines along this loop share so few sets of L1 that it cannot hold them.
bool is_evicted(const Loop& loop) {
  constexpr int64_t ways = 8;
  return loop.src_stride != 0 &&
         loop.extent * std::gcd(loop.src_stride, least_page) > ways * least_page;
}

int64_t room_in_l1(const Problem& problem) { return problem.tuning.machine.l1.bytes / 4 * 3; }

}  // namespace

bool weaves(const Problem& problem, Path path) {
  const Nest& nest = problem.nest;
  const int64_t unit = nest.src_unit_bytes();
  // From a line on, rows are mostly better not gathered at all than gathered into the buffer.
  const bool suits_path = path == Path::unbuffered || (path == Path::buffered && unit < line_bytes);
  if (!problem.tuning.profile.weaves_rows || !suits_path || !GatherShape::suits_weave(unit) ||
      nest.loops.size() < 3 || std::abs(nest.loops[nest.by_src[1]].src_stride) != unit) {
    return false;
  }
  const bool writes_in_order =
      nest.by_src[1] == 2 && nest.loops[1].extent <= GatherShape::woven_rows;
  return unit <= 4 * line_bytes ? problem.is_near() || writes_in_order
                                : problem.is_in_l2() && writes_in_order;
}

void Strip::lead(const std::byte* src, std::byte* dst, Workspace& workspace) const {
  const int64_t run_bytes = run_length * dst_step;
  Footprint& footprint = workspace.footprint;
  footprint.clear(least_page, {.lines = Into::l1});
  footprint.fetches_lines = true;
  footprint.add(dst + dst_lead, run_dst, run_count, run_bytes);
  Prefetcher prefetcher = footprint.prefetcher(run_count * run_bytes);
  gather(shape, src, dst, prefetcher);
}

StripPlan::StripPlan(const Nest& nest, const Box& box, Path path, const Kernels& kernels,
                     Conditions conditions)
    : src_size_(nest.src.size), conditions_(conditions) {
  strip_.path = path;
  if (path == Path::ungathered && nest.loops[0].src_stride != nest.src.size) {
    strip_.src_step = nest.loops[0].src_stride;
  }
  lay_out_runs(nest, box);
  if (path == Path::ungathered) return;

  find_unit();
  GatherShape& shape = strip_.shape;
  const bool steps = path == Path::unbuffered && nest.has_stepped_rows() && box == nest.whole() &&
                     nest.count * src_size_ <= conditions.stepped_bytes;
  // In the caches, passes across the rows are faster if those are very short, or the units wide.
  const bool collects = nest.has_spaced_rows() && box[0] == nest.loops[0].extent &&
                        (conditions.is_cold || (src_size_ < 16 && box[0] >= 8));
  if (steps || collects || !choose_transpose()) choose_strided(collects);
  shape.planes = 1;
  for (const GatherLoop& loop : loops_) {
    if (loop.role == Role::plane) shape.planes *= loop.extent;
  }
  kernel_ = kernels.gather_for(shape);
  try_shuffles(kernels);
  strip_.gather = kernel_.gather;
}

StripPlan::StripPlan(const Problem& problem, const Box& box, Path path)
    : StripPlan(problem.nest, box, path, problem.kernels,
                {.is_cold = problem.has_cold_source(),
                 .is_in_l1 = problem.batch_bytes <= room_in_l1(problem),
                 .is_in_l2 = problem.is_in_l2(),
                 .stepped_bytes = problem.tuning.small_stepped_bytes,
                 .led_bytes = path == Path::unbuffered && problem.tuning.profile.leading_bytes != 0
                                  ? room_in_l1(problem)
                                  : 0,
                 .l1 = path == Path::unbuffered && problem.tuning.profile.descends_aliased_columns
                           ? &problem.tuning.machine.l1
                           : nullptr,
                 .weaves = weaves(problem, path),
                 .streak = path == Path::unbuffered ? problem.streak : 1}) {
  const bool unrolls = path == Path::unbuffered && problem.tuning.profile.runs.in_half_lines;
  if (unrolls && kernel_.unrolled != nullptr) strip_.gather = kernel_.gather = kernel_.unrolled;
}

// A run takes the innermost loops for as long as the destination is evenly spaced. In the buffer,
// runs lie in the destination's order.
void StripPlan::lay_out_runs(const Nest& nest, const Box& box) {
  const Path path = strip_.path;
  strip_.dst_step = nest.loops[0].dst_stride;
  strip_.run_length = strip_.run_count = 1;
  int64_t stride = src_size_;
  const size_t repeating = path == Path::buffered ? nest.repeating_loop() : 0;
  for (size_t k = 0; k < box.size(); ++k) {
    if (box[k] == 1) continue;
    const Loop& loop = nest.loops[k];
    if (k != 0 && k == repeating) {
      // What is inside it is gathered once, and written from there each time.
      if (run_loops_.empty()) stride = buffer_pitch(stride);
      run_loops_.push_back({box[k], 0, loop.dst_stride});
      strip_.run_count *= box[k];
      continue;
    }
    const bool in_run =
        run_loops_.empty() && (k == 0 || path != Path::ungathered) &&
        loop.dst_stride - strip_.dst_step == (strip_.run_length - 1) * strip_.dst_step;
    if (in_run) {
      strip_.run_length *= box[k];
    } else {
      if (run_loops_.empty()) stride = buffer_pitch(stride);
      run_loops_.push_back(
          {box[k], path == Path::buffered ? stride : loop.src_stride, loop.dst_stride});
      strip_.run_count *= box[k];
    }
    const int64_t to = path == Path::buffered ? stride : loop.dst_stride;
    loops_.push_back({{box[k], loop.src_stride, to}, Role::plane});
    stride *= box[k];
  }
  if (path == Path::buffered) buffer_bytes_ = stride;
}

void StripPlan::follow_source() {
  std::ranges::sort(run_loops_, {}, [](const Loop& loop) { return std::abs(loop.src_stride); });
}

// True if the gather writes many runs side by side.
bool StripPlan::crosses_runs() const {
  const GatherShape& shape = strip_.shape;
  return shape.kind == GatherShape::Kind::transposing && shape.columns > 4 && !kernel_.descends;
}

void StripPlan::lead_by(int64_t step, bool fetches_all) {
  if (kernel_.leads) {
    strip_.shape.next_dst = step;
  } else if (fetches_all && strip_.path == Path::unbuffered && crosses_runs() &&
             strip_.run_length * src_size_ >= 2 * line_bytes) {
    strip_.dst_lead = step;
  }
}

// The unit takes the innermost loops for as long as they are contiguous on both sides.
void StripPlan::find_unit() {
  int64_t& unit = strip_.shape.unit;
  unit = src_size_;
  GatherLoop* rest = loops_.begin();
  for (; rest != loops_.end() && rest->src_stride == unit && rest->dst_stride == unit; ++rest) {
    unit *= rest->extent;
  }
  if (rest != loops_.begin())
    loops_.resize(std::copy(rest, loops_.end(), loops_.begin()) - loops_.begin());
}

// True if the innermost loop repeats a lane over a vector or more, or makes a pattern.
bool StripPlan::is_fill() const {
  const Loop& inner = loops_[0];
  const int64_t unit = strip_.shape.unit;
  return inner.src_stride == 0 && inner.dst_stride == unit &&
         (16 % unit == 0 ? inner.extent * unit >= 32 : GatherShape::is_pattern(unit, inner.extent));
}

// True if the innermost loop takes many units with a short step.
bool StripPlan::has_short_step() const {
  const Loop& inner = loops_[0];
  const int64_t unit = strip_.shape.unit;
  return GatherShape::is_short_step(unit, inner.src_stride) && inner.extent > long_enough;
}

// Rows are loops that are contiguous in the destination, and columns those in the source. Where
// both could take the same loop, the shorter side does.
bool StripPlan::choose_transpose() {
  GatherShape& shape = strip_.shape;
  shape.rows = shape.columns = 1;
  if (!extend(Role::row) || is_fill()) return false;
  if (extend(Role::column)) {
    while (shape.rows <= shape.columns ? extend(Role::row) || extend(Role::column)
                                       : extend(Role::column) || extend(Role::row)) {
    }
    keep_pixels_even();
    shape.may_weave = may_weave();
    if (!shape.may_weave && is_too_narrow()) choose_listed();
  } else if (loops_[0].src_stride != 0 && !has_short_step() &&
             (shape.unit > src_size_ || has_short_cold_rows())) {
    choose_listed();
  } else {
    return false;
  }
  shape.kind = GatherShape::Kind::transposing;
  shape.src_step = even_step(Role::row, &Loop::src_stride);
  shape.dst_step = even_step(Role::column, &Loop::dst_stride);
  const int64_t room = row_room();
  shape.rows_stay = room <= kept_bytes;
  shape.descent_columns = descent_columns();
  // Down such rows, the hardware fetches each line's neighbour and little else. From the last
  // cache, going across them is up to a quarter faster.
  const bool skips_lines =
      shape.unit < 16 && shape.src_step != 0 && shape.src_step % (2 * line_bytes) == 0;
  // In L1 there is nothing to fetch, but to go down a few of many columns may still pay.
  const bool is_useless =
      conditions_.is_in_l2 ? conditions_.is_in_l1 && shape.columns <= 4 : skips_lines;
  shape.may_lead = room <= conditions_.led_bytes && !is_useless;
  return true;
}

// How much of L1 it takes to hold a line of each row. None does if they crowd a few sets.
int64_t StripPlan::row_room() const {
  int64_t spacing = least_page;  // All rows lie a multiple of it apart.
  for (const GatherLoop& loop : loops_) {
    if (loop.role != Role::row) continue;
    if (is_evicted(loop)) return INT64_MAX;
    spacing = std::gcd(spacing, loop.src_stride);
  }
  const GatherShape& shape = strip_.shape;
  const bool share_lines = shape.src_step != 0 && std::abs(shape.src_step) < line_bytes;
  return shape.rows * (share_lines ? std::abs(shape.src_step) : std::max(spacing, line_bytes));
}

// Of a line for each of the first so many rows or columns.
double StripPlan::crowding_of(const Cache& l1, Role role, int64_t Loop::*side,
                              int64_t count) const {
  StepList steps;
  for (const GatherLoop& loop : loops_) {
    if (loop.role == role) steps.push_back({loop.extent, loop.*side});
  }
  return crowding(l1, steps, count, 0);
}

// Blocks that go across more columns than L1 holds lose each line before they finish it, and Zen 5
// then takes up to ten times as long. Those of bytes gain a fifth by going down anyway.
int8_t StripPlan::descent_columns() const {
  constexpr int8_t widest = 16;
  const GatherShape& shape = strip_.shape;
  if (conditions_.l1 == nullptr || shape.rows * shape.unit <= line_bytes) return 0;
  const auto overflow = [this](int64_t count) {
    return crowding_of(*conditions_.l1, Role::column, &Loop::dst_stride, count) > 1;
  };
  if (overflow(shape.columns)) return overflow(widest) ? widest / 2 : widest;
  return shape.unit == 1 && shape.rows_stay ? widest : 0;
}

// A strided gather goes across short rows, in a pass for each of their elements. That is slow if
// the first pass waits for all the lines, or L1 loses them before the next.
bool StripPlan::has_short_cold_rows() const {
  if (loops_.size() < 2 || loops_[0].extent >= long_enough) return false;
  const int64_t row = std::max(line_bytes, loops_[0].extent * std::abs(loops_[0].src_stride));
  const Loop& across = loops_[1];
  const int64_t each = std::min(row, std::abs(across.src_stride)) + loops_[0].extent * src_size_;
  return conditions_.is_cold || across.extent > kept_bytes / each;
}

bool StripPlan::extend(Role role) {
  GatherShape& shape = strip_.shape;
  int64_t& length = role == Role::row ? shape.rows : shape.columns;
  for (GatherLoop& loop : loops_) {
    const int64_t stride = role == Role::row ? loop.dst_stride : std::abs(loop.src_stride);
    if (loop.role != Role::plane || stride != length * shape.unit) continue;
    loop.role = role;
    length *= loop.extent;
    return true;
  }
  return false;
}

// The kernels for channels need evenly spaced pixels, which in a cropped image only one line has.
void StripPlan::keep_pixels_even() {
  GatherShape& shape = strip_.shape;
  const bool splits = shape.columns < shape.rows;
  const Role role = splits ? Role::row : Role::column;
  const int64_t channels = splits ? shape.columns : shape.rows;
  const auto is_line = [&](const GatherLoop& loop) {
    if (loop.role != role) return false;
    const int64_t step = loop.step(splits ? &Loop::src_stride : &Loop::dst_stride);
    // Other units than lanes gain only from a few whole pixels in order.
    const bool may_suit =
        8 % shape.unit == 0 || (channels <= few_channels && step == channels * shape.unit);
    return may_suit && loop.step(splits ? &Loop::dst_stride : &Loop::src_stride) == shape.unit &&
           (splits ? suits_split : suits_merge)(shape.unit, channels, loop.extent, step);
  };
  const GatherLoop* const line = std::ranges::find_if(loops_, is_line);
  if (line == loops_.end()) return;
  (splits ? shape.rows : shape.columns) = line->extent;
  for (GatherLoop& loop : loops_) {
    if (loop.role == role && &loop != line) loop.role = Role::plane;
  }
}

// True if the rows and columns fill no block of vectors, and are not the channels of an image.
bool StripPlan::is_too_narrow() const {
  const auto [shorter, longer] = std::minmax(strip_.shape.rows, strip_.shape.columns);
  const int64_t unit = strip_.shape.unit;
  const bool has_lanes = unit <= 8 && std::has_single_bit<uint64_t>(unit);
  if (has_lanes && shorter <= 4 && longer >= std::max<int64_t>(8, 32 / unit)) return false;
  if (unit == 16 && strip_.shape.rows >= 16) return false;
  // The wider the unit, the less a block gains over moving units one by one.
  const int64_t least_side = has_lanes && unit > 1 ? 2 : 4;
  const int64_t least_area = has_lanes && unit < 8 ? 24 : 64;
  return shorter < least_side || shorter * longer < least_area;
}

// A list is faster for short columns, and for planes of only a few units.
bool StripPlan::may_weave() const {
  const GatherShape& shape = strip_.shape;
  return conditions_.weaves && GatherShape::suits_weave(shape.unit) &&
         shape.rows * shape.unit >= 96 && shape.rows * shape.columns >= 24;
}

// Rows take as many loops as a listed gather needs to be quick, and there are no columns.
void StripPlan::choose_listed() {
  constexpr int64_t enough = 24;
  GatherShape& shape = strip_.shape;
  shape.rows = shape.columns = 1;
  for (GatherLoop& loop : loops_) loop.role = Role::plane;
  while (shape.rows < enough && extend(Role::row)) {
  }
}

// The strip is in L1, so a long inner loop matters more than a contiguous one. That is not so if
// its lines are gone when the next plane comes back to them.
void StripPlan::choose_strided(bool keeps_innermost) {
  if (loops_.empty()) loops_.push_back({{1, 0, 0}, Role::plane});
  GatherLoop* best = loops_.begin();
  for (GatherLoop& loop : loops_) {
    loop.role = Role::plane;
    if (keeps_innermost || is_fill() || best->extent >= std::min(long_enough, loop.extent))
      continue;
    if (best->extent < 4 || !is_evicted(loop)) best = &loop;
  }
  best->role = Role::row;
  strip_.shape = {.kind = GatherShape::Kind::strided,
                  .planes_are_even = loops_.size() == 2,
                  .unit = strip_.shape.unit,
                  .rows = best->extent,
                  .columns = 1,
                  .src_step = best->src_stride,
                  .dst_step = best->dst_stride};
}

void StripPlan::try_shuffles(const Kernels& kernels) {
  SmallVector<Loop, 8> loops;
  for (const GatherLoop& loop : loops_) loops.push_back(loop);
  const Incumbent incumbent{loops, strip_.shape, kernel_, conditions_.is_cold, conditions_.streak};
  if (const std::optional<FoundShuffles> found = search_shuffles(incumbent, kernels)) {
    shuffles_ = found->plan;
    strip_.shape = found->shape;
    kernel_ = found->kernel;
  }
}

// Two things wait for the streaming stores before them, which takes Zen 3 over 100 ns. One is a
// load from the same place in another page, and large tensors start near a page's start. The other
// is a store across two pages, so the first page ends between two runs of the gather.
int32_t StripPlan::buffer_start() const {
  constexpr int32_t margin = 4 * line_bytes;
  int64_t step = 0;
  for (const GatherLoop& loop : loops_) {
    if (loop.role != Role::row && loop.dst_stride <= least_page - margin) step = loop.dst_stride;
  }
  // Shuffle programs and the kernels for pixels store across those runs anyway.
  if (shuffles_ || step <= 4 * strip_.shape.unit) return margin;
  return margin + static_cast<int32_t>((least_page - margin) % step);
}

const StripPlan::GatherLoop* StripPlan::first_of(Role role) const {
  return std::ranges::find(loops_, role, &GatherLoop::role);
}

int64_t StripPlan::even_step(Role role, int64_t Loop::*side) const {
  return std::ranges::count(loops_, role, &GatherLoop::role) == 1 ? first_of(role)->step(side) : 0;
}

void StripPlan::count(double strips, const Machine& machine, Traffic& traffic) const {
  const GatherShape& shape = strip_.shape;
  traffic.strips += strips;
  traffic.shuffles += strips * kernel_.shuffles;
  traffic.moves += strips * kernel_.moves;
  traffic.starts += strips * kernel_.starts;
  traffic.buffered_lines += strips * static_cast<double>(buffer_bytes_) / line_bytes;
  if (strip_.path == Path::unbuffered && crosses_runs()) {
    // Shorter columns are written more nearly in order.
    const double share =
        std::min(1.0, static_cast<double>(shape.rows * shape.unit) / (4 * line_bytes));
    traffic.crossed_lines = share * traffic.dst.strip_lines;
  }
  traffic.leads_dst = strip_.dst_lead != 0 || kernel_.leads;
  if (strip_.path != Path::unbuffered) traffic.written_runs += strips * strip_.run_count;
  if (shape.kind != GatherShape::Kind::transposing || shape.columns == 1) return;
  // A block reads so many rows side by side, and comes back to each column's line. Wide units go
  // down the columns instead, and come back to each row's, which is counted alike.
  const int64_t rows = std::min(shape.rows, std::clamp<int64_t>(32 / shape.unit, 1, 16));
  const auto of_rows = [&](int64_t count) {
    return crowding_of(machine.l1, Role::row, &Loop::src_stride, count);
  };
  traffic.src.l1_crowding = of_rows(rows);
  const auto of_columns = [&](int64_t count) {
    return crowding_of(machine.l1, Role::column, &Loop::dst_stride, std::min(shape.columns, count));
  };
  // One that leads also comes back to the lines of its own columns, and has those of later ones.
  const double revisited =
      kernel_.descends
          ? of_rows(shape.rows) + (kernel_.leads ? of_columns(divide_up(32, shape.unit)) : 0)
          : of_columns(shape.columns);
  // It does so as many times as its rows go into a line.
  traffic.dst.l1_crowding = revisited * (divide_up(line_bytes, rows * shape.unit) - 1);
}

// Rows are numbered in the destination's order, and columns and planes in the source's.
const int64_t* StripPlan::list(Role role, int64_t count, int64_t Loop::*side, Arena& arena) const {
  SmallVector<const GatherLoop*, 8> chosen;
  int64_t origin = 0;
  for (const GatherLoop& loop : loops_) {
    if (role == Role::plane && loop.is_turned()) origin += (loop.extent - 1) * loop.*side;
    if (loop.role != role) continue;
    chosen.push_back(&loop);
    for (size_t i = chosen.size() - 1;
         role != Role::row && i > 0 &&
         std::abs(chosen[i - 1]->src_stride) > std::abs(loop.src_stride);
         --i) {
      std::swap(chosen[i - 1], chosen[i]);
    }
  }
  if (count == 1 && origin == 0) return &no_offset;
  Offsets offsets(arena.array<int64_t>(count), origin);
  for (const GatherLoop* loop : chosen) offsets.add_loop(loop->extent, loop->step(side));
  return offsets.data();
}

Strip StripPlan::build(Arena& arena) const {
  Strip strip = strip_;
  if (strip.path == Path::buffered) strip.buffer_start = buffer_start();
  GatherShape& shape = strip.shape;
  if (shuffles_) {
    shape = shuffles_->build(arena);
  } else if (strip.path != Path::ungathered) {
    shape.plane_src = list(Role::plane, shape.planes, &Loop::src_stride, arena);
    shape.plane_dst = list(Role::plane, shape.planes, &Loop::dst_stride, arena);
    if (shape.kind == GatherShape::Kind::transposing) {
      shape.row_src = list(Role::row, shape.rows, &Loop::src_stride, arena);
      shape.column_dst = list(Role::column, shape.columns, &Loop::dst_stride, arena);
    }
  }
  if (strip.path == Path::unbuffered && strip.dst_lead == 0) return strip;
  const auto list_runs = [&](int64_t Loop::*side) -> const int64_t* {
    if (strip.run_count == 1) return &no_offset;
    Offsets offsets(arena.array<int64_t>(strip.run_count));
    for (const Loop& loop : run_loops_) offsets.add_loop(loop.extent, loop.*side);
    return offsets.data();
  };
  strip.run_series = run_loops_.empty() ? 1 : run_loops_[0].extent;
  strip.run_src = list_runs(&Loop::src_stride);
  strip.run_dst = list_runs(&Loop::dst_stride);
  return strip;
}

}  // namespace restride::cpu
