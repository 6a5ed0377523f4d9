// The extension restride.bench._ceilings: the plain copies that the benchmark measures against.
#pragma once

#include <nanobind/nanobind.h>

namespace restride::bench {

namespace nb = nanobind;

void bind_cpu_copier(nb::module_& module);
void bind_device_copier(nb::module_& module);

}  // namespace restride::bench
