#include "gpu/box.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <tuple>

namespace restride::gpu {
namespace {

constexpr int64_t line_bytes = 128;

}  // namespace

int64_t Box::volume() const {
  int64_t volume = 1;
  for (const Loop& loop : loops) volume *= loop.extent;
  return volume;
}

int64_t Box::span(int64_t Loop::*side) const {
  int64_t bytes = 0;
  for (const Loop& loop : loops) bytes += (loop.extent - 1) * std::abs(loop.*side);
  return bytes;
}

LoopOrder Box::dst_order() const {
  LoopOrder order(loops.size());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

LoopOrder Box::src_order() const {
  LoopOrder order = dst_order();
  std::ranges::sort(order, {}, [this](size_t k) {
    return std::tuple(loops[k].src_stride == 0, std::abs(loops[k].src_stride), k);
  });
  return order;
}

bool Box::transposes(int64_t point_bytes) const {
  const LoopOrder order = src_order();
  int64_t run_bytes = point_bytes;
  for (size_t k = 0; k < order.size() && run_bytes < line_bytes; ++k) {
    if (order[k] != k) return loops[order[k]].src_stride != 0;
    run_bytes *= std::min(loops[k].extent, line_bytes);
  }
  return false;
}

}  // namespace restride::gpu
