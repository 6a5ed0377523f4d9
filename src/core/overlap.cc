#include "core/overlap.h"

#include <algorithm>
#include <functional>

#include "core/canvas.h"

namespace restride {
namespace {

// A group this small is tested in pairs sooner than it is split.
constexpr size_t small_group = 4;
// The most strides that are tried as a modulus for one group.
constexpr size_t max_moduli = 8;
// A group that still splits after this many rounds loses only a few regions in each.
constexpr int max_depth = 16;
// The test of one pair takes about as long as so many strokes on a canvas.
constexpr double strokes_per_pair = 32;

// A region's shadow on the line of addresses, or on the circle of addresses modulo a stride.
struct Shadow {
  uint64_t begin;
  uint64_t end;
  size_t region;
};

using Group = std::span<Shadow>;

// Splits a set of regions into groups that cannot overlap each other.
class Splitter {
 public:
  // `visit` gets each group of two or more, as address ranges sorted by their start.
  Splitter(std::span<const Region> regions, std::function<void(Group)> visit)
      : regions_(regions), visit_(std::move(visit)) {}

  void run() {
    std::vector<Shadow> all(regions_.size());
    for (size_t i = 0; i < all.size(); ++i) all[i].region = i;
    split(all, 0);
  }

 private:
  void split(Group group, int depth) {
    if (group.size() < 2) return;
    if (group.size() > small_group && depth < max_depth) {
      cast_ranges(group);
      if (split_at_gaps(group, 0, depth)) return;
      const uint64_t origin = regions_[group.front().region].begin;
      for (const int64_t modulus : moduli(group)) {
        cast_residues(group, origin, modulus);
        if (split_at_gaps(group, modulus, depth)) return;
      }
    }
    cast_ranges(group);
    visit_(group);
  }

  void cast_ranges(Group group) const {
    for (Shadow& shadow : group) {
      shadow.begin = regions_[shadow.region].begin;
      shadow.end = regions_[shadow.region].end();
    }
    std::ranges::sort(group, {}, &Shadow::begin);
  }

  // A shadow's end may pass the modulus: it then wraps around to the circle's start.
  void cast_residues(Group group, uint64_t origin, int64_t modulus) const {
    for (Shadow& shadow : group) {
      const Region& region = regions_[shadow.region];
      shadow.begin = (region.begin - origin) % modulus;
      shadow.end = shadow.begin + width_modulo(region, modulus);
    }
    std::ranges::sort(group, {}, &Shadow::begin);
  }

  SmallVector<int64_t, max_moduli> moduli(Group group) const {
    SmallVector<int64_t, max_moduli> found;
    for (const Shadow& shadow : group) {
      const Region& region = regions_[shadow.region];
      for (const Step& step : region.steps) {
        if (step.stride <= region.width || std::ranges::count(found, step.stride) != 0) continue;
        found.push_back(step.stride);
        if (found.size() == max_moduli) return found;
      }
    }
    return found;
  }

  // Splits the sorted shadows wherever they leave a gap; false if they leave none. A modulus of 0
  // stands for the line.
  bool split_at_gaps(Group group, uint64_t modulus, int depth) {
    const uint64_t farthest = std::ranges::max(group, {}, &Shadow::end).end;
    const bool wraps = modulus != 0 && farthest > modulus;
    uint64_t reach = wraps ? farthest - modulus : 0;
    std::vector<size_t> starts;
    for (size_t i = 0; i < group.size(); ++i) {
      if (group[i].begin >= reach) starts.push_back(i);
      reach = std::max(reach, group[i].end);
    }
    if (starts.size() < 2) return false;

    // Shadows before the first gap belong with the last ones, which wrap around to them.
    std::ranges::rotate(group, group.begin() + static_cast<ptrdiff_t>(starts.front()));
    starts.push_back(group.size() + starts.front());
    for (size_t k = 0; k + 1 < starts.size(); ++k) {
      split(group.subspan(starts[k] - starts.front(), starts[k + 1] - starts[k]), depth + 1);
    }
    return true;
  }

  std::span<const Region> regions_;
  std::function<void(Group)> visit_;
};

// A budget that has run out stays so.
void earn_steps(int64_t& budget) {
  if (budget > 0) budget = std::min(budget + overlap_steps_per_region, max_overlap_steps);
}

// Drops the shadows that end at or before `address`.
void retire(std::vector<Shadow>& open, uint64_t address) {
  std::erase_if(open, [address](const Shadow& shadow) { return shadow.end <= address; });
}

// The pairs in a sorted group whose ranges meet.
double pairs_in(Group group) {
  double pairs = 0;
  for (auto shadow = group.begin(); shadow != group.end(); ++shadow) {
    pairs += static_cast<double>(
        std::ranges::lower_bound(shadow + 1, group.end(), shadow->end, {}, &Shadow::begin) -
        (shadow + 1));
  }
  return pairs;
}

// A canvas for the group, if that is quicker than its pairs, or if they are more than the budget.
std::optional<Canvas> canvas_for(Group group, std::span<const Region> regions) {
  if (group.size() <= small_group) return std::nullopt;
  std::vector<const Region*> members;
  for (const Shadow& shadow : group) members.push_back(&regions[shadow.region]);
  const double pairs = pairs_in(group);
  // Regions that are apart take no more strokes than the canvas has bits.
  const bool too_many = 16 * pairs > max_overlap_steps;
  return Canvas::for_regions(members,
                             too_many ? 16.0 * Canvas::max_bytes : pairs * strokes_per_pair);
}

std::optional<Collision> paint_collision(Canvas& canvas, Group group,
                                         std::span<const Region> regions) {
  const auto is_shown = [&](const Shadow& x) { return canvas.shows_any_of(regions[x.region]); };
  for (const Shadow& next : group) {
    const bool collides = is_shown(next);
    if (collides) canvas.clear();
    canvas.paint(regions[next.region]);
    if (!collides) continue;
    const auto [first, second] =
        std::minmax(std::ranges::find_if(group, is_shown)->region, next.region);
    return Collision{first, second, Overlap::yes};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Collision> find_collision(std::span<const Region> regions) {
  std::optional<Collision> collision;
  int64_t budget = max_overlap_steps;
  std::vector<Shadow> open;
  Splitter(regions, [&](Group group) {
    if (collision) return;
    if (std::optional<Canvas> canvas = canvas_for(group, regions)) {
      collision = paint_collision(*canvas, group, regions);
      return;
    }
    open.clear();
    for (size_t i = 0; i < group.size() && !collision; ++i) {
      earn_steps(budget);
      retire(open, group[i].begin);
      for (const Shadow& earlier : open) {
        const auto [first, second] = std::minmax(earlier.region, group[i].region);
        const Overlap found = overlap(regions[first], regions[second], budget);
        if (found == Overlap::no) continue;
        collision = {first, second, found};
        break;
      }
      open.push_back(group[i]);
    }
  }).run();
  return collision;
}

std::vector<bool> find_overwritten(std::span<const Region> regions, size_t written_count) {
  std::vector<bool> overwritten(regions.size() - written_count);
  int64_t budget = max_overlap_steps;
  const auto test = [&](const Shadow& read, const Shadow& written) {
    const bool hit = overlap(regions[read.region], regions[written.region], budget) != Overlap::no;
    if (hit) overwritten[read.region - written_count] = true;
    return hit;
  };

  std::vector<Shadow> reads;  // Those not yet known to be overwritten.
  std::vector<Shadow> writes;
  Splitter(regions, [&](Group group) {
    if (std::optional<Canvas> canvas = canvas_for(group, regions)) {
      for (const Shadow& each : group) {
        if (each.region < written_count) canvas->paint(regions[each.region]);
      }
      for (const Shadow& each : group) {
        if (each.region < written_count) continue;
        overwritten[each.region - written_count] = canvas->shows_any_of(regions[each.region]);
      }
      return;
    }
    reads.clear();
    writes.clear();
    for (const Shadow& next : group) {
      earn_steps(budget);
      if (next.region < written_count) {
        retire(reads, next.begin);
        std::erase_if(reads, [&](const Shadow& read) { return test(read, next); });
        writes.push_back(next);
        continue;
      }
      if (budget > 0) retire(writes, next.begin);
      if (std::ranges::none_of(writes, [&](const Shadow& write) { return test(next, write); })) {
        reads.push_back(next);
      }
    }
  }).run();
  return overwritten;
}

}  // namespace restride
