// Starting a tiny item takes longer than moving it. So the items of a *streak*, which have one
// recipe and follow each other, move in *bundles*: their planes become those of one gather.
#pragma once

#include <cstddef>

#include "cpu/job.h"

namespace restride::cpu {

/// Moves the streak that starts at `item`, up to `end` at most. Returns the item after those.
size_t move_streak(const Job& job, const Choice& choice, size_t item, size_t end,
                   Workspace& workspace);

}  // namespace restride::cpu
