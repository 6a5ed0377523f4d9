#include "plan/staging.h"

#include <algorithm>
#include <numeric>

namespace restride {
namespace {

// Each saved source starts on a cache line.
constexpr int64_t alignment = 64;

// Closes the gaps of `src` and keeps the order of its axes, so that saving it transposes nothing.
// Broadcast axes stay broadcast.
Layout packed(const Layout& src) {
  Dims axes(src.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::sort(axes, {}, [&](int64_t axis) { return std::abs(src.byte_strides[axis]); });
  Layout result = src;
  int64_t stride = src.element.size;
  for (const int64_t axis : axes) {
    if (src.byte_strides[axis] == 0) continue;
    result.byte_strides[axis] = stride;
    stride *= src.shape[axis];
  }
  return result;
}

Layout without_broadcast(Layout layout) {
  for (size_t axis = 0; axis < layout.rank(); ++axis) {
    if (layout.byte_strides[axis] == 0) layout.shape[axis] = 1;
  }
  return layout;
}

}  // namespace

Staging stage_sources(const Batch& batch, std::span<const size_t> hazards,
                      std::span<const size_t> left_out) {
  BatchBuilder save(hazards.size());
  BatchBuilder finish(batch.items.size());
  int64_t used = 0;
  auto hazard = hazards.begin();
  for (size_t i = 0; i < batch.items.size(); ++i) {
    const Item& item = batch.items[i];
    const Recipe& recipe = batch.recipe_of(i);
    if (std::ranges::binary_search(left_out, i)) {
      finish.add(Recipe(recipe.src, recipe.dst, {Loop{0, 0, 0}}), 0, 0);
      continue;
    }
    if (hazard == hazards.end() || *hazard != i) {
      finish.add(recipe, item.src_offset, item.dst_offset);
      continue;
    }
    ++hazard;
    const Layout src = layout_of(recipe, recipe.src, &Loop::src_stride);
    const Layout saved = packed(src);
    save.add(without_broadcast(src), without_broadcast(saved), item.src_offset, used);
    finish.add(saved, layout_of(recipe, recipe.dst, &Loop::dst_stride), used, item.dst_offset);
    used += (save.last_recipe().dst_reach.high + alignment - 1) / alignment * alignment;
  }
  Staging staging{std::move(save).finish(), std::move(finish).finish(), used};
  staging.finish.values = batch.values;
  return staging;
}

}  // namespace restride
