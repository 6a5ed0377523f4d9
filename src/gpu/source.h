// The text that the run-time compilers are given.
#pragma once

#include <string>

#include "gpu/variant.h"

namespace restride::gpu {

struct Source {
  std::string text;
  const char* entry;  ///< The kernel's name.
};

/// What OpenCL or Level Zero makes of a source. The first calls the module a program.
struct Built {
  void* module;
  void* kernel;
};

Source move_source(const Variant& variant);
/// Any other kernel that is written in kernel/dialect.cl.
Source source_in_dialect(const char* kernel, const char* entry);

}  // namespace restride::gpu
