#include "cpu/methods/small.h"

#include <algorithm>

#include "cpu/methods/table.h"

namespace restride::cpu {
namespace {

// Of the source. Longer bundles gain nothing more, and prefetch their items in longer bursts.
constexpr int64_t bundle_bytes = 2 << 10;

// The bytes from a side's lowest to past its highest. Nothing if they are mostly gaps, which are
// not worth prefetching.
Reach reach_of(const Nest& nest, int64_t Loop::*side, int64_t size) {
  Reach reach{0, size};
  for (const Loop& loop : nest.loops) {
    (loop.*side < 0 ? reach.low : reach.high) += (loop.extent - 1) * loop.*side;
  }
  return reach.high - reach.low <= 2 * nest.count * size ? reach : Reach{};
}

class Small final : public Candidate {
 public:
  explicit Small(Path path) { strip_.path = path; }

  Traffic traffic(const Problem& problem) const override {
    const Nest& nest = problem.nest;
    const auto side = [&nest](int64_t size) {
      const double lines = lines_of(static_cast<double>(nest.count * size));
      return Side{.runs = 1, .lines = lines, .strip_runs = 1, .strip_lines = lines};
    };
    Traffic traffic{.tiles = 1, .src = side(nest.src.size), .dst = side(nest.dst.size)};
    plan(problem).count(1, problem.tuning.machine, traffic);
    traffic.joints = traffic.written_runs;
    traffic.lost_joints = nest.dense_loops() == nest.loops.size() ? 0 : traffic.joints;
    return traffic;
  }

  std::string describe() const override { return "in one piece"; }

  const Candidate* prepare(const Problem& problem, Arena& arena) override {
    const Nest& nest = problem.nest;
    strip_ = plan(problem).build(arena);
    src_ = reach_of(nest, &Loop::src_stride, nest.src.size);
    dst_ = reach_of(nest, &Loop::dst_stride, nest.dst.size);
    if (problem.streams) {
      dst_.high = touched_early(dst_.high, strip_.path, nest.loops[0].extent * nest.dst.size);
    }
    progress_ = nest.count * progress_of(nest, strip_.path);
    if (problem.streak > 1 && strip_.shape.planes <= BareGather::most_planes) {
      constexpr int64_t least = BareGather::least_bundled;
      const int64_t fitting = bundle_bytes / (nest.count * nest.src.size) / least * least;
      bundled_ = std::clamp(fitting, least, BareGather::most_bundled);
    }
    return this;
  }

  BareGather bare_gather() const override {
    return strip_.path == Path::unbuffered ? BareGather{strip_.gather, &strip_.shape, bundled_}
                                           : BareGather{};
  }

  int64_t footprint(const Tile& tile, Workspace& workspace) const override {
    Footprint& footprint = workspace.footprint;
    if (src_.high != 0) footprint.add(tile.src + src_.low, src_.high - src_.low);
    if (dst_.high == 0) return progress_;
    tile.streams ? footprint.touch_pages(tile.dst, dst_.high) : footprint.add(tile.dst, dst_.high);
    return progress_;
  }

  void run(const Tile& tile, Workspace& workspace) const override {
    strip_.move(tile.src, tile.dst, tile.streams, workspace);
  }

 private:
  StripPlan plan(const Problem& problem) const {
    return {problem, problem.nest.whole(), strip_.path};
  }

  Reach src_;
  Reach dst_;
  int64_t progress_;
  int64_t bundled_ = 0;
  Strip strip_;
};

Offer plan_small(const Problem& problem, const Size&, Arena& arena) {
  if (!problem.is_small()) return "they are too large";
  return whole_item(path_for(problem), arena);
}

}  // namespace

Path path_for(const Problem& problem) {
  const Nest& nest = problem.nest;
  const Loop& inner = nest.loops[0];
  if (problem.copies_into_gaps()) return Path::unbuffered;
  // To start the epilogue would take longer than to move such a run.
  const bool is_one_unit =
      problem.is_flat() && nest.count * nest.src.size <= GatherShape::most_stepped_bytes;
  if (inner.src_stride == nest.src.size && (problem.streams || !is_one_unit) &&
      (nest.loops.size() == 1 || inner.extent * nest.src.size >= problem.tuning.long_row_bytes)) {
    return Path::ungathered;
  }
  return problem.keeps_bits() && !problem.streams ? Path::unbuffered : Path::buffered;
}

Candidate* whole_item(Path path, Arena& arena) { return arena.make<Small>(path); }

const Method small_method = {"small", "each is moved whole, from tables made beforehand", true,
                             plan_small};

}  // namespace restride::cpu
