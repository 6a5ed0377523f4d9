#include "core/region.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <numeric>

namespace restride {
namespace {

using Wide = __int128;  // Sums of two reaches need more than 63 bits.

// Decides whether the sum of stride * x, each x within [0, most], can fall in a window.
class Equation {
 public:
  void add(int64_t stride, uint64_t most) {
    if (stride != 0 && most != 0) terms_.push_back({stride, most, 0, 0});
  }

  Overlap solve(Wide low, Wide high, int64_t& budget) {
    merge_terms();
    return search(0, low, high, budget);
  }

 private:
  struct Term {
    int64_t stride;
    Wide most;
    Wide reach;   // The largest sum of this term and those after it,
    int64_t gcd;  // and a divisor of all such sums.
  };

  // Orders terms by falling stride. A term whose stride is a multiple of a smaller one, and whose
  // gaps that one fills, joins it: this removes most of the search for slices of one array.
  void merge_terms() {
    std::ranges::sort(terms_, {}, &Term::stride);
    SmallVector<Term, 8> merged;
    for (const Term& term : terms_) {
      Term* const filler = std::ranges::find_if(merged, [&](const Term& smaller) {
        return term.stride % smaller.stride == 0 &&
               term.stride / smaller.stride <= smaller.most + 1;
      });
      if (filler == merged.end()) {
        merged.push_back(term);
      } else {
        filler->most += term.most * (term.stride / filler->stride);
      }
    }
    Wide reach = 0;
    int64_t gcd = 0;
    for (Term& term : merged) {
      term.reach = reach += term.most * term.stride;
      term.gcd = gcd = std::gcd(gcd, term.stride);
    }
    std::ranges::reverse(merged);
    terms_ = merged;
  }

  Overlap search(size_t k, Wide low, Wide high, int64_t& budget) const {
    if (--budget < 0) return Overlap::undecided;
    low = std::max<Wide>(low, 0);
    high = std::min<Wide>(high, k < terms_.size() ? terms_[k].reach : 0);
    if (low > high) return Overlap::no;
    if (low == 0) return Overlap::yes;

    const Term& term = terms_[k];
    if (high / term.gcd * term.gcd < low) return Overlap::no;
    const Wide rest = term.reach - term.most * term.stride;
    const Wide first = low > rest ? (low - rest + term.stride - 1) / term.stride : 0;
    const Wide last = std::min(term.most, high / term.stride);
    for (Wide x = first; x <= last; ++x) {
      const Overlap found = search(k + 1, low - x * term.stride, high - x * term.stride, budget);
      if (found != Overlap::no) return found;
    }
    return Overlap::no;
  }

  SmallVector<Term, 8> terms_;
};

}  // namespace

Region region_of(const View& view) {
  const Layout& layout = view.layout;
  Region region{reinterpret_cast<uintptr_t>(view.data), 0, {}};
  if (layout.count() == 0) return region;
  region.width = layout.element.size;
  for (size_t axis = 0; axis < layout.rank(); ++axis) {
    const int64_t extent = layout.shape[axis];
    const int64_t stride = layout.byte_strides[axis];
    if (extent == 1) continue;
    if (stride < 0) region.begin += stride * (extent - 1);
    region.steps.push_back({extent, std::abs(stride)});
  }
  return region;
}

uint64_t Region::end() const {
  uint64_t end = begin + width;
  for (const Step& step : steps) end += (step.extent - 1) * step.stride;
  return end;
}

uint64_t width_modulo(const Region& region, uint64_t modulus) {
  uint64_t width = region.width;
  for (const Step& step : region.steps) width += (step.extent - 1) * (step.stride % modulus);
  return width;
}

Overlap overlap(const Region& a, const Region& b, int64_t& budget) {
  // Count a's elements up from its first and b's down from its last, so all terms are positive.
  Equation equation;
  for (const Step& step : a.steps) equation.add(step.stride, step.extent - 1);
  for (const Step& step : b.steps) equation.add(step.stride, step.extent - 1);
  const Wide distance = Wide{b.end()} - b.width - a.begin;

  const int64_t allowed = std::min(budget, max_overlap_steps);
  int64_t left = allowed;
  const Overlap found = equation.solve(distance - (a.width - 1), distance + (b.width - 1), left);
  budget -= allowed - std::max<int64_t>(left, 0);
  return found;
}

Overlap self_overlap(const Region& region) {
  auto steps = region.steps;
  std::ranges::sort(steps, {}, &Step::stride);

  // Two different elements differ last in some step k: by 1 or more there, and by anything in the
  // smaller steps. Nearly always step k clears all of those, and there is nothing to solve.
  int64_t budget = max_overlap_steps;
  int64_t inner_reach = 0;
  for (size_t k = 0; k < steps.size(); ++k) {
    const Step& step = steps[k];
    if (step.extent > 1 && step.stride < inner_reach + region.width) {
      Equation equation;
      equation.add(step.stride, step.extent - 2);
      for (size_t j = 0; j < k; ++j) {
        equation.add(steps[j].stride, 2 * static_cast<uint64_t>(steps[j].extent - 1));
      }
      const Wide centre = Wide{inner_reach} - step.stride;
      const Wide slack = region.width - 1;
      const Overlap found = equation.solve(centre - slack, centre + slack, budget);
      if (found != Overlap::no) return found;
    }
    inner_reach += (step.extent - 1) * step.stride;
  }
  return Overlap::no;
}

}  // namespace restride
