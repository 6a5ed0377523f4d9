// The CPU as a back end.
#pragma once

#include "plan/backend.h"

namespace restride::cpu {

Backend& backend();

}  // namespace restride::cpu
