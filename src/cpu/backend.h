// The CPU as a back end.
#pragma once

#include "plan/backend.h"

namespace restride::cpu {

Backend& backend();

/// As Backend::allocate, but zero. Large ones take neither time nor memory until they are used.
std::shared_ptr<void> allocate_zeros(int64_t bytes);

/// For the whole huge pages within fresh memory, which then takes far fewer page faults.
void ask_for_huge_pages(void* start, int64_t bytes) noexcept;

}  // namespace restride::cpu
