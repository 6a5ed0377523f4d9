#include "plan/sum_tiles.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace restride {
namespace {

// Each loop that is cut may double the kinds of tile.
constexpr size_t most_cut_loops = 6;
// So many blocks on each side have a say in the shape.
constexpr size_t most_blocks = 8;
// Parts of whole vectors, where that is a small step.
constexpr int64_t granule = 8;

// The loops of a block, from its innermost.
Dims order_of(const Sums::Block& block) {
  Dims order(block.strides.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t k) { return stride_key(block.strides[k]); });
  return order;
}

// The run of a block within a box that is not the whole: its length, and the loop that ends it.
std::pair<int64_t, int64_t> run_of(const Dims& order, const Dims& box, const Dims& extents) {
  const int64_t* k = order.begin();
  int64_t length = box[*k];
  while (box[*k] == extents[*k]) length *= box[*++k];
  return {length, *k};
}

// The block with the shortest run gets a longer one, for as long as any can.
Dims grown_box(const Sums& sums, const Sums::Group& group, int64_t volume, size_t most_loops) {
  const Dims& extents = group.extents;
  std::vector<Dims> orders;
  for (const std::span<const Sums::Block> side :
       {sums.destinations_of(group), sums.sources_of(group)}) {
    for (const Sums::Block& block : side.first(std::min(side.size(), most_blocks))) {
      orders.push_back(order_of(block));
    }
  }
  const auto fits = [&](const Dims& box) {
    size_t used = 0;
    size_t cut = 0;
    for (size_t k = 0; k < box.size(); ++k) {
      used += box[k] > 1;
      cut += box[k] > 1 && box[k] < extents[k];
    }
    return Layout{{}, box, {}}.count() <= volume && used <= most_loops && cut <= most_cut_loops;
  };
  Dims box(extents.size(), 1);
  while (!orders.empty() && box != extents) {
    const auto shortest = std::ranges::min_element(
        orders, {}, [&](const Dims& order) { return run_of(order, box, extents).first; });
    const int64_t k = run_of(*shortest, box, extents).second;
    Dims grown = box;
    const int64_t step = box[k] < granule ? box[k] : divide_up(box[k], 8 * granule) * granule;
    grown[k] = std::min(extents[k], box[k] + step);
    for (const Sums::Symmetry& symmetry : group.symmetries) grown[symmetry[k]] = grown[k];
    if (fits(grown)) {
      box = grown;
    } else {
      orders.erase(shortest);
    }
  }
  return box;
}

}  // namespace

SumTiles::SumTiles(const Sums& sums, const Sums::Group& group, int64_t volume, size_t most_loops) {
  const bool is_whole = group.count <= volume && group.extents.size() <= most_loops;
  const Dims box = is_whole ? group.extents : grown_box(sums, group, volume, most_loops);
  for (size_t k = 0; k < box.size(); ++k) {
    CutLoop loop{group.extents[k], box[k], divide_up(group.extents[k], box[k]), count_};
    // As many parts, but nearly equal.
    const int64_t even = divide_up(divide_up(loop.extent, loop.parts), granule) * granule;
    loop.part = std::min(loop.part, even);
    if (loop.extent % loop.part != 0) loop.edge = std::exchange(kinds_, 2 * kinds_);
    count_ *= loop.parts;
    loops_.push_back(loop);
  }
}

int64_t SumTiles::image_of(int64_t tile, const Sums::Symmetry& symmetry) const {
  int64_t image = 0;
  for (size_t k = 0; tile != 0; tile /= loops_[k++].parts) {
    image += tile % loops_[k].parts * loops_[symmetry[k]].tile_step;
  }
  return image;
}

Dims SumTiles::box_of(size_t kind) const {
  Dims box;
  for (const CutLoop& loop : loops_) {
    box.push_back((kind & loop.edge) != 0 ? loop.extent % loop.part : loop.part);
  }
  return box;
}

}  // namespace restride
