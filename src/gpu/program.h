// A batch on a GPU. Its geometry goes to the device once and never changes. Addresses belong to a
// binding or to one launch, and scalars to one launch, so any streams may share a program.
#pragma once

#include <memory>

#include "gpu/backend.h"

namespace restride::gpu {

std::unique_ptr<Program> make_program(DeviceBackend& backend, const Batch& batch,
                                      Strategy strategy);

}  // namespace restride::gpu
