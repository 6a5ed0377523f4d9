// The checks on one rank's tensors. The engine would find the same faults piece by piece, but only
// once messages are on their way and other ranks have begun to write.
#pragma once

#include "restride/layout.h"

namespace restride::dist {

/// Throws unless both are in host memory and have the planned shapes and dtypes, with any strides,
/// and each element of `dst` can be written.
void check_parts(const View& src, const Layout& planned_src, const View& dst,
                 const Layout& planned_dst);

/// False only if two checked tensors share no byte.
bool may_overlap(const View& a, const View& b);

}  // namespace restride::dist
