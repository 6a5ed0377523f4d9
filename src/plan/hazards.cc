#include "plan/hazards.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "core/overlap.h"
#include "plan/sums.h"

namespace restride {
namespace {

struct Range {
  uint64_t begin;
  uint64_t end;
};

// One side of a batch, placed in memory.
class Side {
 public:
  static Side src(const Batch& batch, const void* const* buffers) {
    return {batch, buffers, &Item::src_offset, &Recipe::src_reach, &Recipe::src, &Loop::src_stride};
  }
  static Side dst(const Batch& batch, const void* const* buffers) {
    return {batch, buffers, &Item::dst_offset, &Recipe::dst_reach, &Recipe::dst, &Loop::dst_stride};
  }

  Range range(size_t item) const {
    const uint64_t start =
        reinterpret_cast<uintptr_t>(buffers[batch.buffer_of(item)]) + batch.items[item].*offset;
    const Reach& around = batch.recipe_of(item).*reach;
    return {start + around.low, start + around.high};
  }

  Region region(size_t item) const {
    const Recipe& recipe = batch.recipe_of(item);
    Region region{range(item).begin, (recipe.*element).size, {}};
    for (const Loop& loop : recipe.loops) {
      region.steps.push_back({loop.extent, std::abs(loop.*stride)});
    }
    return region;
  }

  const Batch& batch;
  const void* const* buffers;
  int64_t Item::*offset;
  Reach Recipe::*reach;
  Element Recipe::*element;
  int64_t Loop::*stride;
};

// The union of the destinations' address ranges.
class Written {
 public:
  explicit Written(const Side& dst) {
    ranges_.reserve(dst.batch.items.size());
    for (size_t i = 0; i < dst.batch.items.size(); ++i) {
      if (dst.batch.recipe_of(i).count != 0) ranges_.push_back(dst.range(i));
    }
    if (!std::ranges::is_sorted(ranges_, {}, &Range::begin)) {
      std::ranges::sort(ranges_, {}, &Range::begin);
    }
    size_t kept = 0;
    for (const Range range : ranges_) {
      if (kept != 0 && range.begin < ranges_[kept - 1].end) {
        ranges_[kept - 1].end = std::max(ranges_[kept - 1].end, range.end);
        ranges_met_ = true;
      } else {
        ranges_[kept++] = range;
      }
    }
    ranges_.resize(kept);
  }

  /// True if the ranges of two destinations meet, so that their bytes might.
  bool ranges_met() const { return ranges_met_; }

  bool meets(Range range) const {
    // The last range that begins below the other's end, by a search with no branch to mispredict.
    const Range* last = ranges_.begin();
    for (size_t count = ranges_.size(); count > 1; count -= count / 2) {
      last += last[count / 2].begin < range.end ? count / 2 : 0;
    }
    return last->begin < range.end && range.begin < last->end;
  }

 private:
  SmallVector<Range, 16> ranges_;
  bool ranges_met_ = false;
};

std::vector<Repeat> find_repeats(const Side& src, const Side& dst) {
  const Batch& batch = dst.batch;
  const auto copy_of = [&](size_t item) {
    return std::tuple(dst.range(item).begin, src.range(item).begin, batch.items[item].recipe);
  };
  std::vector<size_t> items(batch.items.size());
  std::iota(items.begin(), items.end(), 0);
  std::ranges::sort(items, {}, [&](size_t item) { return std::pair(copy_of(item), item); });
  std::vector<Repeat> repeats;
  for (size_t k = 1, original = items[0]; k < items.size(); ++k) {
    if (copy_of(items[k]) != copy_of(original)) {
      original = items[k];
    } else if (batch.recipe_of(original).count != 0) {
      repeats.push_back({items[k], original});
    }
  }
  std::ranges::sort(repeats, {}, &Repeat::item);
  return repeats;
}

bool moves_bytes(const Batch& batch, std::span<const Repeat> repeats, size_t item) {
  return batch.recipe_of(item).count != 0 &&
         !std::ranges::binary_search(repeats, item, {}, &Repeat::item);
}

// The regions of the items that move bytes; `items` gets their indices.
std::vector<Region> regions_of(const Side& side, std::span<const Repeat> repeats,
                               std::vector<size_t>& items) {
  std::vector<Region> regions;
  regions.reserve(side.batch.items.size());
  for (size_t i = 0; i < side.batch.items.size(); ++i) {
    if (!moves_bytes(side.batch, repeats, i)) continue;
    regions.push_back(side.region(i));
    items.push_back(i);
  }
  return regions;
}

void check_dsts_apart(const Side& dst, std::span<const Repeat> repeats, const char* list) {
  std::vector<size_t> items;
  const std::optional<Collision> collision = find_collision(regions_of(dst, repeats, items));
  if (!collision) return;
  const auto label_of = [&](size_t i) {
    return Label{list, label_of_block(dst.batch, items[i]).index};
  };
  const Label first = label_of(collision->first);
  const Label second = label_of(collision->second);
  if (collision->overlap == Overlap::yes) {
    fail(ErrorCode::value, second, " overlaps ", first, "; destinations must not share a byte");
  }
  fail(ErrorCode::value, second, " may overlap ", first,
       ": their strides interleave so irregularly that the exact test gave up; write them in "
       "separate calls");
}

}  // namespace

void check_dst_elements_apart(const Recipe& recipe, Label label) {
  if (recipe.count <= 1) return;
  // Nearly always, each loop steps past all that the inner ones reach.
  int64_t inner_reach = recipe.dst_reach.high;
  const auto clears_the_rest = [&inner_reach](const Loop& loop) {
    return loop.dst_stride >= (inner_reach -= (loop.extent - 1) * loop.dst_stride);
  };
  if (std::all_of(recipe.loops.begin(), recipe.loops.end(), clears_the_rest)) return;
  Region region{0, recipe.dst.size, {}};
  for (const Loop& loop : recipe.loops) region.steps.push_back({loop.extent, loop.dst_stride});
  const Overlap found = self_overlap(region);
  if (found == Overlap::yes) {
    fail(ErrorCode::value, label,
         " overlaps itself; no two elements of a destination may share a byte");
  }
  if (found == Overlap::undecided) {
    fail(ErrorCode::value, label,
         " may overlap itself: its strides interleave so irregularly that the exact test gave up");
  }
}

void check_blocks_apart(const Batch& batch) {
  const void* const origin = nullptr;
  const Side dst = Side::dst(batch, &origin);
  if (!Written(dst).ranges_met()) return;
  check_dsts_apart(dst, {}, batch.sums ? "a destination of groups" : "the destination of blocks");
}

Region dst_region(const Batch& batch, Buffers buffers, size_t item) {
  return Side::dst(batch, buffers.dst.data()).region(item);
}

void check_operands_apart(const Batch& batch, Buffers buffers) {
  const Side dst = Side::dst(batch, buffers.dst.data());
  const Written written(dst);
  std::vector<Region> regions;
  std::vector<size_t> written_items;
  std::vector<std::pair<size_t, size_t>> suspects;
  for_each_tensor(*buffers.values, batch.items.size(), [&](size_t k, size_t i, const View& view) {
    const Region region = region_of(view);
    if (batch.dst_bytes == 0 || region.width == 0) return;
    if (!written.meets({region.begin, region.end()})) return;
    if (regions.empty()) regions = regions_of(dst, {}, written_items);
    regions.push_back(region);
    suspects.emplace_back(k, i);
  });
  if (suspects.empty()) return;
  const std::vector<bool> overwritten = find_overwritten(regions, written_items.size());
  const auto found = std::ranges::find(overwritten, true);
  if (found == overwritten.end()) return;
  const auto [k, i] = suspects[found - overwritten.begin()];
  fail(ErrorCode::value, "the ", operand_names[k], " for ", Label{"src", i},
       " overlaps a destination; pass a copy of it");
}

Hazards find_hazards(const Batch& batch, Buffers buffers) {
  const Side src = Side::src(batch, buffers.src.data());
  const Side dst = Side::dst(batch, buffers.dst.data());
  const Written written(dst);
  Hazards hazards;
  if (written.ranges_met() && !batch.shares_buffers) {
    hazards.repeats = find_repeats(src, dst);
    check_dsts_apart(dst, hazards.repeats, "dst");
  }

  std::vector<size_t>& suspects = hazards.overwritten;
  for (size_t i = 0; i < batch.items.size(); ++i) {
    if (moves_bytes(batch, hazards.repeats, i) && written.meets(src.range(i)))
      suspects.push_back(i);
  }
  const auto is_certain = [&](size_t item) {
    return src.range(item).begin == dst.range(item).begin;
  };
  if (std::ranges::all_of(suspects, is_certain)) return hazards;

  std::vector<size_t> written_items;
  std::vector<Region> regions = regions_of(dst, hazards.repeats, written_items);
  for (const size_t item : suspects) regions.push_back(src.region(item));
  const std::vector<bool> overwritten = find_overwritten(regions, written_items.size());
  size_t kept = 0;
  for (size_t k = 0; k < suspects.size(); ++k) {
    if (overwritten[k]) suspects[kept++] = suspects[k];
  }
  suspects.resize(kept);
  return hazards;
}

}  // namespace restride
