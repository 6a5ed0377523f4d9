// Addresses that are a large power of two apart fall into the same set of a cache, and go to the
// same channel of the memory. These estimate how much that will hurt.
#pragma once

#include <cstdint>
#include <span>

#include "cpu/machine.h"
#include "cpu/memory/footprint.h"

namespace restride::cpu {

/// For runs of `bytes` at the first `count` points of some loops. It is 0 while they fill half of
/// their sets at most, and grows by 1 each time that their number doubles.
double crowding(const Cache& cache, std::span<const Steps> loops, int64_t count, int64_t bytes);

/// From 0 to 1, for runs that are `stride` apart.
double channel_crowding(int64_t stride);

/// The same for how often they start at one place in a page, where the core confuses addresses.
double aliasing(int64_t stride);

}  // namespace restride::cpu
