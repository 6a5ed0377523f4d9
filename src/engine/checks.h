// The checks of a run: its tensors against the plan, and its scalars against the dtypes.
#pragma once

#include <cstdint>
#include <span>

#include "plan/describe.h"
#include "restride/options.h"

namespace restride {

/// The one device of all tensors; the CPU if there are none. Throws if they differ.
Device common_device(std::span<const View> srcs, std::span<const View> dsts);

enum class Match : uint8_t {
  exact,
  recoded,  ///< But for a tensor that is stored swapped, conjugated or negated, or no longer so.
};

/// Throws unless the views are `side` of the description's signatures, in number and layout.
Match check_match(const Description& description, Layout Signature::*side,
                  std::span<const View> views);

/// Throws unless there is a scalar for each item and its dtypes can take it.
void check_scalars(const Batch& batch, const RunOptions& options);

}  // namespace restride
