#include "cpu/tuning.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "cpu/lazy.h"

namespace restride::cpu {
namespace {

// In L2, rows of up to 512 bytes gain up to a fifth with no lead. Beyond it, short runs lose a
// tenth by going backwards.
constexpr RunTuning icelake_runs(bool in_l2) {
  return {.prefetched_bytes = 512,
          .parted_bytes = 32 << 10,
          .row_lead_bytes = 6 << 10,
          .stored_lead_bytes = 1 << 10,
          .unled_bytes = in_l2 ? 512 : 256,
          .aliased_bytes = in_l2 ? 1 << 10 : 0,
          .chains = false,
          .in_half_lines = true};
}

// Fetching rows ahead gains a tenth where the last cache has lost them.
constexpr RunTuning zen5_runs(bool in_l2) {
  return {.prefetched_bytes = RunTuning::never,
          .string_bytes = 6 << 10,
          .row_lead_bytes = 6 << 10,
          .stored_lead_bytes = in_l2 ? 0 : 2 << 10};
}

// Prefetching into L1 is 5% faster on Zen 3, and up to a third on Zen 5. Zen 4 is up to twice as
// fast with L2, which can wait for more lines at once. A long run is prefetched a tenth faster in
// parts on Zen 3 and Skylake, and up to a fifth faster in order on Zen 5. Ice Lake gains a tenth
// more from parts that are several pages long, and loses up to as much by touching the pages that
// it will stream.
constexpr Profile profiles[] = {
    {.name = "zen3",
     .l1_bytes = 32 << 10,
     .l2_bytes = 512 << 10,
     .fetching = {.lines = Into::l1, .pages = Into::l1, .pooled_bytes = 4 << 10},
     .lead_bytes = 8 << 10,
     .slab_lead_bytes = 4 << 10,
     .flats = {.lead_bytes = 1 << 10, .order = FlatOrder::abreast},
     .streamed_bytes = 2 << 10,
     .runs = {.parted_bytes = 32 << 10, .stored_lead_bytes = 2 << 10},
     .follows_large_items = true,
     .merged_bytes = 6 << 10,
     .thread_bytes = 224 << 10,
     .costs = {{
#include "cpu/costs/zen3.inc"
     }}},
    {.name = "zen4",
     .l1_bytes = 32 << 10,
     .l2_bytes = 1 << 20,
     .fetching = {.lines = Into::l2, .pages = Into::l2, .pooled_bytes = 4 << 10},
     .lead_bytes = 64 << 10,
     .flats = {.lead_bytes = 1 << 10},
     .streamed_bytes = 8 << 10,
     .costs = {{
#include "cpu/costs/zen4.inc"
     }}},
    {.name = "zen5",
     .l1_bytes = 48 << 10,
     .l2_bytes = 1 << 20,
     .fetching = {.lines = Into::l1, .pages = Into::passing},
     .lead_bytes = 8 << 10,
     .flats = {.lead_bytes = 12 << 10},
     .streamed_bytes = 2 << 10,
     .ragged_factor = 3,
     .kept_share = 0.5,
     .runs = zen5_runs(false),
     .l2_runs = zen5_runs(true),
     .descends_aliased_columns = true,
     .weaves_rows = true,
     .follows_last_cache = true,
     .fetches_next_item = true,
     .thread_bytes = 256 << 10,
     .fitted_sizes = 15,
     .costs = {{
#include "cpu/costs/zen5.inc"
     }}},
    {.name = "skylake",
     .is_intel = true,
     .l1_bytes = 32 << 10,
     .l2_bytes = 1 << 20,
     .fetching = {.lines = Into::l2, .pages = Into::l2, .pooled_bytes = 4 << 10},
     .lead_bytes = 16 << 10,
     .flats = {.lead_bytes = 2 << 10},
     .streamed_bytes = 8 << 10,
     .shares_bandwidth = false,
     .runs = {.parted_bytes = 32 << 10},
     .costs = {{
#include "cpu/costs/skylake.inc"
     }}},
    {.name = "icelake",
     .is_intel = true,
     .l1_bytes = 48 << 10,
     .l2_bytes = 1280 << 10,
     .fetching = {.lines = Into::l2, .pooled_bytes = 128 << 10},
     .stores_from_l1 = true,
     .lead_bytes = 48 << 10,
     .has_fronts = true,
     .flats = {.lead_bytes = 8 << 10,
               .order = FlatOrder::at_fronts,
               .least_bytes = 1280,
               .queued = FlatTuning::most_queued},
     .streamed_bytes = 2 << 10,
     .kept_share = 0.5,
     .shares_bandwidth = false,
     .runs = icelake_runs(false),
     .l2_runs = icelake_runs(true),
     .rows_follow_source = false,
     .follows_last_cache = true,
     .leading_bytes = 9 << 10,
     .fitted_sizes = 15,
     .costs = {{
#include "cpu/costs/icelake.inc"
     }}},
};
static_assert(std::ranges::all_of(profiles, [](const Profile& profile) {
  return profile.flats.queued <= FlatTuning::most_queued;
}));

const Profile& profile_for(const Machine& machine) {
  return *std::ranges::min_element(profiles, {}, [&machine](const Profile& profile) {
    return std::tuple{profile.is_intel != machine.is_intel,
                      std::abs(profile.l2_bytes - machine.l2.bytes),
                      std::abs(profile.l1_bytes - machine.l1.bytes)};
  });
}

// These bound the workspace and the tables, on CPUs with very large caches.
constexpr int64_t most_l1_bytes = 64 << 10;
constexpr int64_t most_l2_bytes = 1 << 20;

constinit Lazy<Tuning> usual;

}  // namespace

Tuning::Tuning(const Machine& machine) : machine(machine), profile(profile_for(machine)) {
  const int64_t l1 = std::min(machine.l1.bytes, most_l1_bytes);
  const int64_t l2 = std::min(machine.l2.bytes, most_l2_bytes);
  sizes = {{{.strip_bytes = l1 / 2, .tile_bytes = l2 / 16},
            {.strip_bytes = l1 / 4, .tile_bytes = l2 / 8},
            {.strip_bytes = l1 / 8, .tile_bytes = l2 / 4},
            {.strip_bytes = l1 / 2, .tile_bytes = l2 / 4, .run_bytes = 1024, .band_bytes = 32},
            {.strip_bytes = l1 / 8, .tile_bytes = l2 / 16},
            {.strip_bytes = l1 / 4, .tile_bytes = l2 / 4},
            {.strip_bytes = l1 / 4, .tile_bytes = l2 / 2},
            {.strip_bytes = l1 / 4, .tile_bytes = l2 / 8, .run_bytes = 512, .band_bytes = 64},
            {.strip_bytes = l1 / 4, .tile_bytes = l2 / 8, .height = 2},
            {.strip_bytes = l1 / 8, .tile_bytes = l2 / 8, .run_bytes = 512, .band_bytes = 64},
            {.strip_bytes = l1 / 8, .tile_bytes = l2 / 4, .band_bytes = 64},
            {.strip_bytes = l1 / 8, .tile_bytes = l2 / 8, .run_bytes = 1024, .band_bytes = 16},
            {.strip_bytes = l1 / 2, .tile_bytes = l2 / 4, .run_bytes = 2048, .band_bytes = 16},
            {.strip_bytes = l1 / 16, .tile_bytes = l2 / 8, .band_bytes = 128},
            {.strip_bytes = l1 / 8, .tile_bytes = l2 / 4, .run_bytes = 4096, .band_bytes = 32}}};
  small_bytes = l1 / 8;
  small_flat_bytes = l1;
  // Once both sides pass L1, unrolled gathers are up to half as fast again.
  small_stepped_bytes = profile.runs.in_half_lines ? l1 / 2 : l1;
  sum_tile_bytes = std::min(l2 / 8, most_l1_bytes);
  slots_bytes = l2 / 2;
}

Level Tuning::level_of(int64_t bytes) const {
  if (bytes <= machine.l2.bytes) return Level::l2;
  if (bytes <= machine.last_bytes / 4) return Level::last;
  return bytes <= machine.last_bytes ? Level::partly_last : Level::memory;
}

std::array<double, level_count> Tuning::blend_for(int64_t bytes) const {
  const auto l2 = static_cast<double>(machine.l2.bytes);
  const double last = std::max(static_cast<double>(machine.last_bytes), 8 * l2);
  const double middles[level_count] = {l2 / 2, 2 * l2, last / 2, 2 * last};
  std::array<double, level_count> weights = {};
  if (bytes <= middles[0]) return {1};
  for (size_t i = 1; i < level_count; ++i) {
    if (bytes >= middles[i]) continue;
    weights[i] = std::log(bytes / middles[i - 1]) / std::log(middles[i] / middles[i - 1]);
    weights[i - 1] = 1 - weights[i];
    return weights;
  }
  weights.back() = 1;
  return weights;
}

Work Tuning::costs_for(int64_t bytes) const {
  const std::array<double, level_count> weights = blend_for(bytes);
  Work blended;
  for (size_t i = 0; i < level_count; ++i) blended.add(profile.costs[i], weights[i]);
  return blended;
}

bool Tuning::keeps(int64_t bytes, int quarters) const {
  return bytes <= machine.l2.bytes ||
         bytes <= profile.kept_share * machine.last_bytes / 4 * quarters;
}

Fetching Tuning::fetching_for(int64_t bytes, bool streams) const {
  Fetching fetching = profile.fetching;
  if (profile.stores_from_l1 && !streams && level_of(bytes) == Level::memory) {
    fetching.lines = Into::l1;
  }
  return fetching;
}

const Tuning& usual_tuning() {
  return usual.get([] { return Tuning(this_machine()); });
}

}  // namespace restride::cpu
