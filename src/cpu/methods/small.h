// Items that are one strip. Anything more would take longer to plan and to start than to move them.
#pragma once

#include "cpu/methods/strip.h"

namespace restride::cpu {

/// For an item that is one strip.
Path path_for(const Problem& problem);

/// A candidate that moves the whole item as one strip, and prefetches all that lies between its
/// ends.
Candidate* whole_item(Path path, Arena& arena);

}  // namespace restride::cpu
