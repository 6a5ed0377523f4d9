// A batch, compiled for the CPU.
#pragma once

#include <memory>

#include "cpu/settings.h"
#include "plan/backend.h"

namespace restride::cpu {

/// The batch outlives the program.
std::unique_ptr<Program> make_program(const Batch& batch, const Settings& settings);

}  // namespace restride::cpu
