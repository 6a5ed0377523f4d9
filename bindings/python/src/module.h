// The parts of the extension. Each adds its functions and classes to the module.
#pragma once

#include "errors.h"

namespace restride::python {

void bind_ceiling(nb::module_& module);
void bind_copies(nb::module_& module);
void bind_device_ceiling(nb::module_& module);
void bind_dist(nb::module_& module);
void bind_plan(nb::module_& module);
void bind_runtime(nb::module_& module);
void bind_survey(nb::module_& module);
void bind_tensor(nb::module_& module);
void bind_torch(nb::module_& module);

}  // namespace restride::python
