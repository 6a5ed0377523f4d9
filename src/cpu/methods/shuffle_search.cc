#include "cpu/methods/shuffle_search.h"

#include <algorithm>
#include <bit>

namespace restride::cpu {
namespace {

// Fewer units move one by one in less time than a few steps take to compile.
constexpr int64_t least_units = 256;

double work_of(const GatherKernel& kernel) {
  return kernel.shuffles + 3 * kernel.moves + 8 * kernel.starts;
}

// No program gains by taking two words from each load, once it waits for them.
bool waits_for_sparse_words(const Incumbent& incumbent) {
  const int64_t unit = incumbent.shape.unit;
  const auto is_dense = [unit](const Loop& loop) {
    return loop.src_stride != 0 && std::abs(loop.src_stride) <= 2 * unit;
  };
  return incumbent.is_cold && incumbent.shape.columns == 1 && unit >= 4 &&
         incumbent.loops[0].src_stride != 0 && std::ranges::none_of(incumbent.loops, is_dense);
}

// Its share of a whole streak's work, in which a program's planes need no filling up.
GatherKernel kernel_for(GatherShape shape, int64_t streak, const Kernels& kernels) {
  shape.planes *= streak;
  GatherKernel kernel = kernels.gather_for(shape);
  kernel.shuffles /= static_cast<double>(streak);
  kernel.starts /= static_cast<double>(streak);
  return kernel;
}

}  // namespace

std::optional<FoundShuffles> search_shuffles(const Incumbent& incumbent, const Kernels& kernels) {
  const GatherShape& shape = incumbent.shape;
  const GatherKernel& kernel = incumbent.kernel;
  const int64_t unit = shape.unit, units = shape.planes * shape.rows * shape.columns;
  // Only a slide does less than this: a step and a store for each 16 bytes.
  const double least_work = 4.0 * units * unit / 16;
  const bool is_quick = unit >= 16 || work_of(kernel) < 1.25 * least_work;
  // Such a unit takes two loads and two stores, as it cannot run on into the next column's.
  const bool moves_twice = unit < 32 && !std::has_single_bit<uint64_t>(unit) && shape.columns == 1;
  if (kernels.shuffle_vectors.empty() || units * incumbent.streak < least_units ||
      (is_quick && !moves_twice) || waits_for_sparse_words(incumbent)) {
    return std::nullopt;
  }

  std::optional<FoundShuffles> best;
  const auto best_work = [&] { return work_of(best ? best->kernel : kernel); };
  const auto try_plan = [&](ShuffleVector vector, bool slides, double most_work) {
    const ShufflePlan plan(incumbent.loops, unit, vector, slides);
    if (!plan.is_possible()) return;
    // One vector rules most programs out. It may have half the steps of the others, or twice as
    // many, which matters where a short slide comes close.
    const double slack = best && best->shape.slides != 0 ? 2 : 1;
    if (work_of(kernel_for(plan.shape(1), incumbent.streak, kernels)) >= slack * most_work) return;
    const GatherShape sampled = plan.shape(5);
    const GatherKernel found = kernel_for(sampled, incumbent.streak, kernels);
    if (work_of(found) < most_work) best = {plan, sampled, found};
  };
  int64_t strides = unit;
  for (const Loop& loop : incumbent.loops) strides |= loop.src_stride | loop.dst_stride;
  const auto usable_bytes = [strides](ShuffleVector vector) {
    return strides % vector.lane_bytes == 0 ? vector.bytes : 0;
  };

  const ShuffleVector widest = std::ranges::max(kernels.shuffle_vectors, {}, usable_bytes);
  // Blocks of vectors take less time than they count.
  const bool has_blocks = shape.columns > 1 && kernel.moves == 0;
  const double weight = moves_twice ? 2 : has_blocks ? 0.7 : 1;
  if (usable_bytes(widest) != 0) try_plan(widest, true, weight * best_work());
  for (const ShuffleVector& vector : kernels.shuffle_vectors) {
    if (is_quick || best_work() < least_work) break;
    if (usable_bytes(vector) == 0) continue;
    if (vector.bytes > 16 && vector.lane_bytes < 4) {
      if (strides % 4 == 0) continue;  // Words have such vectors too.
      // Those of bytes take longest to compile, and gain only on a slow kernel.
      if (vector.lane_bytes == 1 && best_work() < 2.5 * least_work) continue;
    }
    try_plan(vector, false, best_work());
  }
  return best;
}

}  // namespace restride::cpu
