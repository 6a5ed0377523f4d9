// What the blocks of a batch leave uncovered in their destination, as a batch that clears it.
#pragma once

#include <cstdint>

#include "plan/batch.h"
#include "restride/layout.h"

namespace restride {

/// For a dense buffer that holds all the blocks. The new batch's source is one 0 of up to 8 bytes.
Batch gaps_of(const Batch& batch, const Layout& buffer);

}  // namespace restride
