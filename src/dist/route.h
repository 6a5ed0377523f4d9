// Which box goes to which rank, as one rank sees it.
#pragma once

#include <vector>

#include "dist/partition.h"
#include "dist/request.h"

namespace restride::dist {

/// A message holds its box in C order, with the axes in an order that all ranks share: the wire's.
/// Every box here has its axes in that order, and counts from the corner of the whole tensor.
struct Route {
  /// The permutations that take the source, and the result, to the wire's order.
  Dims src_axes;
  Dims dst_axes;
  /// The wire's order is that of the source or the result. These are its axes in the other's order.
  Dims other_order;

  Box src_box;  ///< What this rank has.
  Box dst_box;  ///< What it gets.
  Box kept;     ///< What is in both. It may be empty.

  /// The rest of the two boxes, by rising pairing().
  std::vector<Part> sends;
  std::vector<Part> receives;
};

/// When two ranks meet, if they cannot all meet at once. Both get the same number, and neither gets
/// it with a third rank: each number pairs the ranks off, and a pair sends both ways together.
constexpr int pairing(int rank, int peer) noexcept { return rank ^ peer; }

/// Takes time n log n for a rank with n partners, however many ranks there are.
Route find_route(const Request& request, int rank);

}  // namespace restride::dist
