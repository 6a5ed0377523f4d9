// Which items suit each Path of the methods that cut boxes, and how large those boxes are.
#pragma once

#include "cpu/methods/strip.h"

namespace restride::cpu {

/// Why the item should not take this path; null if it may.
const char* refusal_of(const Problem& problem, Path path);

/// A tile is a whole number of strips along each loop, or all of it. A strip is cut along two loops
/// at most.
struct BoxShapes {
  Box strip;
  Box tile;
};

BoxShapes shapes_for(const Problem& problem, Path path, const Size& size);

/// True if a strip's rows are taken as they lie in the source.
bool follows_source(const Problem& problem, Path path);

}  // namespace restride::cpu
