// The CPU as a back end.
#pragma once

#include "plan/backend.h"

namespace restride::cpu {

Backend& backend();

/// For tests: the least cost, in bytes, that is worth a thread. 0 restores the real value.
void pretend_thread_bytes(int64_t bytes);

}  // namespace restride::cpu
