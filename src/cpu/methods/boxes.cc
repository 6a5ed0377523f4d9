// Three methods that cut an item alike, and differ in the Path of their strips. A tile is a box of
// the loops with long runs in the source, and a strip is a box within it with runs of a few lines
// in the destination. Both follow each other nearly in the source's order, since memory minds
// scattered reads far more than scattered writes.
#include <algorithm>
#include <cassert>
#include <numeric>
#include <optional>
#include <ranges>
#include <utility>

#include "cpu/memory/crowding.h"
#include "cpu/methods/parts.h"
#include "cpu/methods/small.h"
#include "cpu/methods/table.h"
#include "restride/detail/message.h"

namespace restride::cpu {
namespace {

// A cast makes a vector at a time, and takes many times as long to make less.
constexpr int64_t least_cast_bytes = 32;

// Grows a box to about `volume` elements, a loop at a time. The extent along loop k stays a
// multiple of granule(k, wanted).
template <class Order, class Granule>
void grow(const Nest& nest, const Order& order, int64_t volume, Granule granule, Box& box) {
  for (const size_t k : order) {
    const int64_t extent = nest.loops[k].extent;
    if (box[k] == extent) continue;
    const int64_t wanted = divide_nearest(volume, volume_of(box) / box[k]);
    if (wanted <= box[k]) return;
    box[k] = std::max(box[k], even_part(extent, wanted, granule(k, wanted)));
    if (box[k] < extent) return;
  }
}

auto dst_order(const Nest& nest) { return std::views::iota(size_t{0}, nest.loops.size()); }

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
  StepList steps;
  for (const uint8_t k : nest.by_src)
    steps.push_back({nest.loops[k].extent, nest.loops[k].src_stride});
  const Cover whole(nest.src.size, steps);
  const int64_t gap = whole.outer.empty() ? 0 : std::abs(whole.outer[0].stride) - whole.bytes;
  return gap >= line_bytes && gap < std::min(whole.bytes, 4 * line_bytes) + 2 * line_bytes
             ? gap + 1
             : line_bytes;
}

// Sizes are in bytes of the source, unless the destination's elements are far wider.
int64_t volume_in(int64_t bytes, const Nest& nest) {
  // A row that repeats one element passes the gap after it only once.
  const int64_t repeats = nest.loops[0].src_stride == 0 ? nest.loops[0].extent : 1;
  const int64_t pitch = src_pitch(nest.loops, nest.src.size) / repeats;
  return bytes / std::max<int64_t>({pitch, nest.src.size, nest.dst.size / 4});
}

// Rows that are read in order move up to half as fast again in the caches, while L1 holds a line of
// each run that they add to.
bool can_follow_source(const Problem& problem) {
  constexpr int64_t most_runs = 64;
  const Nest& nest = problem.nest;
  const int64_t row = nest.unit_length();
  if (problem.streams || row * nest.src.size < line_bytes || nest.dense_loops() < 2) return false;
  StepList steps;
  int64_t runs = 1;
  for (const uint8_t k : nest.by_src) {
    const Loop& loop = nest.loops[k];
    if (loop.src_stride == 0) return false;
    if (k == 1) break;
    if (k == 0) continue;
    steps.push_back({loop.extent, loop.dst_stride});
    runs *= loop.extent;
  }
  return runs > 1 && runs <= most_runs &&
         runs * row * nest.src.size <= problem.tuning.machine.l1.bytes &&
         crowding(problem.tuning.machine.l1, steps, runs, 0) == 0;
}

bool follows_source(const Problem& problem, Path path) {
  return path == Path::ungathered && can_follow_source(problem);
}

// True for long rows that repeat one element, and for rows of two lines or more that are repeated
// many times, which the epilogue notices.
bool is_converted_once(const Problem& problem) {
  const Nest& nest = problem.nest;
  if (nest.src == nest.dst || problem.form >= Form::updated || problem.streams) return false;
  if (nest.loops[0].src_stride == 0) return nest.loops[0].extent >= 256;
  return nest.loops.size() > 1 && nest.loops[1].src_stride == 0 && nest.loops[1].extent >= 8 &&
         nest.unit_length() * nest.dst.size >= 2 * line_bytes;
}

// True for rows with a step, whose cast reads its elements where they are.
bool is_converted_spaced(const Problem& problem) {
  const Nest& nest = problem.nest;
  const Loop& inner = nest.loops[0];
  const int64_t step = std::abs(inner.src_stride);
  if (problem.form != Form::plain || problem.streams || nest.src != Element(nest.src.dtype) ||
      nest.dst != Element(nest.dst.dtype) ||
      problem.kernels.stages.spaced[nest.src.dtype][nest.dst.dtype] == nullptr ||
      inner.extent < 32 || inner.dst_stride != nest.dst.size || step == 0 ||
      inner.src_stride == nest.src.size) {
    return false;
  }
  if (nest.by_src[0] == 0) return step <= line_bytes;
  // A transpose comes back to each line, so the caches must keep it. Vectors are faster where they
  // both transpose and convert in a few steps.
  const bool is_kept = step <= line_bytes || (problem.is_near && step % (4 * line_bytes) != 0);
  const bool suits_vectors = (nest.src == DType::float64 || nest.src == DType::int32) &&
                             std::abs(nest.loops[nest.by_src[0]].src_stride) == nest.src.size;
  return is_kept && !suits_vectors;
}

// Wide units go down a strip's rows, and come back to each row's line for the next column, unless
// they happen to end it. True if L1 has lost that line by then.
bool loses_rows(const Problem& problem, const Box& strip) {
  const Nest& nest = problem.nest;
  if (problem.streams || nest.unit_length() * nest.src.size < 16) return false;
  StepList steps;
  int64_t rows = 1;
  const size_t first = nest.unit_length() > 1 ? 1 : 0;
  for (size_t k = first; k < strip.size() && k != nest.by_src[first]; ++k) {
    steps.push_back({strip[k], nest.loops[k].src_stride});
    rows *= strip[k];
  }
  return crowding(problem.tuning.machine.l1, steps, rows, 0) > 1;
}

Box strip_for(const Problem& problem, Path path, const Size& size) {
  const Nest& nest = problem.nest;
  // One row needs no room in L1, and every cut in it makes a joint. Nor does a long fill need any.
  const Loop& inner = nest.loops[0];
  const bool is_long_fill = path == Path::unbuffered && inner.src_stride == 0 &&
                            inner.extent * nest.dst.size >= problem.tuning.long_row_bytes;
  const int64_t bytes = is_long_fill               ? size.tile_bytes
                        : path != Path::ungathered ? size.strip_bytes
                        : nest.loops.size() > 1    ? 2 * size.strip_bytes
                                                   : size.tile_bytes;
  // Whole lines, where that is a small step, and else whole blocks of the gather.
  const auto granule = [&nest](size_t k, int64_t wanted) {
    const Loop& loop = nest.loops[k];
    const auto steps = [&loop](int64_t bytes) {
      return bytes / std::gcd(loop.src_stride | loop.dst_stride, bytes);
    };
    int64_t granule = steps(line_bytes);
    while (2 * granule > wanted && granule > std::min(steps(16), wanted)) granule /= 2;
    return granule;
  };
  Box box(nest.loops.size(), 1);
  if (follows_source(problem, path)) {
    grow(nest, nest.by_src, volume_in(bytes, nest), granule, box);
    return box;
  }
  if (path == Path::ungathered && inner.src_stride != 0 && nest.dst.size <= nest.src.size &&
      is_converted_once(problem)) {
    // However long the row is. Widening is as quick as copying.
    box[1] = even_part(nest.loops[1].extent, 8, 8);
    grow(nest, dst_order(nest), volume_in(2 * bytes, nest), granule, box);
    return box;
  }
  // A few rows are enough for the destination, and the source is then read nearly in order.
  const auto band_of = [&](int64_t run) {
    Box band(nest.loops.size(), 1);
    grow(nest, dst_order(nest), std::min(run, volume_in(bytes, nest)), granule, band);
    grow(nest, nest.by_src, volume_in(bytes, nest), granule, band);
    return band;
  };
  if (size.band_bytes != 0 && nest.unit_length() * nest.src.size >= line_bytes) {
    box = band_of(size.run_bytes / nest.dst.size);
  } else {
    // A fill of a line or more takes so long that it does not matter where its source lies.
    if (path != Path::ungathered &&
        (inner.src_stride != 0 || inner.extent * nest.dst.size < line_bytes)) {
      const int64_t rows = divide_up(size.run_bytes, nest.unit_length() * nest.dst.size);
      const int64_t width = std::clamp<int64_t>(bytes / rows, 16, line_bytes);
      grow(nest, nest.by_src, width / nest.src.size, granule, box);
    }
    grow(nest, dst_order(nest), volume_in(bytes, nest), granule, box);
  }
  return loses_rows(problem, box) ? band_of(problem.tuning.machine.l1.ways * nest.unit_length())
                                  : box;
}

Box tile_for(const Nest& nest, const Box& strip, const Size& size) {
  const auto granule = [&strip](size_t k, int64_t) { return strip[k]; };
  Box box = strip;
  const int64_t height = nest.loops.size() > 1 ? size.height : 1;
  grow(nest, dst_order(nest), height * volume_of(strip), granule, box);
  grow(nest, nest.by_src, volume_in(size.tile_bytes, nest), granule, box);
  return box;
}

// A strip that is streamed ends in two joints, and rows need no room in L1. So it takes up to four
// times as much of a run, if its tile has that anyway.
void lengthen(const Nest& nest, const Box& tile, Box& strip) {
  const size_t k =
      std::ranges::mismatch(strip, nest.loops, {}, {}, &Loop::extent).in1 - strip.begin();
  if (k == strip.size()) return;
  int64_t factor = 4;
  while (tile[k] != nest.loops[k].extent && tile[k] % (factor * strip[k]) != 0) --factor;
  strip[k] = std::min(factor * strip[k], tile[k]);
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
    if (is_one_compact_strip(problem.nest) && !follows_source(problem, path_)) {
      return whole_item(path_, arena)->prepare(problem, arena);
    }
    const std::span<Strip> strips = arena.array<Strip>(kinds_);
    for (int kind = 0; kind < kinds_; ++kind) strips[kind] = plan_strip(problem, kind).build(arena);
    strips_ = strips.data();
    for (size_t k = 0; k < loops_.size() && problem.is_shared_by_dst(); ++k) {
      if (loops_[k].tiles > 1) slowest_ = k;
    }
    return this;
  }

  int64_t footprint(const Tile& tile, Workspace& workspace) const override {
    const Place place = place_of(tile);
    workspace.footprint.add(place.src, Cover(src_size_, src_steps(place.box), src_gap_));
    const StepList steps = dst_steps(place.box);
    Cover dst(dst_size_, steps);
    // The writer of short rows touches the other pages itself, as it nears them.
    const int64_t row = loops_[0].extent * dst_size_;
    if (tile.streams && path_ == Path::ungathered && row >= line_bytes && row < least_page) {
      dst.bytes = std::min(dst.bytes, translated_bytes);
    }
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
    StripPlan plan(problem.nest, box, path_, problem.kernels, problem.has_cold_source());
    if (follows_source(problem, path_)) plan.follow_source();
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

  bool is_one_compact_strip(const Nest& nest) const {
    if (!std::ranges::equal(loops_, nest.loops, {}, &CutLoop::strip, &Loop::extent)) return false;
    const Box whole = nest.whole();
    return nest.dense_loops() == whole.size() &&
           Cover(src_size_, src_steps(whole)).bytes == nest.count * src_size_;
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
  traffic.joints = traffic.written_runs;
  traffic.lost_joints = lost_joints(problem.nest, traffic.joints);
  if (path_ == Path::ungathered && traffic.joints > traffic.dst.strip_runs) {
    const bool even = problem.nest.src == problem.nest.dst && loops_[0].strip * dst_size_ % 16 == 0;
    (even ? traffic.even_row_joints : traffic.odd_row_joints) =
        traffic.joints - traffic.dst.strip_runs;
    traffic.joints = traffic.dst.strip_runs;
  }
  return traffic;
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
  const Nest& nest = problem.nest;
  const Loop& inner = nest.loops[0];
  const int64_t row_bytes = inner.src_stride == nest.src.size ? inner.extent * nest.src.size : 0;
  const bool is_one_row = row_bytes != 0 && nest.loops.size() == 1;
  if (!is_one_row && row_bytes >= line_bytes && inner.extent * nest.dst.size < least_cast_bytes) {
    if (path == Path::ungathered) return "a converted row is shorter than a vector";
  } else if (is_converted_once(problem)) {
    if (path == Path::buffered) return "what is repeated is best converted once";
  } else if (is_converted_spaced(problem)) {
    if (path == Path::buffered) return "the cast takes its elements where they are";
  } else if (path == Path::ungathered) {
    if (row_bytes < line_bytes && !is_one_row) return "no row of a cache line stays as it is";
  } else if (row_bytes >= problem.tuning.small_bytes || is_one_row) {
    return "the rows are long enough as they are";
  } else if (!problem.streams && nest.dst.size < nest.src.size && row_bytes >= 4 * line_bytes &&
             nest.unit_length() * nest.dst.size >= line_bytes) {
    return "a gather would take longer than narrowing the rows where they are";
  } else if (path == Path::buffered && !problem.streams && row_bytes >= 4 * line_bytes &&
             inner.extent >= 64 && nest.unit_length() > 1) {
    return "the rows are long enough as they are";
  }
  if (path == Path::unbuffered && !problem.keeps_bits()) return "the values change";
  if (path == Path::unbuffered && row_bytes >= 2 * line_bytes && can_follow_source(problem)) {
    return "the rows are best read in the source's order";
  }

  Box strip = strip_for(problem, path, size);
  // Padding adds less than half.
  if (path == Path::buffered &&
      3 * volume_of(strip) * nest.src.size > 2 * Workspace::buffer_bytes) {
    return "a strip would not fit the buffer";
  }
  const Box tile = tile_for(nest, strip, size);
  if (path == Path::ungathered && problem.streams && size.band_bytes == 0)
    lengthen(nest, tile, strip);
  return arena.make<Boxes>(nest, path, strip, tile, arena);
}

}  // namespace

const Method rows_method = {"rows", "whole rows go straight from the source to the destination",
                            true, plan_boxes<Path::ungathered>};
const Method direct_method = {"direct", "shuffled straight into the destination", false,
                              plan_boxes<Path::unbuffered>};
const Method tiles_method = {"tiles", "shuffled into a buffer, and written from there", true,
                             plan_boxes<Path::buffered>};

}  // namespace restride::cpu
