#include "cpu/methods/nest.h"

#include <algorithm>
#include <numeric>

#include "cpu/kernels/kernels.h"

namespace restride::cpu {

Nest::Nest(const Recipe& recipe) : src(recipe.src), dst(recipe.dst), count(recipe.count) {
  const auto take = [this](const LoopNest& nest) {
    for (size_t k = nest.size(); k-- > 0;) loops.push_back(nest[k]);
  };
  if (src.dtype == DType::opaque) {
    LoopNest bytes = recipe.loops;
    if (src.size > 1) bytes.push_back({src.size, 1, 1});
    take(fuse_loops(bytes));
    count *= src.size;
    src = dst = DType::uint8;
  } else {
    take(recipe.loops);
  }
  if (loops.empty()) loops.push_back({1, src.size, dst.size});

  // std::stable_sort would allocate.
  const auto key = [this](size_t k) { return stride_key(loops[k].src_stride); };
  for (size_t k = 0; k < loops.size(); ++k) {
    by_src.push_back(static_cast<uint8_t>(k));
    for (size_t i = k; i > 0 && key(by_src[i - 1]) > key(k); --i)
      std::swap(by_src[i - 1], by_src[i]);
  }
}

Box Nest::whole() const {
  Box box;
  for (const Loop& loop : loops) box.push_back(loop.extent);
  return box;
}

Nest::SourceRuns Nest::src_runs() const {
  StepList steps;
  for (const uint8_t k : by_src) steps.push_back({loops[k].extent, loops[k].src_stride});
  const Cover all(src.size, steps);
  return {all.bytes, all.outer.empty() ? 0 : std::abs(all.outer[0].stride) - all.bytes};
}

int64_t Nest::unit_length() const {
  const Loop& inner = loops[0];
  return inner.src_stride == src.size && inner.dst_stride == dst.size ? inner.extent : 1;
}

bool Nest::merges_planes_of(int64_t bytes) const {
  return loops[0].extent <= 4 && dense_loops() > 1 && loops[1].src_stride == src.size &&
         by_src[0] == 1 && loops[1].extent * src.size >= bytes;
}

bool Nest::has_stepped_rows() const {
  const int64_t row = src_unit_bytes();
  return loops.size() <= 3 && row >= GatherShape::least_stepped_bytes &&
         row <= GatherShape::most_stepped_bytes;
}

bool Nest::has_spaced_rows() const {
  const Loop& inner = loops[0];
  const int64_t step = std::abs(inner.src_stride);
  return loops.size() > 1 && by_src[0] == 0 && src.size >= 4 && step > src.size &&
         step <= line_bytes && inner.extent >= GatherShape::least_collected &&
         inner.extent <= GatherShape::most_collected;
}

size_t Nest::repeating_loop() const {
  if (loops[0].src_stride == 0) return 0;
  // Each repeat is a run for the epilogue, which must fill a vector on both sides.
  const int64_t least_bytes = std::max(16, 32 / std::min(src.size, dst.size)) * dst.size;
  const size_t dense = dense_loops();
  for (size_t k = 1; k < dense; ++k) {
    if (loops[k].src_stride == 0 && loops[k].dst_stride >= least_bytes) return k;
  }
  return 0;
}

size_t Nest::dense_loops() const {
  size_t k = 0;
  for (int64_t bytes = dst.size; k < loops.size() && loops[k].dst_stride == bytes; ++k) {
    bytes *= loops[k].extent;
  }
  return k;
}

int64_t Nest::slab_bytes() const {
  const Loop& outer = loops.back();
  const bool is_dense = dense_loops() == loops.size() && src_runs().bytes == count * src.size;
  return is_dense && loops.size() > 1 && outer.src_stride == outer.dst_stride &&
                 src.size == dst.size
             ? outer.dst_stride
             : 0;
}

int64_t src_pitch(std::span<const Loop> loops, int64_t size) {
  int64_t pitch = INT64_MAX;
  for (const Loop& loop : loops) {
    if (loop.src_stride != 0) pitch = std::min(pitch, std::abs(loop.src_stride));
  }
  return pitch == INT64_MAX ? size : std::max(size, std::min(pitch, line_bytes));
}

bool has_aligned_dst_strides(std::span<const Loop> loops, int64_t size) {
  return std::ranges::all_of(loops,
                             [size](const Loop& loop) { return loop.dst_stride % size == 0; });
}

int64_t volume_of(Extents box) {
  return std::accumulate(box.begin(), box.end(), int64_t{1}, std::multiplies());
}

}  // namespace restride::cpu
