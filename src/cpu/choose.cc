#include "cpu/choose.h"

#include <algorithm>
#include <bit>
#include <cassert>
#include <cmath>
#include <utility>

#include "cpu/fronts.h"

namespace restride::cpu {
namespace {

// The last so many searches may serve a later recipe.
constexpr size_t most_precedents = 32;

// An arena for a candidate that is only asked for its counts.
struct Scratch {
  std::byte bytes[1024];
  Arena arena{bytes};
};

// True if the loops come in the same order, and none is more than four times as long as the
// other's.
bool resemble(const Nest& a, const Nest& b) {
  const auto alike = [](const Loop& x, const Loop& y) {
    return x.extent / 4 <= y.extent && y.extent / 4 <= x.extent;
  };
  return a.src == b.src && a.dst == b.dst && a.by_src == b.by_src &&
         a.dense_loops() == b.dense_loops() && std::ranges::equal(a.loops, b.loops, alike) &&
         transposes(a) == transposes(b);
}

// True for a cast that is best made as a copy. Integers wrap, so the low bytes of a wider one are
// the result. Vectors narrow them faster, unless a step has to be gathered anyway.
bool copies_low_bytes(const Nest& nest) {
  if (!is_integer(nest.src.dtype) || !is_integer(nest.dst.dtype)) return false;
  const bool has_step = nest.by_src[0] == 0 && std::abs(nest.loops[0].src_stride) > nest.src.size;
  return nest.dst.size == nest.src.size ||
         (nest.dst.size < nest.src.size && has_step && std::endian::native == std::endian::little);
}

// Each item must be one tile, which is fetched as a long run and leaves room for others in a round.
size_t turn_for(std::span<const Choice> choices, const Batch& batch, const Tuning& tuning) {
  const int64_t lead = tuning.profile.lead_bytes;
  const auto suits = [&](const Choice& choice) {
    return choice.option.policy.prefetch && choice.tile_count == 1 &&
           choice.tile_bytes >= least_page && choice.tile_bytes <= lead / 2;
  };
  if (!tuning.profile.has_fronts || choices.empty() || !std::ranges::all_of(choices, suits))
    return 0;
  return std::max<size_t>(1, lead / Fronts::count / (batch.src_bytes / batch.items.size()));
}

// It does not pay for a tiny source, or for one that is mostly gaps.
int64_t early_bytes_for(const Recipe& recipe, const Problem& problem) {
  const Tuning& tuning = problem.tuning;
  const auto [low, high] = recipe.src_reach;
  const bool pays = tuning.profile.fetches_next_item && !problem.is_in_l2() && problem.is_small() &&
                    low == 0 && high > tuning.item_bytes &&
                    high <= 2 * recipe.count * recipe.src.size;
  return pays ? std::min(high, tuning.small_bytes) : 0;
}

// The items of one recipe, and the streaks in which they follow each other.
struct Streaks {
  int64_t items = 0;
  int64_t count = 0;
};

SmallVector<Streaks, 4> streaks_by_recipe(const Batch& batch) {
  SmallVector<Streaks, 4> streaks(batch.recipes.size());
  uint32_t last = UINT32_MAX;
  for (const Item& item : batch.items) {
    ++streaks[item.recipe].items;
    streaks[item.recipe].count += std::exchange(last, item.recipe) != item.recipe;
  }
  return streaks;
}

}  // namespace

Chooser::Chooser(const Settings& settings, int64_t batch_bytes, Form form)
    : settings_(settings), batch_bytes_(batch_bytes), unspent_bytes_(batch_bytes), form_(form) {}

Nest Chooser::nest_of(const Recipe& recipe) const {
  Nest nest(recipe);
  if (form_ != Form::plain || !is_ordinary(nest.src)) return nest;
  if (copies_low_bytes(nest)) nest.src = nest.dst.dtype;
  // A gather leaves behind the imaginary parts that a plain cast would drop, unless vectors
  // transpose whole numbers faster.
  const bool is_one_by_one =
      nest.src.size == 16 || std::abs(nest.loops[0].src_stride) <= line_bytes;
  const bool drops_them = !is_complex(nest.dst.dtype) && nest.dst.dtype != DType::boolean;
  if (nest.is_gathered() && is_one_by_one && drops_them) {
    nest.src = part_of(nest.src.dtype);
  }
  return nest;
}

Problem Chooser::problem(const Nest& nest, bool streams) const {
  return {nest,
          form_,
          streams,
          *settings_.kernels,
          *settings_.tuning,
          batch_bytes_,
          settings_.is_shared};
}

Offer Chooser::plan(const Nest& nest, Option option, Arena& arena) const {
  const Tuning& tuning = *settings_.tuning;
  Size size = tuning.sizes[option.size];
  size.tile_bytes = std::min(
      size.tile_bytes, tuning.most_tile_bytes(batch_bytes_, transposes(nest), settings_.is_shared));
  return option.method->plan(problem(nest, option.policy.stream), size, arena);
}

bool Chooser::may_stream(const Nest& nest) const {
  if (!settings_.kernels->can_stream() || reads_dst(form_)) return false;
  return nest.dense_loops() > 0 &&
         (problem(nest, true).keeps_bits() || has_aligned_dst_strides(nest.loops, nest.dst.size));
}

void Chooser::estimate(const Nest& nest, const Forcing& forcing, size_t sizes,
                       const std::function<void(const Estimate&)>& visit) const {
  const Tuning& tuning = *settings_.tuning;
  const Work costs = tuning.costs_for(batch_bytes_);
  const auto try_option = [&](Option option) {
    Scratch scratch;
    const Candidate* const candidate = plan(nest, option, scratch.arena).candidate;
    if (candidate == nullptr) return;
    const Problem problem = this->problem(nest, option.policy.stream);
    const Traffic traffic = candidate->traffic(problem);
    for (const bool prefetch : {false, true}) {
      if (forcing.prefetch.value_or(prefetch) != prefetch) continue;
      option.policy.prefetch = prefetch;
      const Work work = work_of(traffic, option.policy, problem.converts(), tuning.machine);
      visit({option, *candidate, work, time_of(work, costs)});
    }
  };
  for (const bool stream : {false, true}) {
    if (forcing.stream.value_or(stream) != stream || (stream && !may_stream(nest))) continue;
    for (const Method* const method : methods()) {
      if (forcing.method != nullptr && forcing.method != method) continue;
      if (stream && !method->can_stream) continue;
      const size_t first = forcing.size.value_or(0);
      const size_t end = forcing.size ? first + 1 : std::max(sizes, method->least_sizes);
      for (size_t size = first; size < end; ++size) {
        try_option({method, static_cast<uint8_t>(size), {false, stream}});
      }
    }
  }
}

Forcing Chooser::usual(const Nest& nest, Forcing forcing) const {
  const Caching caching = caching_of(nest, form_, batch_bytes_, settings_);
  if (caching == Caching::paced) forcing.prefetch = forcing.prefetch.value_or(true);
  if (caching == Caching::either || caching == Caching::paced) return forcing;
  forcing.stream = forcing.stream.value_or(false);
  if (caching != Caching::kept && !*forcing.stream) {
    forcing.prefetch = forcing.prefetch.value_or(caching == Caching::fetched);
    if (caching == Caching::in_rows) {
      forcing.size = forcing.size.value_or(settings_.tuning->size_for_rows(nest.src_unit_bytes()));
    }
  }
  return forcing;
}

Option Chooser::choose_small(const Nest& nest, int64_t bytes) const {
  const Forcing& forcing = settings_.forcing;
  const Tuning& tuning = *settings_.tuning;
  const bool is_flat = problem(nest, false).is_flat();
  const int64_t factor = bytes < batch_bytes_ / many_recipes ? tuning.profile.ragged_factor : 1;
  const bool worth_streaming =
      !tuning.keeps(batch_bytes_, 4) && nest.dense_loops() == nest.loops.size() &&
      nest.count * nest.dst.size >=
          (is_flat ? tuning.streamed_flat_bytes : factor * tuning.profile.streamed_bytes);
  const bool stream = forcing.stream.value_or(worth_streaming) && may_stream(nest);
  // The kernel that streams flat copies does its own prefetching.
  const bool prefetch = tuning.is_far(batch_bytes_) && !(stream && is_flat);
  return {methods().front(), 0, {forcing.prefetch.value_or(prefetch), stream}};
}

// The table lists the methods from the one that does least.
Option Chooser::first_offer(const Nest& nest) const {
  for (const Method* const method : methods()) {
    Scratch scratch;
    if (plan(nest, {method}, scratch.arena).candidate != nullptr) return {method};
  }
  return {};
}

Chooser::Precedent Chooser::search(const Nest& nest, int64_t bytes) {
  const int64_t price = settings_.tuning->choice_bytes;
  const auto most = static_cast<int64_t>(fitted_sizes());
  const auto sizes =
      static_cast<size_t>(std::clamp<int64_t>(std::max(bytes, unspent_bytes_) / price, 1, most));
  unspent_bytes_ -= static_cast<int64_t>(sizes) * price;

  Option best;
  double least = INFINITY;
  const auto find_best = [&](const Forcing& forcing, size_t tried) {
    estimate(nest, usual(nest, forcing), tried, [&](const Estimate& estimate) {
      if (estimate.nanoseconds >= least) return;
      least = estimate.nanoseconds;
      best = estimate.option;
    });
    return best.method != nullptr;
  };
  // A recipe that cannot have all that is forced gives up the method; or else the size and the kind
  // of store; or else both. In some size, `rows` or `tiles` moves anything.
  const auto& [method, size, prefetch, stream] = settings_.forcing;
  [[maybe_unused]] const bool found = find_best(settings_.forcing, sizes) ||
                                      find_best({nullptr, size, prefetch, stream}, sizes) ||
                                      find_best({method, {}, prefetch}, size_count) ||
                                      find_best({nullptr, {}, prefetch}, size_count);
  assert(found);
  return {nest, best, least / static_cast<double>(nest.count)};
}

bool Chooser::can_follow(const Nest& nest, int64_t bytes, const Precedent& precedent) const {
  if (!resemble(nest, precedent.nest)) return false;
  if (bytes < settings_.tuning->choice_bytes) {
    if (precedent.option.policy.stream && !may_stream(nest)) return false;
    Scratch scratch;
    return plan(nest, precedent.option, scratch.arena).candidate != nullptr;
  }
  // An option may suit one shape and not its like: one of whole lines, and one with a row more.
  constexpr double slack = 1.3;
  bool suits = false;
  estimate(nest, forcing_of(precedent.option), 1, [&](const Estimate& estimate) {
    suits = estimate.nanoseconds <= slack * precedent.nanoseconds * static_cast<double>(nest.count);
  });
  return suits;
}

Option Chooser::choose(const Nest& nest, int64_t bytes) {
  const Method* const forced = settings_.forcing.method;
  if (problem(nest, false).is_small() && (forced == nullptr || forced == methods().front())) {
    return choose_small(nest, bytes);
  }
  // Any comparison would take several times as long as such a batch.
  if (batch_bytes_ <= settings_.tuning->choice_bytes / 4 && settings_.forcing == Forcing{}) {
    if (const Option option = first_offer(nest); option.method != nullptr) return option;
  }
  if (bytes < static_cast<int64_t>(fitted_sizes()) * settings_.tuning->choice_bytes) {
    for (const Precedent& precedent : precedents_) {
      if (can_follow(nest, bytes, precedent)) return precedent.option;
    }
  }
  if (precedents_.size() == most_precedents) precedents_.erase(precedents_.begin());
  return precedents_.emplace_back(search(nest, bytes)).option;
}

Choices::Choices(const Batch& batch, const Settings& settings, Form form)
    : choices_(batch.recipes.size()) {
  Chooser chooser(settings, touched_bytes(batch), form);
  const std::vector<int64_t> bytes = bytes_by_recipe(batch);
  const SmallVector<Streaks, 4> streaks = streaks_by_recipe(batch);
  for (size_t i = 0; i < choices_.size(); ++i) {
    const Recipe& recipe = batch.recipes[i];
    if (recipe.count == 0) continue;
    const Nest nest = chooser.nest_of(recipe);
    const Option option = chooser.choose(nest, bytes[i]);
    Problem problem = chooser.problem(nest, option.policy.stream);
    const auto [items, count] = streaks[i];
    problem.items = items;
    if (option.method == methods().front() && option.policy == Policy{} &&
        items > (BareGather::least_bundled - 1) * count) {
      problem.streak = divide_up(items, count);
    }
    const Candidate* const candidate =
        chooser.plan(nest, option, arena_).candidate->prepare(problem, arena_);
    const int64_t alignment = std::max<int64_t>(
        candidate->dst_alignment(), problem.streams && !problem.keeps_bits() ? nest.dst.size : 1);
    choices_[i] = {candidate,
                   candidate->bare_gather(),
                   option,
                   option.method == methods().front() && problem.is_flat() &&
                       option.policy == Policy{.prefetch = false, .stream = true},
                   static_cast<uint32_t>(alignment - 1),
                   nest.src,
                   nest.dst,
                   candidate->tile_count(),
                   nest.count * nest.src.size / candidate->tile_count(),
                   recipe.dst_reach.high,
                   early_bytes_for(recipe, problem)};
    fetch_early_ |= choices_[i].early_bytes != 0;
    policy_ |= option.policy;
    misalignment_ |= choices_[i].misalignment;
  }
  turn_ = turn_for(choices_, batch, *settings.tuning);
}

std::vector<int64_t> bytes_by_recipe(const Batch& batch) {
  std::vector<int64_t> bytes(batch.recipes.size());
  for (const Item& item : batch.items) {
    const Recipe& recipe = batch.recipes[item.recipe];
    bytes[item.recipe] += recipe.count * recipe.src.size + recipe.count * recipe.dst.size;
  }
  return bytes;
}

}  // namespace restride::cpu
