// Cuts a rank's traffic into rounds that fit its scratch memory, and orders them.
//
// Ranks need no common clock for this. Both ends cut a part into the same pieces, and give each
// piece the same turn. A rank starts its sends by rising turn, and its receives too, and it waits
// for a round only once it has started all its pieces, in both directions, up to that round's last
// turn. So the earliest unfinished piece anywhere is started at both ends, and nothing deadlocks.
#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "dist/route.h"

namespace restride::dist {

/// The rounds of one direction. They are found one at a time, since there may be millions.
class Rounds {
 public:
  /// A round holds at most `capacity` elements, which is positive and the same on every rank.
  /// `other_order` is the route's.
  Rounds(std::span<const Part> parts, Dims other_order, int rank, int64_t capacity)
      : parts_(parts), other_order_(std::move(other_order)), rank_(rank), capacity_(capacity) {}

  /// Moves on to the next round, or to the first.
  void advance();
  /// The current round. Empty after the last.
  std::span<const Part> pieces() const noexcept { return pieces_; }

  /// True if there is a current round, and it is safe to wait for it while the other direction
  /// stands at its own. Of two directions, that holds for one at least until both are done.
  bool can_wait(const Rounds& other) const noexcept;

 private:
  struct Turn {
    auto operator<=>(const Turn&) const = default;

    int pairing = 0;
    int64_t piece = 0;
  };

  Turn next_turn() const noexcept { return {pairing(rank_, parts_.front().peer), next_piece_}; }

  std::span<const Part> parts_;  // Those with a piece still to come.
  Dims other_order_;
  int rank_;
  int64_t capacity_;
  int64_t next_piece_ = 0;  // Of the first of them.
  std::vector<Part> pieces_;
  Turn last_turn_;  // Of the current round.
};

}  // namespace restride::dist
