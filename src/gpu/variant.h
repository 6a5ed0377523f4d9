// What the kernel is specialised on. Batches with equal variants share one compiled kernel, so a
// variant holds no extent, stride or address.
#pragma once

#include <compare>

#include "gpu/kernel/tables.h"

namespace restride::gpu {

/// What is known about a set of words without looking at one.
struct KnownBits {
  void include(u32 word) {
    any |= word;
    all &= word;
  }
  auto operator<=>(const KnownBits&) const = default;

  u32 any = 0;    ///< The bits set in some word.
  u32 all = ~0u;  ///< The bits set in every word.
};

struct Variant {
  auto operator<=>(const Variant&) const = default;

  KnownBits src;  ///< Formats.
  KnownBits dst;
  KnownBits mode;
  int lanes = 1;     ///< The elements in one wide access.
  bool far = false;  ///< Offsets within a tile need 64 bits.
};

}  // namespace restride::gpu
