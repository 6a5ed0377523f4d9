// One-shot copies. Each checks everything, throws Error before it writes a byte, and then crosses
// memory once. Each thread keeps a few recent plans, so a repeated call does not plan again.
#pragma once

#include <optional>
#include <span>

#include "restride/export.h"
#include "restride/layout.h"
#include "restride/options.h"
#include "restride/plan.h"

namespace restride {

/// dsts[i] = convert(alpha[i] * permute(srcs[i], perms[i]) + beta[i] * dsts[i])
///
///   const View srcs[] = {{a, Layout::contiguous({2, 3}, DType::float32)}, ...};
///   const View dsts[] = {{b, Layout::contiguous({3, 2}, DType::float16)}, ...};
///   batched_permute(srcs, {1, 0}, dsts, {.alpha = 0.5});
RESTRIDE_API void batched_permute(std::span<const View> srcs, const Permutations& perms,
                                  std::span<const View> dsts, const RunOptions& options = {});

/// batched_permute for one tensor.
inline void permute_copy(const View& src, const Dims& perm, const View& dst,
                         const RunOptions& options = {}) {
  batched_permute({&src, 1}, perm, {&dst, 1}, options);
}

/// dsts[i] = convert(srcs[i]), each source broadcast to its destination's shape. Dtypes and
/// strides may differ from item to item.
RESTRIDE_API void foreach_copy(std::span<const View> dsts, std::span<const View> srcs,
                               const RunOptions& options = {});

/// Plan::permute through the cache of recent plans, for a one-shot call that allocates its results:
/// allocate each dst_layout(i), then call run_fresh.
RESTRIDE_API Plan cached_permute_plan(std::span<const View> srcs, const Permutations& perms,
                                      std::optional<Element> dtype = std::nullopt);

}  // namespace restride
