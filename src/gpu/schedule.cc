#include "gpu/schedule.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>

#include "gpu/maps.h"
#include "gpu/operands.h"
#include "gpu/tiling.h"
#include "restride/detail/message.h"

namespace restride::gpu {
namespace {

// The kernel counts tasks in 32 bits. That many are for more than any device's memory.
constexpr int64_t max_tasks = int64_t{1} << 31;
// Plan::explain lists this many kinds of tile.
constexpr size_t explained_kinds = 8;

void check_task_count(int64_t count) {
  if (count <= max_tasks) return;
  fail(ErrorCode::memory, "the batch has more than 2^31 tiles, which no GPU's memory holds");
}

void append(const Tasks& tasks, int64_t src_offset, int64_t dst_offset, size_t item, Tasks& all) {
  for (size_t section = 0; section < tasks.size(); ++section) {
    for (Task task : tasks[section]) {
      task.src_offset += src_offset;
      task.dst_offset += dst_offset;
      task.item = static_cast<u32>(item);
      all[section].push_back(task);
    }
  }
}

class Scheduler {
 public:
  Scheduler(const Batch& batch, const Choice& choice)
      : batch_(batch),
        setting_(batch, choice),
        maps_(setting_.sizes),
        patterns_(batch.recipes.size()) {
    outline_.alignments.resize(batch.shares_buffers ? 1 : batch.items.size());
    // Before any memory is spent on them. No thread takes more elements than this.
    int64_t elements = 0;
    for (const Item& item : batch.items) elements += batch.recipes[item.recipe].count;
    check_task_count(elements / choice.threads / choice.thread_bytes);
  }

  Schedule finish(bool aligned) && {
    Tasks tasks;
    for (size_t i = 0; i < batch_.items.size(); ++i) {
      const Item& item = batch_.items[i];
      if (batch_.recipes[item.recipe].count == 0) continue;
      const bool is_wide = aligned && operands_allow_lanes(batch_, i, setting_.sizes.lanes);
      const Pattern* pattern = &pattern_of(item.recipe, is_wide);
      if (!suits(*pattern, item.src_offset, item.dst_offset))
        pattern = &pattern_of(item.recipe, false);
      if (!suits(*pattern, item.src_offset, item.dst_offset)) modes_.any |= BYTEWISE;
      append(pattern->tasks, item.src_offset, item.dst_offset, i, tasks);
      Outline::Alignment& alignment = outline_.alignments[batch_.buffer_of(i)];
      alignment.src |= pattern->alignment.src;
      alignment.dst |= pattern->alignment.dst;
    }
    Schedule schedule{{}, in_groups(tasks), std::move(maps_).take()};
    for (Variant* variant : {&outline_.moving, &outline_.computing}) {
      variant->mode = modes_;
      variant->sizes = setting_.sizes;
    }
    outline_.computing.operand = operand_formats(batch_);
    schedule.outline = std::move(outline_);
    return schedule;
  }

 private:
  // The tasks that each item of a recipe repeats.
  struct Pattern {
    Tasks tasks;
    Outline::Alignment alignment;
  };

  static bool suits(const Pattern& pattern, int64_t src, int64_t dst) {
    return (src & pattern.alignment.src) == 0 && (dst & pattern.alignment.dst) == 0;
  }

  const Pattern& pattern_of(uint32_t recipe, bool aligned) {
    std::optional<Pattern>& known = patterns_[recipe][aligned];
    if (known) return *known;
    Pattern& pattern = known.emplace();
    const std::vector<Part> parts = parts_of(batch_.recipes[recipe], setting_, aligned);
    const Part& main = parts.front();
    const u32 src = main.heading.src_format, dst = main.heading.dst_format;
    pattern.alignment = {static_cast<uint8_t>(main.lanes * (src & SIZE) - 1),
                         static_cast<uint8_t>(main.lanes * (dst & SIZE) - 1)};
    for (const Loop& loop : main.box.loops) {
      if (!suits(pattern, loop.src_stride, loop.dst_stride)) modes_.any |= BYTEWISE;
    }
    const u32 needed = src != dst ? ~0u : u32{SIZE};
    outline_.moving.src.include(src & needed);
    outline_.moving.dst.include(dst & needed);
    outline_.computing.src.include(src);
    outline_.computing.dst.include(dst);
    for (const Part& part : parts) add_tiles(part, pattern.tasks);
    return pattern;
  }

  // In the destination's order. Tiles that are cut short along the same loops are alike.
  void add_tiles(const Part& part, Tasks& tasks) {
    const Box& whole = part.box;
    const Box first = tile_of(part, setting_);
    std::map<uint64_t, Tasks> by_edges;
    SmallVector<int64_t, 8> starts(whole.loops.size());
    for (size_t k = 0; k < starts.size();) {
      Box tile = first;
      uint64_t edges = 0;
      for (size_t i = 0; i < starts.size(); ++i) {
        Loop& loop = tile.loops[i];
        const int64_t left = whole.loops[i].extent - starts[i];
        edges = 2 * edges + (left < loop.extent);
        loop.extent = std::min(loop.extent, left);
        tile.src_offset += starts[i] * loop.src_stride;
        tile.dst_offset += starts[i] * loop.dst_stride;
      }
      const auto [found, is_new] = by_edges.try_emplace(edges);
      if (is_new) found->second = maps_.tasks_of(part, tile);
      append(found->second, tile.src_offset, tile.dst_offset, 0, tasks);
      for (k = 0; k < starts.size(); starts[k++] = 0) {
        starts[k] += first.loops[k].extent;
        if (starts[k] < whole.loops[k].extent) break;
      }
    }
  }

  // Fills up the last group of each section with tasks that have no members.
  std::vector<Task> in_groups(const Tasks& tasks) {
    std::vector<Task> all;
    std::array<int64_t, 3> groups{};
    for (size_t section = 0; section < tasks.size(); ++section) {
      const int teams = setting_.sizes.threads / team_of(section, setting_.sizes);
      groups[section] = divide_up(std::ssize(tasks[section]), teams);
      const size_t end = all.size() + groups[section] * teams;
      check_task_count(static_cast<int64_t>(end));
      all.insert(all.end(), tasks[section].begin(), tasks[section].end());
      all.resize(end);
      for (const Task& task : tasks[section]) modes_.include(task.mode);
    }
    outline_.small_groups = static_cast<u32>(groups[0]);
    outline_.medium_groups = static_cast<u32>(groups[1]);
    outline_.groups = groups[0] + groups[1] + groups[2];
    return all;
  }

  const Batch& batch_;
  const Setting setting_;
  Maps maps_;
  std::vector<std::array<std::optional<Pattern>, 2>> patterns_;  // For narrow accesses, and wide.
  Outline outline_;
  KnownBits modes_;
};

std::string describe(const Recipe& recipe, const Setting& setting, bool is_wide) {
  Part part = parts_of(recipe, setting, is_wide).front();
  if (!is_wide && part.method == SINGLES) part.reason = "a scale or shift changes within an access";
  const Strategy wanted = setting.choice.strategy;
  std::string text =
      concat(name_of(part.strategy()), " (", wanted == part.strategy() ? "as asked" : part.reason);
  if (wanted != Strategy::automatic && wanted != part.strategy()) {
    text += concat("; ", name_of(wanted), " does not suit them, so this is auto's choice");
  }
  if (part.method == LISTED) return text + "), from a list of their elements";
  Dims shape;
  for (const Box tile = tile_of(part, setting); const Loop& loop : tile.loops) {
    if (loop.extent > 1) shape.push_back(loop.extent);
  }
  std::ranges::reverse(shape);
  return concat(text, "), tiles of ", shape, part.lanes > 1 ? " patches" : "");
}

// Equal for two choices of the same Sizes just if they give the same schedule.
std::vector<int64_t> signature_of(const Batch& batch, const Choice& choice) {
  const Setting setting(batch, choice);
  std::vector<int64_t> numbers;
  for (const Recipe& recipe : batch.recipes) {
    if (recipe.count == 0) continue;
    const Part part = parts_of(recipe, setting, true).front();
    numbers.push_back(part.method);
    for (const Box tile = tile_of(part, setting); const Loop& loop : tile.loops) {
      numbers.push_back(loop.extent);
    }
  }
  return numbers;
}

}  // namespace

Variant Outline::variant(KnownBits run_modes) const {
  if (!(computing.src.any & COMPLEX)) run_modes.any &= ~CONJ;
  Variant variant = run_modes.any & (SCALED | CONJ | SATURATED) ? computing : moving;
  KnownBits& mode = variant.mode;
  mode.any |= run_modes.any;
  mode.all |= run_modes.all;
  // A branch on the other bits costs next to nothing, while each variant costs a compilation.
  mode.all &= METHOD | RECODED | SCALED | READS_DST | OPERANDS | NEAREST;
  const auto allow_with = [&mode](u32 present, u32 allowed) {
    if (mode.any & present) mode.any |= allowed;
  };
  allow_with(SCALED, ALPHA_IS_ONE | BETA_IS_ONE);
  allow_with(COMPLEX_ALPHA | COMPLEX_BETA, COMPLEX_ALPHA | COMPLEX_BETA);
  return variant;
}

Schedule make_schedule(const Batch& batch, const Choice& choice, bool aligned) {
  return Scheduler(batch, choice).finish(aligned);
}

std::vector<std::pair<Choice, std::string>> other_choices(const Batch& batch, const Choice& usual) {
  std::vector<std::pair<Choice, std::string>> others;
  std::set seen{signature_of(batch, usual)};
  const auto offer = [&](auto Choice::*field, auto value, const std::string& description) {
    Choice choice = usual;
    choice.*field = value;
    const bool has_other_sizes = Setting(batch, choice).sizes != Setting(batch, usual).sizes;
    if (has_other_sizes || seen.insert(signature_of(batch, choice)).second) {
      others.emplace_back(choice, description);
    }
  };
  using enum Strategy;
  for (const Strategy strategy : {automatic, grouptile, threadtile, elementwise}) {
    offer(&Choice::strategy, strategy, concat("strategy ", name_of(strategy)));
  }
  offer(&Choice::stretch, 1, "tiles with longer runs in the source");
  offer(&Choice::stretch, -1, "tiles with longer runs in the destination");
  for (const int bytes : {usual.thread_bytes / 2, usual.thread_bytes * 2}) {
    offer(&Choice::thread_bytes, bytes, concat(bytes, " bytes for each thread"));
  }
  offer(&Choice::threads, usual.threads / 2, concat("groups of ", usual.threads / 2, " threads"));
  return others;
}

std::string explain_schedule(const Batch& batch, const Choice& choice) {
  if (batch.dst_bytes == 0) return "launches: 0\n";
  const Setting setting(batch, choice);
  std::map<std::pair<uint32_t, bool>, int64_t> counts;
  for (size_t i = 0; i < batch.items.size(); ++i) {
    if (batch.recipe_of(i).count == 0) continue;
    ++counts[{batch.items[i].recipe, operands_allow_lanes(batch, i, setting.sizes.lanes)}];
  }
  std::map<std::string, int64_t> kinds;
  for (const auto& [key, count] : counts) {
    kinds[describe(batch.recipes[key.first], setting, key.second)] += count;
  }

  std::vector<std::pair<std::string, int64_t>> ranked(kinds.begin(), kinds.end());
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& kind) { return kind.second; });
  std::string text = concat("launches: 1, in groups of ", choice.threads,
                            " threads that each load ", choice.thread_bytes, " bytes\n");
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
