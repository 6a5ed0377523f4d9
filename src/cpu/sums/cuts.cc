#include "cpu/sums/cuts.h"

#include <algorithm>
#include <cassert>
#include <utility>

#include "cpu/methods/small.h"

namespace restride::cpu {
namespace {

// The strides of a slot, and last its length. Rows that would crowd a few sets of L1 are padded.
Dims slot_strides(const Dims& box, int64_t size) {
  Dims strides{size};
  for (const int64_t extent : box) {
    const bool crowds = extent > 1 && strides.back() % (8 * line_bytes) == 0;
    if (crowds) strides.back() += line_bytes;
    strides.push_back(strides.back() * extent);
  }
  return strides;
}

}  // namespace

Cuts::Cuts(const Sums& sums, DType dtype, int64_t tile_bytes, const Tuning& tuning) : dtype(dtype) {
  assert(3 * tile_bytes <= 2 * Workspace::buffer_bytes);  // Padding adds less than half.
  BatchBuilder read(sums.sources.size());
  BatchBuilder write(sums.destinations.size());
  size_t read_count = 0;
  size_t write_count = 0;
  const int64_t size = size_of(dtype);
  groups.reserve(sums.groups.size());
  for (const Sums::Group& group : sums.groups) {
    if (group.count == 0 || group.item_count == 0) {
      groups.emplace_back();
      continue;
    }
    // In place, the sources of a tile's images are all gathered before it is written.
    const auto images = std::max<int64_t>(1, std::ssize(group.symmetries));
    const auto sources = static_cast<int64_t>(group.source_count);
    const int64_t slots = sources * images + 1;
    constexpr int64_t least = Addition::least_bytes;
    const int64_t in_use = std::max<int64_t>(sources, (sources - 1) * images) + 1;
    const SumTiles tiles(sums, group,
                         std::clamp(tuning.slots_bytes / in_use, least, tile_bytes) / size);
    Dims strides = slot_strides(tiles.box_of(0), size);
    const int64_t slot_bytes = divide_up(strides.back(), least) * least;
    strides.pop_back();
    CutGroup& cut = groups.emplace_back().emplace(
        CutGroup{tiles, slot_bytes, strides, read_count, write_count});
    rows_bytes = std::max(
        rows_bytes, divide_up(sources * int64_t{sizeof(SummedRows)}, line_bytes) * line_bytes);
    slots_bytes = std::max(slots_bytes, slots * cut.pitch());
    const auto has_rows = [&](const Sums::Block& block) { return has_rows_of(block, dtype); };
    const bool takes_rows = tiles.box_of(0)[0] * size >= least &&
                            (std::ranges::any_of(sums.sources_of(group), has_rows) ||
                             std::ranges::any_of(sums.destinations_of(group), has_rows));
    for (size_t kind = 0; kind < tiles.kinds(); ++kind) {
      const Layout slot{dtype, tiles.box_of(kind), strides};
      if (takes_rows) cut.boxes.push_back(slot.shape);
      for (const Sums::Block& source : sums.sources_of(group)) {
        read.add({source.element, slot.shape, source.strides}, slot);
      }
      for (const Sums::Block& destination : sums.destinations_of(group)) {
        write.add(slot, {destination.element, slot.shape, destination.strides});
      }
      read_count += group.source_count;
      write_count += group.item_count;
    }
  }
  reads = std::move(read).finish();
  writes = std::move(write).finish();
}

Transfers::Transfers(const Batch& batch, int64_t Loop::*tensor_side, const Settings& settings,
                     Form form, bool streams) {
  const bool reads = tensor_side == &Loop::src_stride;
  transfers_.reserve(batch.recipes.size());
  for (const Recipe& recipe : batch.recipes) {
    const Nest nest(recipe);
    const Path path = path_for({nest, form, streams, *settings.kernels, *settings.tuning});
    const std::span<Steps> steps = arena_.array<Steps>(nest.loops.size());
    for (size_t k = 0; k < steps.size(); ++k) {
      const Loop& loop = nest.loops[reads ? nest.by_src[k] : k];
      steps[k] = {loop.extent, loop.*tensor_side};
    }
    transfers_.push_back({StripPlan(nest, nest.whole(), path, *settings.kernels).build(arena_),
                          nest.src, nest.dst, Cover((reads ? nest.src : nest.dst).size, steps),
                          nest.count * progress_of(nest, path)});
  }
}

}  // namespace restride::cpu
