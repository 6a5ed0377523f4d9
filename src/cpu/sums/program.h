// A batch of sums, compiled for the CPU.
#pragma once

#include <memory>

#include "cpu/settings.h"
#include "plan/backend.h"

namespace restride::cpu {

/// Of the settings' forcing, only the policy counts.
std::unique_ptr<Program> make_sum_program(const Batch& batch, const Settings& settings);

}  // namespace restride::cpu
