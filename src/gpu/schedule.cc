#include "gpu/schedule.h"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>

#include "gpu/geometry.h"
#include "gpu/tiling.h"
#include "restride/detail/message.h"

namespace restride::gpu {
namespace {

// The kernel counts tasks in 32 bits. That many tiles are more than any device's memory.
constexpr int64_t max_tasks = int64_t{1} << 31;
// Plan::explain lists this many kinds of tile.
constexpr size_t explained_kinds = 8;

// In the order of their groups in a launch.
constexpr std::array<int, 3> teams = {SMALL_TEAM, MEDIUM_TEAM, THREADS};

size_t section_of(const Tiling& tiling) {
  return std::ranges::find(teams, tiling.team) - teams.begin();
}

int64_t groups_for(int64_t tasks, int team) {
  const int per_group = THREADS / team;
  return (tasks + per_group - 1) / per_group;
}

std::vector<int64_t> items_per_recipe(const Batch& batch) {
  std::vector<int64_t> counts(batch.recipes.size());
  for (const Item& item : batch.items) ++counts[item.recipe];
  return counts;
}

class Scheduler {
 public:
  Scheduler(const Batch& batch, Strategy strategy) : batch_(batch), lanes_(lanes_for(batch)) {
    schedule_.geometries.resize(1);
    schedule_.outline.alignments.resize(batch.shares_buffers ? 1 : batch.items.size());
    patterns_.reserve(batch.recipes.size());
    const std::vector<int64_t> counts = items_per_recipe(batch);
    for (size_t i = 0; i < counts.size(); ++i) add_recipe(batch.recipes[i], counts[i], strategy);
  }

  Schedule finish() && {
    std::array<size_t, teams.size()> next = lay_out_sections();
    for (size_t i = 0; i < batch_.items.size(); ++i) {
      const Pattern& pattern = patterns_[batch_.items[i].recipe];
      if (pattern.count != 0) add_item(i, pattern, next[pattern.section]);
    }
    for (Variant* variant : {&schedule_.outline.moving, &schedule_.outline.computing}) {
      variant->mode = modes_;
      variant->lanes = lanes_;
      variant->far = far_;
    }
    return std::move(schedule_);
  }

 private:
  // The tasks that each item of a recipe repeats, as a range of pattern_tasks_.
  struct Pattern {
    size_t first = 0;
    size_t count = 0;
    size_t section = 0;
    Outline::Alignment alignment;
  };

  void add_recipe(const Recipe& recipe, int64_t items, Strategy strategy) {
    Pattern& pattern = patterns_.emplace_back();
    if (recipe.count == 0) return;
    const Tiling tiling = choose_tiling(recipe, strategy, lanes_);
    pattern = {
        pattern_tasks_.size(),
        static_cast<size_t>(tiling.tile_count()),
        section_of(tiling),
        {static_cast<uint8_t>(tiling.src_size - 1), static_cast<uint8_t>(tiling.dst_size - 1)}};
    task_counts_[pattern.section] += items * tiling.tile_count();
    if (task_counts_[0] + task_counts_[1] + task_counts_[2] > max_tasks) {
      fail(ErrorCode::memory, "the batch has more than 2^31 tiles, which no GPU's memory holds");
    }

    const Geometry geometry = make_geometry(recipe, tiling, schedule_.digits);
    const bool recoded = geometry.src_format != geometry.dst_format;
    for (Task task : make_tasks(tiling, lanes_)) {
      task.geometry = static_cast<u32>(schedule_.geometries.size());
      if (recoded) task.mode |= RECODED;
      modes_.include(task.mode);
      pattern_tasks_.push_back(task);
    }
    schedule_.geometries.push_back(geometry);

    Outline& outline = schedule_.outline;
    const u32 needed = recoded ? ~0u : u32{SIZE};
    outline.moving.src.include(geometry.src_format & needed);
    outline.moving.dst.include(geometry.dst_format & needed);
    outline.computing.src.include(geometry.src_format);
    outline.computing.dst.include(geometry.dst_format);
    far_ |= is_far(tiling);
    for (const Loop& loop : tiling.loops) note_offsets(loop.src_stride, loop.dst_stride, pattern);
  }

  // Makes room for whole groups of each team size. Returns where each size's tasks start.
  std::array<size_t, teams.size()> lay_out_sections() {
    Outline& outline = schedule_.outline;
    std::array<size_t, teams.size()> starts{};
    size_t total = 0;
    for (size_t section = 0; section < teams.size(); ++section) {
      const int64_t groups = groups_for(task_counts_[section], teams[section]);
      if (teams[section] == SMALL_TEAM) outline.small_groups = static_cast<u32>(groups);
      if (teams[section] == MEDIUM_TEAM) outline.medium_groups = static_cast<u32>(groups);
      outline.groups += groups;
      starts[section] = total;
      total += groups * (THREADS / teams[section]);
    }
    schedule_.tasks.resize(total);
    return starts;
  }

  void add_item(size_t index, const Pattern& pattern, size_t& next) {
    const Item& item = batch_.items[index];
    for (size_t i = 0; i < pattern.count; ++i) {
      Task& task = schedule_.tasks[next++] = pattern_tasks_[pattern.first + i];
      task.src_offset += item.src_offset;
      task.dst_offset += item.dst_offset;
      task.item = static_cast<u32>(index);
    }
    note_offsets(item.src_offset, item.dst_offset, pattern);
    Outline::Alignment& alignment = schedule_.outline.alignments[batch_.buffer_of(index)];
    alignment.src |= pattern.alignment.src;
    alignment.dst |= pattern.alignment.dst;
  }

  void note_offsets(int64_t src, int64_t dst, const Pattern& pattern) {
    if ((src & pattern.alignment.src) || (dst & pattern.alignment.dst)) modes_.any |= BYTEWISE;
  }

  const Batch& batch_;
  const int lanes_;
  Schedule schedule_;
  std::vector<Pattern> patterns_;
  std::vector<Task> pattern_tasks_;
  std::array<int64_t, teams.size()> task_counts_{};
  KnownBits modes_;
  bool far_ = false;
};

// The extents of the tile, in the destination's order.
Dims tile_shape(const Tiling& tiling) {
  Dims shape;
  for (const TiledLoop& loop : tiling.loops) {
    if (loop.tile > 1) shape.push_back(loop.tile);
  }
  return shape;
}

std::string describe(const Tiling& tiling, Strategy wanted) {
  std::string text = concat(name_of(tiling.strategy), " (", tiling.reason);
  if (wanted != Strategy::automatic && wanted != tiling.strategy) {
    text += concat("; ", name_of(wanted), " does not suit them, so this is auto's choice");
  }
  if (tiling.team < THREADS) return concat(text, "), ", THREADS / tiling.team, " to a group");
  return concat(text, "), tiles of ", tile_shape(tiling));
}

}  // namespace

Variant Outline::variant(KnownBits run_modes) const {
  if (!(computing.src.any & COMPLEX)) run_modes.any &= ~CONJ;
  Variant variant = run_modes.any & (SCALED | CONJ) ? computing : moving;
  KnownBits& mode = variant.mode;
  mode.any |= run_modes.any;
  mode.all |= run_modes.all;
  // A branch on the other bits costs next to nothing, while each variant costs a compilation.
  mode.all &= STAGED | RECODED | SCALED | READS_DST;
  const auto allow_with = [&mode](u32 present, u32 allowed) {
    if (mode.any & present) mode.any |= allowed;
  };
  allow_with(WIDE_SRC | WIDE_DST, WIDE_SRC | WIDE_DST);
  allow_with(SCALED, ALPHA_IS_ONE | BETA_IS_ONE);
  allow_with(COMPLEX_ALPHA | COMPLEX_BETA, COMPLEX_ALPHA | COMPLEX_BETA);
  return variant;
}

Schedule make_schedule(const Batch& batch, Strategy strategy) {
  return Scheduler(batch, strategy).finish();
}

std::vector<Strategy> strategies_of(const Batch& batch, Strategy wanted) {
  const int lanes = lanes_for(batch);
  std::vector<Strategy> strategies;
  for (const Recipe& recipe : batch.recipes) {
    if (recipe.count != 0) strategies.push_back(choose_tiling(recipe, wanted, lanes).strategy);
  }
  return strategies;
}

std::string explain_schedule(const Batch& batch, Strategy strategy) {
  const int lanes = lanes_for(batch);
  const std::vector<int64_t> counts = items_per_recipe(batch);
  std::array<int64_t, teams.size()> tasks{};
  std::map<std::string, int64_t> kinds;
  for (size_t i = 0; i < counts.size(); ++i) {
    if (batch.recipes[i].count == 0) continue;
    const Tiling tiling = choose_tiling(batch.recipes[i], strategy, lanes);
    tasks[section_of(tiling)] += counts[i] * tiling.tile_count();
    kinds[describe(tiling, strategy)] += counts[i];
  }
  int64_t groups = 0;
  for (size_t i = 0; i < teams.size(); ++i) groups += groups_for(tasks[i], teams[i]);
  if (groups == 0) return "launches: 0\n";

  std::vector<std::pair<std::string, int64_t>> ranked(kinds.begin(), kinds.end());
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& kind) { return kind.second; });
  std::string text = concat("launches: 1, with ", groups, groups == 1 ? " group" : " groups",
                            " of ", int{THREADS}, " threads\n");
  for (size_t i = 0; i < std::min(ranked.size(), explained_kinds); ++i) {
    const auto& [kind, items] = ranked[i];
    text += concat("  ", items, items == 1 ? " item, " : " items, ", kind, "\n");
  }
  if (ranked.size() > explained_kinds) {
    text += concat("  and ", ranked.size() - explained_kinds, " more kinds of tile\n");
  }
  return text;
}

}  // namespace restride::gpu
