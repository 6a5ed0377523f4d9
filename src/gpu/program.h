// A batch on a GPU. Its tasks and maps go to the device once and never change. Addresses belong to
// a binding or to one launch, and scalars to one launch, so any streams may share a program.
#pragma once

#include <memory>

#include "gpu/backend.h"
#include "gpu/parts.h"

namespace restride::gpu {

std::unique_ptr<Program> make_program(DeviceBackend& backend, const Batch& batch,
                                      const Choice& choice);

}  // namespace restride::gpu
