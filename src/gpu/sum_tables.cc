#include "gpu/sum_tables.h"

#include <bit>

#include "gpu/launcher.h"
#include "gpu/parts.h"
#include "plan/sum_tiles.h"

namespace restride::gpu {
namespace {

u64 bits_of(double number, DType computed) {
  return part_of(computed) == DType::float64 ? std::bit_cast<u64>(number)
                                             : std::bit_cast<u32>(static_cast<float>(number));
}

// Its strides are those of the loops along which a whole tile has more than one element.
SumBlock row_of(const Sums::Block& block, const Dims& whole, KnownBits& formats, KnownBits& modes) {
  SumBlock row{};
  row.format = format_of(block.element, block.element.size);
  formats.include(row.format);
  int64_t bits = block.offset;
  for (size_t k = 0, used = 0; k < whole.size(); ++k) {
    bits |= block.strides[k];
    if (whole[k] > 1) row.strides[used++] = block.strides[k];
  }
  if (bits % block.element.size != 0) modes.any |= BYTEWISE;
  return row;
}

SumTask task_of(const Sums::Group& group, const Dims& whole, const Dims& box) {
  SumTask task{};
  task.volume = 1;
  for (size_t used = 0, k = 0; used < SUM_LOOPS; ++used, ++k) {
    while (k < whole.size() && whole[k] == 1) ++k;
    const auto extent = static_cast<u32>(k < whole.size() ? box[k] : 1);
    task.extents[used] = extent;
    task.reciprocals[used] = (1u << SUM_SHIFT) / extent + 1;
    task.volume *= extent;
  }
  task.first_source = static_cast<u32>(group.first_source);
  task.first_item = static_cast<u32>(group.first_item);
  task.item_count = static_cast<u32>(group.item_count);
  return task;
}

}  // namespace

SumTables::SumTables(const Sums& sums)
    : sources(sums.sources.size()), destinations(sums.destinations.size()) {
  variant.sum_format = static_cast<int>(format_of(sums.computed, size_of(sums.computed)));
  variant.sizes = {SUM_THREADS, 1, 1, 1};
  const DefaultFloatMode float_mode;
  for (const auto& [coefficient, source] : sums.terms) {
    terms.push_back({bits_of(coefficient.real(), sums.computed),
                     bits_of(coefficient.imag(), sums.computed), static_cast<u32>(source),
                     coefficient.imag() != 0});
  }
  for (const Sums::Group& group : sums.groups) {
    if (group.count == 0 || group.item_count == 0) continue;
    const SumTiles tiles(sums, group, SUM_TILE, SUM_LOOPS);
    const Dims whole = tiles.box_of(0);
    for (size_t j = group.first_source; j < group.first_source + group.source_count; ++j) {
      sources[j] = row_of(sums.sources[j], whole, variant.src, variant.mode);
    }
    for (size_t i = group.first_item; i < group.first_item + group.item_count; ++i) {
      destinations[i] = row_of(sums.destinations[i], whole, variant.dst, variant.mode);
      destinations[i].first_term = sums.first_terms[i];
      destinations[i].term_count = static_cast<u32>(sums.terms_of(i).size());
    }
    for (int64_t tile = 0; tile < tiles.count(); ++tile) {
      tasks.push_back(task_of(group, whole, tiles.box_of(tiles.kind_of(tile))));
      tasks.back().first_offset = offsets.size();
      for (const auto blocks : {sums.destinations_of(group), sums.sources_of(group)}) {
        for (const Sums::Block& block : blocks) {
          offsets.push_back(block.offset + tiles.offset_of(tile, block));
        }
      }
    }
  }
  if (variant.src.any == 0) variant.src = variant.dst;  // There is no source.
}

}  // namespace restride::gpu
