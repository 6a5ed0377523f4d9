// A batch of sums on a GPU, in one launch. Its tables go to the device once.
#pragma once

#include <memory>

#include "gpu/backend.h"

namespace restride::gpu {

std::unique_ptr<Program> make_sum_program(DeviceBackend& backend, const Batch& batch);

}  // namespace restride::gpu
