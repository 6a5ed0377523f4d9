# Precompiles the standard headers, for a build that runs once. Other builds do without, since a
# compiler cache and clang-tidy do not take such headers.
include_guard()

set(headers <algorithm> <atomic> <chrono> <complex> <functional> <map> <memory> <mutex> <numeric>
            <optional> <span> <sstream> <string> <variant> <vector>)
get_property(layers GLOBAL PROPERTY RESTRIDE_LAYERS)
foreach(layer IN LISTS layers)
  if(layer STREQUAL restride_core)
    target_precompile_headers(${layer} PRIVATE ${headers})
  else()
    target_precompile_headers(${layer} REUSE_FROM restride_core)
  endif()
endforeach()
file(GLOB kernels ${PROJECT_SOURCE_DIR}/src/cpu/kernels/*.cc)
set_property(SOURCE ${kernels} TARGET_DIRECTORY restride_cpu PROPERTY SKIP_PRECOMPILE_HEADERS ON)

if(TARGET restride_python)
  target_precompile_headers(restride_python PRIVATE <nanobind/nanobind.h> ${headers}
                            ${PROJECT_SOURCE_DIR}/bindings/python/src/calls.h)
endif()
