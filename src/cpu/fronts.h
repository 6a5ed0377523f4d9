// An order of items in which the source is read at four *fronts*, each in its own quarter of them.
//
// A round is fetched as four parts side by side. Taken in order, its items would start four new
// sequences of lines in each round. Here each part goes on where it ended in the round before.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/memory/prefetcher.h"

namespace restride::cpu {

class Fronts {
 public:
  static constexpr size_t count = Sequences::count;

  /// The items' own order.
  Fronts() = default;
  /// Each front takes `turn` items at a time. Those that are left over come last, in order.
  Fronts(size_t items, size_t turn)
      : turn_(turn),
        share_(items / (count * turn) * turn),
        turns_left_(items / (count * turn) * count) {}

  /// The item that comes after this one. Ask once for each, from the first on.
  size_t after(size_t item) {
    if (turns_left_ == 0 || ++taken_ < turn_) return item + 1;
    taken_ = 0;
    if (--turns_left_ == 0) return item + 1;
    return turns_left_ % count == 0 ? item + 1 - (count - 1) * share_ : item + 1 - turn_ + share_;
  }

 private:
  size_t turn_ = 0;
  size_t share_ = 0;
  size_t turns_left_ = 0;
  size_t taken_ = 0;  // In this turn.
};

}  // namespace restride::cpu
