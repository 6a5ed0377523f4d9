// What the kernel is specialised on. Batches with equal variants share one compiled kernel, so a
// variant holds no extent, stride or address.
#pragma once

#include <algorithm>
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

/// How much a group and a thread take on.
struct Sizes {
  auto operator<=>(const Sizes&) const = default;

  /// Of a thread, for patches that take so many loads of so many elements.
  int slots(int loads, int load_lanes) const {
    return SLOTS_OF(thread_bytes, loads, load_lanes * src_bytes);
  }
  int listed_slots() const { return std::min<int>(LISTED_SLOTS, slots(1, 1)); }
  int staged_slots() const { return SLOTS_OF(STAGED_BYTES(thread_bytes), 1, src_bytes); }
  /// Of a crossed patch, which then has 64 bytes at most.
  int side() const { return lanes == ACCESS_BYTES ? 8 : std::min(lanes, 4); }

  int threads;       ///< Of a group.
  int thread_bytes;  ///< Of the source, that a thread has in flight.
  int src_bytes;     ///< Of the batch's widest source element.
  int lanes;         ///< The elements in one wide access.
};

struct Variant {
  auto operator<=>(const Variant&) const = default;

  KnownBits src;  ///< Formats.
  KnownBits dst;
  KnownBits mode;
  Sizes sizes = {};
  bool has_float64 = true;  ///< The device does.
  KnownBits operand = {};   ///< The formats of scales and shifts.
  int sum_format = 0;       ///< Unless 0, it is the kernel of sums, which computes in this format.
};

}  // namespace restride::gpu
