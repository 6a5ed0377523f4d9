#include "cpu/values/route.h"

#include <algorithm>

#include "core/scaling.h"

namespace restride::cpu {
namespace {

int64_t parts_of(DType dtype) { return is_complex(dtype) ? 2 : 1; }

bool is_small_float(DType dtype) { return is_float(dtype) && size_of(dtype) < 4; }

bool rounds_to_nearest(DType from, DType to, CastRule rule) {
  return rule.rounding == Rounding::nearest && is_float(from) && is_integer(to);
}

struct Hop {
  Stage stage;
  DType to;
};

// The first stage of the way between two real dtypes. Every hop but the last is exact, or rounds in
// a way that cannot change the final result.
Hop first_hop(const Stages& stages, DType from, DType to) {
  using enum DType;
  const auto by_way_of = [&](DType next) { return Hop{stages.convert[from][next], next}; };
  if (stages.convert[from][to]) return by_way_of(to);
  if (from == boolean) return by_way_of(uint8);
  if (from == float64) return {stages.float64_to_odd_float32, float32};
  if (is_small_float(from) || size_of(from) < 4) return by_way_of(float32);

  // A wide integer to a small float. Where float32 would round, most of those overflow anyway.
  if (detail::facts_of(to).exponent_bits < 8) return by_way_of(float32);
  return size_of(from) == 4 ? by_way_of(float64) : Hop{stages.to_odd_float64[from], float64};
}

}  // namespace

Route::Route(const Stages& stages, Element from, Element to, CastRule rule) {
  widest_ = std::max(from.size, to.size);
  const bool drops_infinities = rule.drops_infinities(to.dtype);
  if (from == to && !drops_infinities) return;
  if (from.swapped) add(stages.swap_bytes[part_of(from.dtype)], parts_of(from.dtype));
  if (from.dtype == to.dtype) {
    add_signs(stages, from.dtype, from.negated != to.negated, from.conjugated != to.conjugated);
  } else {
    add_signs(stages, from.dtype, from.negated, from.conjugated);
    add_dtypes(stages, from.dtype, to.dtype, rule);
    add_signs(stages, to.dtype, to.negated, to.conjugated);
  }
  if (drops_infinities) add(stages.to_finite[part_of(to.dtype)], parts_of(to.dtype));
  if (to.swapped) add(stages.swap_bytes[part_of(to.dtype)], parts_of(to.dtype));
}

void Route::add(Stage stage, int64_t numbers_per_element) {
  steps_[length_++] = {stage, numbers_per_element};
}

void Route::add_signs(const Stages& stages, DType dtype, bool negate, bool conjugate) {
  if (negate) add(stages.negate[part_of(dtype)], parts_of(dtype));
  if (conjugate) add(stages.conjugate[dtype]);
}

void Route::add_dtypes(const Stages& stages, DType from, DType to, CastRule rule) {
  if (!is_complex(from) && !is_complex(to)) return add_reals(stages, from, to, 1, rule);
  if (stages.convert[from][to] && !rounds_to_nearest(part_of(from), to, rule)) {
    return add(stages.convert[from][to]);
  }
  if (is_complex(from) && is_complex(to)) {
    return add_reals(stages, part_of(from), part_of(to), 2, rule);
  }
  if (is_complex(from)) add(stages.convert[from][part_of(from)]);
  add_reals(stages, part_of(from), part_of(to), 1, rule);
  if (is_complex(to)) add(stages.convert[part_of(to)][to]);
}

void Route::add_reals(const Stages& stages, DType from, DType to, int64_t parts, CastRule rule) {
  if (rounds_to_nearest(from, to, rule)) {
    const DType exact = from == DType::float64 ? from : DType::float32;
    add_reals(stages, from, exact, parts, {});
    add(stages.to_nearest_whole[exact], parts);
    from = exact;
  }
  // Integers of one width wrap by keeping their bits.
  while (from != to && !(is_integer(from) && is_integer(to) && size_of(from) == size_of(to))) {
    Hop hop = first_hop(stages, from, to);
    if (hop.to == to && rule.rounding == Rounding::up) add(stages.up_to_power, parts);
    if (hop.to == to && rule.saturate == false && stages.overflowing[to]) {
      hop = from == DType::float32 ? Hop{stages.overflowing[to], to}
                                   : first_hop(stages, from, DType::float32);
    }
    add(hop.stage, parts);
    from = hop.to;
    widest_ = std::max(widest_, size_of(from) * parts);
  }
}

}  // namespace restride::cpu
