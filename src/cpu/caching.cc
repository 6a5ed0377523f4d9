#include "cpu/caching.h"

#include <algorithm>
#include <cstdlib>
#include <ranges>

namespace restride::cpu {
namespace {

// The gaps of a smaller source may well be other items' runs.
constexpr double least_gapped_bytes = 1 << 20;

// The bytes that come into the caches for each of a source's runs, over its own. The hardware's
// prefetcher reads on into the gap after it, for up to as long again.
double overshoot(const Nest& nest) {
  const auto [run, gap] = nest.src_runs();
  if (run == nest.src.size) return 1;  // Its pitch has the line that each element takes.
  const int64_t most = std::clamp(run, line_bytes, ahead_bytes);
  return 1 + static_cast<double>(std::clamp<int64_t>(gap, 0, most)) / run;
}

// For each element. A short run has a part of a line more, unless the next one shares that.
double touched_for_dst(const Recipe& recipe) {
  int64_t run = recipe.dst.size;
  for (const Loop& loop : recipe.loops | std::views::reverse) {
    if (loop.dst_stride != run) {
      const auto pitch =
          static_cast<double>(std::min(loop.dst_stride, run + line_bytes - recipe.dst.size));
      return pitch * recipe.dst.size / static_cast<double>(run);
    }
    run *= loop.extent;
  }
  return recipe.dst.size;
}

double touched_by(const Recipe& recipe) {
  if (recipe.count == 0) return 0;
  auto src = static_cast<double>(src_pitch(recipe.loops, recipe.src.size));
  for (const Loop& loop : recipe.loops) {
    if (loop.src_stride != 0) src *= static_cast<double>(loop.extent);
  }
  if (src > least_gapped_bytes) src *= overshoot(Nest(recipe));
  return src + static_cast<double>(recipe.count) * touched_for_dst(recipe);
}

// True if several threads compete for the way to memory.
bool contends(const Settings& settings) {
  return settings.is_shared && settings.tuning->profile.shares_bandwidth;
}

// True if neighbours in the destination are not the nearest in the source.
bool shuffles(const Nest& nest) { return nest.by_src[0] != 0 && nest.loops[0].src_stride != 0; }

bool has_whole_vectors(const Nest& nest) { return nest.src_unit_bytes() >= 16; }

// Of a step or a flip, no line is read while a strip is converted. And a shuffle program of small
// elements reads at several places by turns.
bool reads_in_bursts(const Nest& nest) {
  const bool takes_program = nest.src.size < 4 && std::abs(nest.loops[0].src_stride) < 16;
  return nest.is_gathered() && !shuffles(nest) && (nest.src != nest.dst || takes_program);
}

// True if both sides are a few runs side by side, with only short gaps.
bool is_nearly_in_order(const Nest& nest) {
  constexpr int64_t most_runs = 8;
  int64_t longest = 0;
  for (int64_t runs = 1; const Loop& loop : nest.loops) {
    if (runs * loop.extent <= most_runs) {
      runs *= loop.extent;
    } else if (loop.src_stride != 0) {
      if (std::abs(loop.src_stride) < longest) return false;
      longest = std::abs(loop.src_stride);
    }
  }
  for (int64_t run = nest.src.size; const uint8_t k : nest.by_src) {
    const int64_t stride = std::abs(nest.loops[k].src_stride);
    if (run < least_page && stride > run + 2 * line_bytes) return false;
    run += (nest.loops[k].extent - 1) * stride;
  }
  return nest.dense_loops() == nest.loops.size();
}

// True for a shuffle within slabs of at most so many bytes.
bool shuffles_within(const Nest& nest, int64_t bytes) {
  const int64_t slab = nest.slab_bytes();
  return shuffles(nest) && slab != 0 && slab <= bytes;
}

// True for wide elements in a source that is mostly gaps: short runs at an even stride that the
// hardware's prefetcher learns, or a few long runs with a step. It keeps more of their lines under
// way than our prefetches can, and their stores are too few to matter.
bool is_sparse_and_regular(const Nest& nest) {
  if (nest.src.size < 4 || nest.dst.size > nest.src.size) return false;
  if (shuffles(nest)) {
    return src_pitch(nest.loops, nest.src.size) > nest.src.size && is_nearly_in_order(nest);
  }
  const auto [run, gap] = nest.src_runs();
  // Short rows with a step fetch each other, however far apart they are.
  const bool is_foreseen = run + gap <= ahead_bytes || nest.has_spaced_rows();
  return run >= line_bytes && gap >= 2 * run && is_foreseen && !transposes(nest);
}

// True for a plain copy of many rows, in a batch that passes half of the last cache. Its rows fetch
// each other, or else the hardware does so sooner than several threads' rounds would.
bool is_best_in_rows(const Nest& nest, int64_t batch_bytes, const Settings& settings) {
  const Tuning& tuning = *settings.tuning;
  const int64_t row = nest.src_unit_bytes();
  return nest.src == nest.dst && nest.loops.size() > 1 &&
         nest.count * nest.dst.size > tuning.machine.l2.bytes / 4 && tuning.is_far(batch_bytes) &&
         tuning.keeps(batch_bytes, contends(settings) ? 6 : 4) &&
         (contends(settings) ? row > line_bytes : tuning.profile.runs.leads(row));
}

// True for rows with a step that share their lines. Their gather takes so many steps for a line
// that the core gets no further ahead than the next.
bool has_tiny_spaced_rows(const Nest& nest) {
  const Loop& inner = nest.loops[0];
  return nest.is_gathered() && !shuffles(nest) &&
         inner.extent * std::abs(inner.src_stride) <= line_bytes &&
         nest.src_runs().bytes >= least_page;
}

// The runs of a short slab end before the hardware is up to memory's speed. But threads may have a
// last cache each, and there prefetches slow the moves of whole vectors by a fifth.
bool misses_in_slabs(const Nest& nest, int64_t batch_bytes, const Settings& settings) {
  const Tuning& tuning = *settings.tuning;
  const int quarters = !contends(settings) ? 2 : has_whole_vectors(nest) ? 5 : 3;
  return !tuning.keeps(batch_bytes, quarters) && shuffles_within(nest, tuning.machine.l1.bytes / 2);
}

// The hardware is slow to fetch lines that take many stores, with gaps between them. Once some come
// from memory, Zen 5 gains up to twice from prefetches.
bool waits_for_gaps(const Nest& nest, int64_t batch_bytes, const Tuning& tuning) {
  return nest.dense_loops() == 0 && nest.loops[0].dst_stride <= line_bytes &&
         !tuning.keeps(batch_bytes, nest.dst.size < 8 ? 5 : 8);
}

// The quarters of the last cache that a batch may fill before it streams. What stays in the cache
// is there for whoever reads it next, and most of a batch that is a little too large does stay.
int kept_quarters(const Nest& nest, bool can_follow, bool is_contended) {
  // Two of Zen 3's cores that share a cache stream hardly faster than one, and a widening cast does
  // little but store.
  if (is_contended && nest.dst.size > nest.src.size) return 7;
  // One thread gains soonest on a transpose.
  if (!can_follow && transposes(nest)) {
    if (has_whole_vectors(nest)) return is_contended ? 5 : 2;
    return is_contended ? 3 : 1;
  }
  // These gain when some lines come from memory.
  if (shuffles(nest)) return can_follow && is_contended && nest.dst.size == nest.src.size ? 7 : 3;
  if (reads_in_bursts(nest)) return 3;
  // A narrowing cast gains as soon as streaming makes room for its source, unless its rows are so
  // short that it must first gather them.
  if (nest.dst.size < nest.src.size) {
    const int64_t row = nest.dst_unit_bytes();
    return !std::ranges::is_sorted(nest.by_src) && row >= line_bytes && row < ahead_bytes ? 6 : 4;
  }
  if (is_contended) return nest.loops.size() > 1 ? 5 : 6;
  return nest.loops.size() > 1 ? 4 : 5;
}

// True for a large item in a batch that the last cache holds, where that needs no prefetches. Once
// some lines come from memory, a gather that takes many steps for each gains from them soonest.
bool is_fed_by_last_cache(const Nest& nest, int64_t batch_bytes, const Settings& settings) {
  const Tuning& tuning = *settings.tuning;
  if (!tuning.profile.follows_last_cache ||
      nest.count * (nest.src.size + nest.dst.size) <= tuning.machine.l2.bytes / 2) {
    return false;
  }
  const auto keeps = [&](int quarters) { return tuning.keeps(batch_bytes, quarters); };
  if (transposes(nest)) return keeps(kept_quarters(nest, false, contends(settings)));
  if (has_tiny_spaced_rows(nest)) return keeps(2);
  if (contends(settings)) return keeps(7);
  return keeps(nest.src.size < 4 && !has_whole_vectors(nest) ? 4 : 5);
}

}  // namespace

int64_t touched_bytes(const Batch& batch) {
  SmallVector<double, 4> each;
  for (const Recipe& recipe : batch.recipes) each.push_back(touched_by(recipe));
  double bytes = 0;
  for (const Item& item : batch.items) bytes += each[item.recipe];
  return static_cast<int64_t>(std::min(bytes, 0x1p62));
}

bool transposes(const Nest& nest) {
  if (nest.src_unit_bytes() >= line_bytes) return false;
  int64_t longest = 0;
  for (int64_t count = 1; const Loop& loop : nest.loops) {
    count *= loop.extent;
    const int64_t stride = std::abs(loop.src_stride);
    if (stride != 0 && stride < longest && count > least_page / nest.src.size) return true;
    longest = std::max(longest, stride);
  }
  return false;
}

Caching caching_of(const Nest& nest, Form form, int64_t batch_bytes, const Settings& settings) {
  const Tuning& tuning = *settings.tuning;
  if (waits_for_gaps(nest, batch_bytes, tuning)) return Caching::fetched;
  if (!reads_dst(form) && is_fed_by_last_cache(nest, batch_bytes, settings))
    return Caching::followed;
  const bool follows = tuning.profile.follows_large_items;
  const bool is_large = follows && nest.count * nest.dst.size > tuning.machine.l2.bytes;
  if (is_large && is_sparse_and_regular(nest)) return Caching::followed;
  if (follows && form == Form::plain && is_best_in_rows(nest, batch_bytes, settings)) {
    return Caching::in_rows;
  }
  // Such a merge fetches its own lines, and so outruns streaming up to a larger size.
  if (is_large && form == Form::plain && nest.src == nest.dst &&
      nest.merges_planes_of(long_run_bytes) && is_nearly_in_order(nest) &&
      tuning.keeps(batch_bytes, contends(settings) ? 10 : 4)) {
    return Caching::followed;
  }
  const bool can_follow = is_large &&
                          (is_nearly_in_order(nest) || shuffles_within(nest, least_page)) &&
                          !(tuning.is_far(batch_bytes) && reads_in_bursts(nest));
  if (can_follow && reads_dst(form) && nest.loops.size() == 1) return Caching::followed;
  if (!tuning.keeps(batch_bytes, kept_quarters(nest, can_follow, contends(settings)))) {
    return has_tiny_spaced_rows(nest) ? Caching::paced : Caching::either;
  }
  if (!can_follow) return Caching::kept;
  return misses_in_slabs(nest, batch_bytes, settings) ? Caching::fetched : Caching::followed;
}

}  // namespace restride::cpu
