// Three methods that cut an item alike, and differ in the Path of their strips. A tile is a box of
// the loops with long runs in the source, and a strip is a box within it with runs of a few lines
// in the destination. Both follow each other nearly in the source's order, since memory minds
// scattered reads far more than scattered writes.
#include <algorithm>
#include <cassert>
#include <optional>
#include <ranges>
#include <utility>

#include "cpu/memory/crowding.h"
#include "cpu/methods/box_shapes.h"
#include "cpu/methods/parts.h"
#include "cpu/methods/small.h"
#include "cpu/methods/table.h"
#include "restride/detail/message.h"

namespace restride::cpu {
namespace {

// The source's order, but a broadcast within it comes first. Its source is then read once, and
// threads do not write the parts of one run.
LoopOrder tile_order(const Nest& nest) {
  size_t outermost = nest.loops.size() - 1;
  while (outermost > 0 && nest.loops[outermost].src_stride == 0) --outermost;
  LoopOrder order;
  for (const bool first : {true, false}) {
    for (const uint8_t k : nest.by_src) {
      if ((k < outermost && nest.loops[k].src_stride == 0) == first) order.push_back(k);
    }
  }
  return order;
}

// The source of a view is fetched through gaps that are shorter than this. The hardware's
// prefetcher reads a few lines past each run anyway, and helps only with lines that come in order.
int64_t bridged_gap(const Nest& nest) {
  const auto [run, gap] = nest.src_runs();
  const bool is_short = gap >= line_bytes && gap < std::min(run, 4 * line_bytes) + 2 * line_bytes;
  return is_short ? gap + 1 : line_bytes;
}

class Boxes final : public Candidate {
 public:
  Boxes(const Nest& nest, Path path, const Box& strip, const Box& tile, Arena& arena)
      : loops_(arena.array<CutLoop>(nest.loops.size())),
        order_(arena.array<uint8_t>(nest.loops.size())),
        path_(path),
        src_size_(nest.src.size),
        dst_size_(nest.dst.size),
        src_gap_(bridged_gap(nest)),
        progress_(progress_of(nest, path)) {
    std::ranges::copy(tile_order(nest), order_.begin());
    uint8_t next_bit = 1;
    for (size_t k = 0; k < loops_.size(); ++k) {
      const Loop& loop = nest.loops[k];
      loops_[k] = {loop, strip[k], tile[k], divide_up(loop.extent, tile[k]), 0};
      tile_count_ *= loops_[k].tiles;
      if (loop.extent % strip[k] != 0) loops_[k].edge = std::exchange(next_bit, 2 * next_bit);
    }
    kinds_ = next_bit;
    assert(kinds_ <= most_kinds);
  }

  Traffic traffic(const Problem& problem) const override;

  std::string describe() const override {
    const auto shape = [this](int64_t CutLoop::*extent) {
      Dims dims;
      for (const CutLoop& loop : loops_ | std::views::reverse) dims.push_back(loop.*extent);
      return dims;
    };
    return concat("in tiles of ", shape(&CutLoop::tile), " and strips of ", shape(&CutLoop::strip));
  }

  const Candidate* prepare(const Problem& problem, Arena& arena) override {
    // A tile takes some 50 ns to start, which is a twentieth of the time of 16 KiB.
    if (is_one_compact_strip(problem) && !follows_source(problem, path_)) {
      return whole_item(path_, arena)->prepare(problem, arena);
    }
    const std::span<Strip> strips = arena.array<Strip>(kinds_);
    for (int kind = 0; kind < kinds_; ++kind) strips[kind] = plan_strip(problem, kind).build(arena);
    strips_ = strips.data();
    for (size_t k = 0; k < loops_.size() && problem.is_shared_by_dst(); ++k) {
      if (loops_[k].tiles > 1) slowest_ = k;
    }
    lag_ = lag_for(problem);
    return this;
  }

  int64_t footprint(const Tile& tile, Workspace& workspace) const override {
    const Place place = place_of(tile);
    if (lag_ > 0 && tile.follows) {
      // What is fetched during the tile before this one is then mostly that one's own lines.
      const int64_t bytes = loops_.back().tile * loops_.back().dst_stride;
      workspace.footprint.add_abreast(place.src - lag_, place.dst - lag_, bytes);
      if (tile.is_followed) return volume_of(place.box) * progress_;
    }
    workspace.footprint.add(place.src, Cover(src_size_, src_steps(place.box), src_gap_));
    const StepList steps = dst_steps(place.box);
    Cover dst(dst_size_, steps);
    if (tile.streams) dst.bytes = touched_early(dst.bytes, path_, loops_[0].extent * dst_size_);
    tile.streams ? workspace.footprint.touch_pages(place.dst, dst)
                 : workspace.footprint.add(place.dst, dst);
    return volume_of(place.box) * progress_;
  }

  void run(const Tile& tile, Workspace& workspace) const override {
    const Place place = place_of(tile);
    move(place.box, order_.size(), place.src, place.dst, 0, tile.streams, workspace);
  }

  // The tiles of one row go as one, since each would take as long to start as 4 KiB to copy.
  void run_until(Tile tile, int64_t end, Workspace& workspace) const override {
    if (path_ != Path::ungathered || loops_.size() > 1) {
      return Candidate::run_until(tile, end, workspace);
    }
    const CutLoop& row = loops_[0];
    const Place place = place_of(tile);
    const int64_t length = std::min(end * row.tile, row.extent) - tile.index * row.tile;
    ElementRuns runs{place.src, place.dst, length, row.dst_stride, 1, &no_offset, &no_offset};
    runs.is_ungathered = true;
    runs.src_step = strips_[0].src_step;
    workspace.write(runs, false);
  }

  StripPlan plan_strip(const Problem& problem, int kind) const {
    Box box;
    for (const CutLoop& loop : loops_) {
      box.push_back((kind & loop.edge) != 0 ? loop.extent % loop.strip : loop.strip);
    }
    StripPlan plan(problem, box, path_);
    if (follows_source(problem, path_)) plan.follow_source();
    const bool merges = path_ == Path::unbuffered && problem.nest.merges_planes_of(long_run_bytes);
    const Tuning& tuning = problem.tuning;
    if (!problem.is_near() && tuning.profile.follows_large_items &&
        (merges || problem.nest.has_spaced_rows())) {
      plan.fetch_own_lines();
    }
    lead(plan, box, tuning.profile.leading_bytes);
    // In L2, vectors fill faster.
    if (path_ == Path::unbuffered && problem.nest.count * dst_size_ > tuning.machine.l2.bytes) {
      plan.take_strings_above(tuning.profile.runs.string_bytes);
    }
    return plan;
  }

 private:
  // A strip is cut along two loops at most, so it is whole, or short along either or both.
  static constexpr int most_kinds = 4;

  struct CutLoop : Loop {
    int64_t strip;
    int64_t tile;
    int64_t tiles;
    uint8_t edge;  // The bit of a strip's kind that is set if it is short along this loop, or 0.
  };

  struct Place {
    const std::byte* src;
    std::byte* dst;
    SmallVector<int64_t, most_loops> box;
  };

  // Rows that stream need no room in L1, but their strips keep the tables short. That matters only
  // where few items share those, and each strip costs two joints and a pause in the prefetches.
  bool is_one_compact_strip(const Problem& problem) const {
    constexpr int64_t many_items = 16;
    const Nest& nest = problem.nest;
    const bool fills_tile =
        path_ == Path::ungathered && problem.streams && problem.items >= many_items;
    const auto cut = fills_tile ? &CutLoop::tile : &CutLoop::strip;
    if (!std::ranges::equal(loops_, nest.loops, {}, cut, &Loop::extent)) return false;
    const Box whole = nest.whole();
    return nest.dense_loops() == whole.size() &&
           Cover(src_size_, src_steps(whole)).bytes == nest.count * src_size_;
  }

  // The next strip mostly lies a step along the first loop that is cut. To fetch all of it pays
  // only if that guess is seldom wrong.
  void lead(StripPlan& plan, const Box& strip, int64_t most_bytes) const {
    constexpr int64_t least_strips = 4;
    for (const uint8_t k : order_) {
      const CutLoop& loop = loops_[k];
      if (loop.strip == loop.extent) continue;
      if (strip[k] != loop.strip) return;
      return plan.lead_by(
          loop.strip * loop.dst_stride,
          loop.extent >= least_strips * loop.strip && volume_of(strip) * dst_size_ <= most_bytes);
    }
  }

  // Tiles of whole slabs follow each other on both sides, so they need less lead than a tile. The
  // first and the last are still fetched whole, so that pays only for many.
  int64_t lag_for(const Problem& problem) const {
    constexpr int64_t least_tiles = 16;
    const int64_t lead = problem.tuning.profile.slab_lead_bytes;
    const CutLoop& outer = loops_.back();
    if (lead == 0 || problem.streams || tile_count_ != outer.tiles || tile_count_ < least_tiles)
      return 0;
    const int64_t slab = problem.nest.slab_bytes();
    return outer.tile * slab - std::max(lead, slab);
  }

  Place place_of(const Tile& tile) const {
    Place place{tile.src, tile.dst, {}};
    place.box.resize(loops_.size());
    int64_t index = tile.index;
    const auto step = [&](size_t k) {
      const CutLoop& loop = loops_[k];
      int64_t start = 0;
      if (loop.tiles > 1) {
        start = index % loop.tiles * loop.tile;
        index /= loop.tiles;
      }
      place.src += start * loop.src_stride;
      place.dst += start * loop.dst_stride;
      place.box[k] = std::min(loop.tile, loop.extent - start);
    };
    for (const uint8_t k : order_) {
      if (k != slowest_) step(k);
    }
    if (slowest_) step(*slowest_);
    return place;
  }

  // Moves the strips along the first `depth` loops of their order.
  void move(Extents box, size_t depth, const std::byte* src, std::byte* dst, int kind, bool streams,
            Workspace& workspace) const {
    for (; depth > 0; --depth) {
      const size_t k = order_[depth - 1];
      const CutLoop& loop = loops_[k];
      int64_t left = box[k];
      for (; left > loop.strip; left -= loop.strip) {
        depth == 1 ? strips_[kind].move(src, dst, streams, workspace)
                   : move(box, depth - 1, src, dst, kind, streams, workspace);
        src += loop.strip * loop.src_stride;
        dst += loop.strip * loop.dst_stride;
      }
      if (left < loop.strip) kind |= loop.edge;
    }
    strips_[kind].move(src, dst, streams, workspace);
  }

  StepList src_steps(Extents box) const {
    StepList steps;
    for (const uint8_t k : order_) {
      if (box[k] > 1) steps.push_back({box[k], loops_[k].src_stride});
    }
    return steps;
  }

  StepList dst_steps(Extents box) const {
    StepList steps;
    for (size_t k = 0; k < box.size(); ++k) {
      if (box[k] > 1) steps.push_back({box[k], loops_[k].dst_stride});
    }
    return steps;
  }

  void count_spreading(const Problem& problem, Traffic& traffic) const;
  double lost_joints(const Nest& nest, double runs) const;

  std::span<CutLoop> loops_;
  std::span<uint8_t> order_;        // Of the tiles and strips.
  std::optional<uint8_t> slowest_;  // A loop that the tiles take last, in spite of that.
  Path path_;
  int kinds_;
  int64_t src_size_;
  int64_t dst_size_;
  int64_t src_gap_;
  int64_t progress_;  // For each element.
  int64_t lag_ = 0;   // If positive, the footprint lies so many bytes before its tile.
  const Strip* strips_ = nullptr;
};

Traffic Boxes::traffic(const Problem& problem) const {
  const Machine& machine = problem.tuning.machine;
  Box strip;
  Box tile;
  double strips = 1;
  for (const CutLoop& loop : loops_) {
    strip.push_back(loop.strip);
    tile.push_back(loop.tile);
    strips *= static_cast<double>(divide_up(loop.extent, loop.strip));
  }
  // Short ones count as parts of whole ones.
  const double whole_strips = static_cast<double>(problem.nest.count) / volume_of(strip);
  const double whole_tiles = static_cast<double>(problem.nest.count) / volume_of(tile);
  const auto side = [&](int64_t size, const StepList& tile_steps, const StepList& strip_steps,
                        int64_t gap) {
    const Cover in_tile(size, tile_steps, gap);
    const Cover in_strip(size, strip_steps);
    Side side{.runs = whole_tiles * in_tile.runs, .strip_runs = whole_strips * in_strip.runs};
    side.lines = side.runs * lines_of(in_tile.bytes);
    side.strip_lines = side.strip_runs * lines_of(in_strip.bytes);
    if (in_strip.runs > 1) side.channel_crowding = channel_crowding(in_strip.outer.front().stride);
    side.l2_crowding = crowding(machine.l2, in_tile.outer, in_tile.runs, in_tile.bytes);
    return side;
  };
  Traffic traffic{.tiles = static_cast<double>(tile_count_),
                  .src = side(src_size_, src_steps(tile), src_steps(strip), src_gap_),
                  .dst = side(dst_size_, dst_steps(tile), dst_steps(strip), line_bytes)};
  plan_strip(problem, 0).count((whole_strips + strips) / 2, machine, traffic);
  if (path_ != Path::unbuffered && problem.nest.dense_loops() == 0)
    count_spreading(problem, traffic);
  traffic.joints = traffic.written_runs;
  traffic.lost_joints = lost_joints(problem.nest, traffic.joints);
  if (path_ == Path::ungathered && traffic.joints > traffic.dst.strip_runs) {
    const bool even = !problem.converts() && loops_[0].strip * dst_size_ % 16 == 0;
    (even ? traffic.even_row_joints : traffic.odd_row_joints) =
        traffic.joints - traffic.dst.strip_runs;
    traffic.joints = traffic.dst.strip_runs;
  }
  return traffic;
}

// The epilogue ends in a gather of its own, where the destination's elements have gaps. Rows that
// are not in the buffer mostly go through its stages one by one.
void Boxes::count_spreading(const Problem& problem, Traffic& traffic) const {
  const Nest& nest = problem.nest;
  const double starts_of_stages = problem.has_spaced_loop() ? 1 : 40;
  const CutLoop& inner = loops_[0];
  const GatherKernel kernel = problem.kernels.gather_for(
      GatherShape::of_row(dst_size_, inner.strip, dst_size_, inner.dst_stride));
  const double rows = static_cast<double>(nest.count) / inner.strip;
  traffic.shuffles += rows * kernel.shuffles;
  traffic.moves += rows * kernel.moves;
  traffic.starts += rows * (path_ == Path::ungathered ? starts_of_stages : kernel.starts);
}

// Joints within a tile meet. One between tiles, along some loop, waits while the tiles go through
// the loops that come before that one in their order.
double Boxes::lost_joints(const Nest& nest, double joints) const {
  const size_t dense = nest.dense_loops();
  double lost = 0;
  auto runs = static_cast<double>(nest.count);  // Of whole loops below k.
  size_t slowest = 0;
  for (size_t k = 0; k < dense; runs /= loops_[k++].extent) {
    if (loops_[k].tiles == 1 && slowest == 0) continue;
    slowest = std::max<size_t>(slowest, std::ranges::find(order_, k) - order_.begin() + 1);
    double waiting = 1;
    for (size_t i = 0; i < order_.size(); ++i) {
      const CutLoop& loop = loops_[order_[i]];
      if (order_[i] > k) waiting *= static_cast<double>(i < slowest ? loop.extent : loop.tile);
    }
    lost += runs / loops_[k].extent * (loops_[k].tiles - 1) * Joints::lost_share(waiting);
  }
  return std::min(joints, lost + runs - 1);
}

template <Path path>
Offer plan_boxes(const Problem& problem, const Size& size, Arena& arena) {
  if (const char* const refusal = refusal_of(problem, path)) return refusal;
  const auto [strip, tile] = shapes_for(problem, path, size);
  // Padding adds less than half.
  if (path == Path::buffered &&
      3 * volume_of(strip) * problem.nest.src.size > 2 * Workspace::buffer_bytes) {
    return "a strip would not fit the buffer";
  }
  return arena.make<Boxes>(problem.nest, path, strip, tile, arena);
}

}  // namespace

const Method rows_method = {"rows", "whole rows go straight from the source to the destination",
                            true, plan_boxes<Path::ungathered>};
const Method direct_method = {"direct", "shuffled straight into the destination", false,
                              plan_boxes<Path::unbuffered>};
// In the first size, a strip and its buffer fill all of L1.
const Method tiles_method = {"tiles", "shuffled into a buffer, and written from there", true,
                             plan_boxes<Path::buffered>, 2};

}  // namespace restride::cpu
