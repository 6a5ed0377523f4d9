#include "dist/route.h"

#include <algorithm>
#include <numeric>

#include "core/permutation.h"

namespace restride::dist {
namespace {

// True if `part` is one run of memory within `whole` in C order.
bool is_one_run(const Box& part, const Box& whole) {
  bool stepped = false;
  for (size_t axis = 0; axis < part.shape.size(); ++axis) {
    if (stepped && part.shape[axis] != whole.shape[axis]) return false;
    stepped |= part.shape[axis] > 1;
  }
  return true;
}

// A part that is one run in the wire's order travels without being packed, or unpacked. Rank 0 has
// the largest boxes, and its own part stands for all, so that every rank makes the same choice.
bool prefers_src_order(const Partition& src, const Partition& dst, const Dims& perm) {
  const Box src_box = src.box_of(0);
  const Box dst_box = dst.box_of(0);
  const Box part = intersection(permuted(src_box, perm), dst_box);
  return !is_one_run(part, dst_box) &&
         is_one_run(permuted(part, inverse_permutation(perm)), src_box);
}

std::vector<Part> parts_of_others(const Partition& owners, const Box& box, int rank) {
  std::vector<Part> parts = owners.cut(box);
  std::erase_if(parts, [&](const Part& part) { return part.peer == rank; });
  std::sort(parts.begin(), parts.end(), [&](const Part& a, const Part& b) {
    return pairing(rank, a.peer) < pairing(rank, b.peer);
  });
  return parts;
}

}  // namespace

Route find_route(const Request& request, int rank) {
  Partition src(request.shape, request.src_grid);
  Partition dst(restride::permuted(request.shape, request.perm), request.dst_grid);

  Dims same_order(request.perm.size());
  std::iota(same_order.begin(), same_order.end(), 0);
  const bool src_order = prefers_src_order(src, dst, request.perm);

  Route route;
  route.src_axes = src_order ? same_order : request.perm;
  route.dst_axes = src_order ? inverse_permutation(request.perm) : same_order;
  route.other_order = inverse_permutation(src_order ? route.dst_axes : route.src_axes);
  src = src.permuted(route.src_axes);
  dst = dst.permuted(route.dst_axes);
  route.src_box = src.box_of(rank);
  route.dst_box = dst.box_of(rank);
  route.kept = intersection(route.src_box, route.dst_box);
  route.sends = parts_of_others(dst, route.src_box, rank);
  route.receives = parts_of_others(src, route.dst_box, rank);
  return route;
}

}  // namespace restride::dist
