// The extension restride._core.
#include "module.h"

#include "kinds/numpy.h"

NB_MODULE(_core, module) {
  using namespace restride::python;
  // Plans in globals and in daemon threads outlive the interpreter, which is no fault.
  nb::set_leak_warnings(false);
  register_error_translator();
  import_numpy();

  bind_direct(module);
  bind_copies(module);
  bind_dist(module);
  bind_instruments(module);
  bind_plan(module);
  bind_runtime(module);
  bind_sums(module);
  bind_tensor(module);
  bind_torch(module);
}
