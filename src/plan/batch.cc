#include "plan/batch.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "core/hash.h"
#include "core/scaling.h"
#include "restride/detail/message.h"

namespace restride {
namespace {

// So few recipes are found faster by comparing them all than through a hash table.
constexpr size_t few_recipes = 4;
// Keeps a run's traffic, with the destination counted twice, within 63 bits.
constexpr int64_t max_side_bytes = std::numeric_limits<int64_t>::max() / 4;

Element without_idle_flags(Element element) {
  element.conjugated &= is_complex(element.dtype);
  element.swapped &= size_of(part_of(element.dtype)) > 1;
  return element;
}

uint64_t hash_of(const Recipe& recipe) {
  Hash hash;
  hash.add(std::bit_cast<uint64_t>(recipe.src));
  hash.add(std::bit_cast<uint64_t>(recipe.dst));
  for (const Loop& loop : recipe.loops) {
    for (const int64_t word : {loop.extent, loop.src_stride, loop.dst_stride}) hash.add(word);
  }
  return hash.value();
}

bool add_bytes(int64_t& total, int64_t count, int64_t size) {
  int64_t bytes = 0;
  return !__builtin_mul_overflow(count, size, &bytes) &&
         !__builtin_add_overflow(total, bytes, &total) && total <= max_side_bytes;
}

}  // namespace

Recipe::Recipe(Element src, Element dst, LoopNest loops)
    : src(without_idle_flags(src)), dst(without_idle_flags(dst)), loops(std::move(loops)) {
  src_reach.high = src.size;
  dst_reach.high = dst.size;
  for (const Loop& loop : this->loops) {
    count *= loop.extent;
    (loop.src_stride < 0 ? src_reach.low : src_reach.high) += (loop.extent - 1) * loop.src_stride;
    dst_reach.high += (loop.extent - 1) * loop.dst_stride;
  }
}

Layout layout_of(const Recipe& recipe, Element element, int64_t Loop::*stride) {
  Layout layout{element, {}, {}};
  for (const Loop& loop : recipe.loops) {
    layout.shape.push_back(loop.extent);
    layout.byte_strides.push_back(loop.*stride);
  }
  return layout;
}

BatchBuilder::BatchBuilder(size_t item_count, bool shares_buffers) {
  if (item_count > std::numeric_limits<int32_t>::max()) {
    fail(ErrorCode::value, "the batch has ", item_count, " items; the most is 2^31 - 1");
  }
  batch_.items.reserve(item_count);
  batch_.shares_buffers = shares_buffers;
}

void BatchBuilder::add(Recipe recipe, int64_t src_offset, int64_t dst_offset) {
  push({src_offset, dst_offset, intern(std::move(recipe))});
}

void BatchBuilder::add(const Layout& src, const Layout& dst, int64_t src_offset,
                       int64_t dst_offset) {
  NormalisedCopy copy = normalise(src, dst);
  add(Recipe(src.element, dst.element, std::move(copy.loops)), src_offset + copy.src_offset,
      dst_offset + copy.dst_offset);
}

void BatchBuilder::repeat() { push(batch_.items.back()); }

void BatchBuilder::push(Item item) {
  const Recipe& recipe = batch_.recipes[item.recipe];
  if (!add_bytes(batch_.src_bytes, recipe.count, recipe.src.size) ||
      !add_bytes(batch_.dst_bytes, recipe.count, recipe.dst.size)) {
    fail(ErrorCode::value, "with item ", batch_.items.size(),
         ", the call reads or writes more than 2^61 - 1 bytes, which is the most");
  }
  batch_.items.push_back(item);
}

uint32_t& BatchBuilder::slot_for(const Recipe& recipe) {
  for (size_t probe = hash_of(recipe);; ++probe) {
    uint32_t& slot = slots_[probe & (slots_.size() - 1)];
    if (slot == 0 || batch_.recipes[slot - 1] == recipe) return slot;
  }
}

uint32_t BatchBuilder::intern(Recipe&& recipe) {
  std::vector<Recipe>& recipes = batch_.recipes;
  if (recipes.size() < few_recipes) {
    const auto index = static_cast<uint32_t>(std::ranges::find(recipes, recipe) - recipes.begin());
    if (index == recipes.size()) recipes.push_back(std::move(recipe));
    return index;
  }
  if (2 * recipes.size() >= slots_.size()) {
    slots_.assign(std::bit_ceil(8 * recipes.size()), 0);
    for (uint32_t i = 0; i < recipes.size(); ++i) slot_for(recipes[i]) = i + 1;
  }
  uint32_t& slot = slot_for(recipe);
  if (slot == 0) {
    recipes.push_back(std::move(recipe));
    slot = static_cast<uint32_t>(recipes.size());
  }
  return slot - 1;
}

}  // namespace restride
