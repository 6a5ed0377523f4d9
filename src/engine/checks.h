// The checks of a run: its tensors against the plan, and its scalars against the dtypes.
#pragma once

#include <cstdint>
#include <span>

#include "core/layout.h"
#include "plan/describe.h"
#include "restride/options.h"

namespace restride {

/// The one device of all tensors; the CPU if there are none. Throws if they differ.
Device common_device(std::span<const View> srcs, std::span<const View> dsts);

/// Throws Error if their common device says that it cannot address one of them.
void check_reachable(std::span<const View> srcs, std::span<const View> dsts);

inline void check_not_null(const void* data, const Layout& layout, Label label) {
  if (data == nullptr && layout.count() != 0 && layout.element.size != 0) {
    fail(ErrorCode::value, label, " has shape ", layout.shape, " but a null data pointer");
  }
}

/// True if both have one element and one geometry. It is done for every tensor of every call.
inline bool same_tensor(const Layout& a, const Layout& b) noexcept {
  return same_element(a.element, b.element) && same_geometry(a, b);
}

enum class Match : uint8_t {
  exact,
  recoded,  ///< But for a tensor that is stored swapped, conjugated or negated, or no longer so.
};

/// Throws unless the views are `side` of the description's signatures, in number and layout.
Match check_match(const Description& description, Layout Signature::*side,
                  std::span<const View> views);

/// Throws unless each scale and shift is on the device. The description has these values.
void check_operand_devices(const Description& description, const ValueOptions& values,
                           Device device);
/// The same, and they have memory that it can read.
void check_operands_usable(const Description& description, const ValueOptions& values,
                           Device device);

/// Throws unless there is a scalar for each item and its dtypes can take it.
void check_scalars(const Batch& batch, const RunOptions& options);

}  // namespace restride
