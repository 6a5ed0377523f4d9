// The CPU's part of Plan::explain: what will run, and why.
#pragma once

#include <functional>
#include <string>

#include "cpu/choose.h"

namespace restride::cpu {

/// `choices` gives the very ones that a run of each form uses.
std::string explain(const Batch& batch, const Settings& settings, int64_t threads,
                    const std::function<const Choices&(Form)>& choices);

}  // namespace restride::cpu
