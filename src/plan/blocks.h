// From the blocks or groups of two flat buffers to a checked batch. Its one signature is that of
// the buffers.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "plan/describe.h"

namespace restride {

Description describe_blocks(size_t count, const std::function<void(size_t, Block&)>& read,
                            const Permutations& perms, Element src, const PlanOptions& options);
Description describe_groups(std::span<const Group> groups, const Permutations& perms, Element src,
                            const PlanOptions& options);

}  // namespace restride
