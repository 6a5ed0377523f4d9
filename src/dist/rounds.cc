#include "dist/rounds.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace restride::dist {
namespace {

// A piece takes at least so many neighbouring elements of the tensor that is not in the wire's
// order. That is a cache line of the narrowest dtype; with fewer, each line is fetched many times.
constexpr int64_t least_run = 64;

// Widens `tile` towards `shape` along `axes`, innermost first, up to `limit` elements in all.
void widen(Dims& tile, const Dims& shape, const Dims& axes, int64_t limit) {
  int64_t count = std::accumulate(tile.begin(), tile.end(), int64_t{1}, std::multiplies());
  for (size_t k = axes.size(); k-- > 0;) {
    const int64_t axis = axes[k];
    const int64_t across = count / tile[axis];
    tile[axis] = std::min(shape[axis], limit / across);
    count = across * tile[axis];
  }
}

// A box in equal tiles, but for those at its edges. Tiles are as whole as can be along the wire's
// inner axes, so a box that is a single run of memory is cut into single runs where there is room.
class Tiling {
 public:
  Tiling(const Box& box, const Dims& other_order, int64_t capacity)
      : box_(box), tile_(box.shape.size(), 1) {
    Dims wire_order(tile_.size());
    std::iota(wire_order.begin(), wire_order.end(), 0);
    int64_t run = least_run;
    while (run * run > capacity) run /= 2;  // Leaves as long a run in the wire's order.
    widen(tile_, box.shape, other_order, run);
    widen(tile_, box.shape, wire_order, capacity);
    for (size_t axis = 0; axis < tile_.size(); ++axis) size_ *= tiles_along(axis);
  }

  int64_t size() const { return size_; }

  Box operator[](int64_t index) const {
    Box tile = box_;
    for (size_t axis = tile_.size(); axis-- > 0;) {
      const int64_t offset = index % tiles_along(axis) * tile_[axis];
      index /= tiles_along(axis);
      tile.start[axis] += offset;
      tile.shape[axis] = std::min(tile_[axis], box_.shape[axis] - offset);
    }
    return tile;
  }

 private:
  int64_t tiles_along(size_t axis) const { return (box_.shape[axis] - 1) / tile_[axis] + 1; }

  const Box& box_;
  Dims tile_;
  int64_t size_ = 1;
};

}  // namespace

void Rounds::advance() {
  pieces_.clear();
  for (int64_t room = capacity_; !parts_.empty();) {
    const Part& part = parts_.front();
    const Tiling tiling(part.box, other_order_, capacity_);
    Box piece = tiling[next_piece_];
    room -= count_of(piece);
    if (room < 0) return;

    pieces_.push_back({part.peer, std::move(piece)});
    last_turn_ = next_turn();
    if (++next_piece_ == tiling.size()) {
      parts_ = parts_.subspan(1);
      next_piece_ = 0;
    }
  }
}

bool Rounds::can_wait(const Rounds& other) const noexcept {
  return !pieces_.empty() && (other.parts_.empty() || last_turn_ < other.next_turn());
}

}  // namespace restride::dist
