#include "ceilings.h"

NB_MODULE(_ceilings, module) {
  restride::bench::bind_cpu_copier(module);
  restride::bench::bind_device_copier(module);
}
