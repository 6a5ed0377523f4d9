// The groups of a plan, as the words that restride/_blocks.py makes of them.
#pragma once

#include <cstdint>
#include <vector>

#include "errors.h"
#include "restride/plan.h"

namespace restride::python {

/// The words are a stored format. Throws Error if they are damaged.
std::vector<Group> groups_in(const nb::bytes& words);

}  // namespace restride::python
