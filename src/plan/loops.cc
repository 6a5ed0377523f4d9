#include "plan/loops.h"

namespace restride {
namespace {

// True if one step of `outer` lands just where `inner` ends, on both sides.
bool can_fuse(const Loop& outer, const Loop& inner) {
  using Wide = __int128;  // One step past a tensor's end need not fit in 63 bits.
  return outer.src_stride == Wide{inner.extent} * inner.src_stride &&
         outer.dst_stride == Wide{inner.extent} * inner.dst_stride;
}

void insert_by_dst_stride(LoopNest& nest, const Loop& loop) {
  nest.push_back(loop);
  size_t i = nest.size() - 1;
  for (; i > 0 && nest[i - 1].dst_stride < loop.dst_stride; --i) nest[i] = nest[i - 1];
  nest[i] = loop;
}

}  // namespace

LoopNest fuse_loops(const LoopNest& nest) {
  LoopNest fused;
  for (Loop loop : nest) {
    if (!fused.empty() && can_fuse(fused.back(), loop)) {
      loop.extent *= fused.back().extent;
      fused.pop_back();
    }
    fused.push_back(loop);
  }
  return fused;
}

NormalisedCopy normalise(const Layout& src, const Layout& dst) {
  if (dst.count() == 0 || dst.element.size == 0) return {{Loop{0, 0, 0}}};

  LoopNest nest;
  int64_t src_offset = 0;
  int64_t dst_offset = 0;
  for (size_t axis = 0; axis < dst.rank(); ++axis) {
    Loop loop{dst.shape[axis], src.byte_strides[axis], dst.byte_strides[axis]};
    if (loop.extent == 1) continue;
    if (loop.dst_stride < 0) {  // Walk this axis from its other end.
      src_offset += (loop.extent - 1) * loop.src_stride;
      dst_offset += (loop.extent - 1) * loop.dst_stride;
      loop = {loop.extent, -loop.src_stride, -loop.dst_stride};
    }
    insert_by_dst_stride(nest, loop);
  }
  return {fuse_loops(nest), src_offset, dst_offset};
}

}  // namespace restride
