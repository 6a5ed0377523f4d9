// Compiles a kernel on Level Zero, which lies under SYCL on Intel's GPUs. SYCL does all the rest.
#pragma once

#include "gpu/source.h"

namespace restride::gpu::ze {

/// The kernel may use any memory of the context. Throws Error, with the compiler's log.
Built build_kernel(void* context, void* device, const Source& source);

}  // namespace restride::gpu::ze
