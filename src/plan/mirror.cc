#include "plan/mirror.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

namespace restride {
namespace {

// The loop that steps through the destination as this one does through the source, or the end.
const Loop* image_of(const Loop& loop, const LoopNest& loops) {
  return std::ranges::find(loops, loop.src_stride, &Loop::dst_stride);
}

bool starts_in_place(const Batch& batch, Buffers buffers, size_t item) {
  const size_t buffer = batch.buffer_of(item);
  return batch.recipe_of(item).src.size == batch.recipe_of(item).dst.size &&
         reinterpret_cast<uintptr_t>(buffers.src[buffer]) + batch.items[item].src_offset ==
             reinterpret_cast<uintptr_t>(buffers.dst[buffer]) + batch.items[item].dst_offset;
}

}  // namespace

bool is_mirrored(const Batch& batch, Buffers buffers, size_t item) {
  const LoopNest& loops = batch.recipe_of(item).loops;
  const auto has_image = [&loops](const Loop& loop) {
    const Loop* const image = image_of(loop, loops);
    return image != loops.end() && *image == Loop{loop.extent, loop.dst_stride, loop.src_stride};
  };
  return starts_in_place(batch, buffers, item) && std::ranges::all_of(loops, has_image);
}

bool is_in_place(const Batch& batch, Buffers buffers, size_t item) {
  const auto stays = [](const Loop& loop) { return loop.src_stride == loop.dst_stride; };
  return starts_in_place(batch, buffers, item) &&
         std::ranges::all_of(batch.recipe_of(item).loops, stays);
}

// A box takes whole loops from the innermost on, each with its image, until one pair has to be cut.
MirroredBoxes::MirroredBoxes(const Recipe& recipe, int64_t bytes)
    : src_(recipe.src), dst_(recipe.dst) {
  for (const Loop& loop : recipe.loops) {
    loops_.push_back({loop});
    loops_.back().image = image_of(loop, recipe.loops) - recipe.loops.begin();
  }
  int64_t room = std::max<int64_t>(1, bytes / src_.size);
  for (CutLoop& loop : loops_ | std::views::reverse) {
    CutLoop& image = loops_[loop.image];
    if (loop.part == 0) {
      const bool is_pair = &image != &loop;
      const int64_t most = is_pair ? static_cast<int64_t>(std::sqrt(room)) : room;
      // Whole lines and blocks of vectors, where that is a small step.
      const int64_t round = most < 64 ? most : most / 32 * 32;
      loop.part = image.part = loop.extent <= most ? loop.extent : round;
      room = loop.extent <= most ? room / loop.extent / (is_pair ? loop.extent : 1) : 1;
    }
    loop.parts = (loop.extent + loop.part - 1) / loop.part;
    loop.index_step = std::exchange(count_, count_ * loop.parts);
    if (loop.extent % loop.part != 0) loop.edge = std::exchange(kinds_, 2 * kinds_);
  }
}

MirroredBoxes::Box MirroredBoxes::operator[](int64_t index) const {
  Box box{};
  for (const CutLoop& loop : loops_) {
    const int64_t i = index / loop.index_step % loop.parts;
    if (i + 1 == loop.parts) box.kind |= loop.edge;
    box.src_offset += i * loop.part * loop.src_stride;
    box.dst_offset += i * loop.part * loop.dst_stride;
    box.image += i * loops_[loop.image].index_step;
  }
  return box;
}

Batch MirroredBoxes::batch_of(size_t kind) const {
  LoopNest nest;
  for (const CutLoop& loop : loops_) {
    const int64_t extent = (kind & loop.edge) != 0 ? loop.extent % loop.part : loop.part;
    if (extent > 1) nest.push_back({extent, loop.src_stride, loop.dst_stride});
  }
  BatchBuilder builder(1);
  builder.add(Recipe(src_, dst_, fuse_loops(nest)), 0, 0);
  return std::move(builder).finish();
}

}  // namespace restride
