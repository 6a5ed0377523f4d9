// What plans are made for, and the choices that tests and benchmarks take out of their hands.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "cpu/method.h"

namespace restride::cpu {

/// Each choice holds for the recipes that it can serve, and the rest is chosen by cost.
struct Forcing {
  bool operator==(const Forcing&) const = default;

  const Method* method = nullptr;
  std::optional<size_t> size = {};  ///< An index of Tuning::sizes.
  std::optional<bool> prefetch = {};
  std::optional<bool> stream = {};
};

struct Settings {
  const Kernels* kernels;
  const Tuning* tuning;
  Forcing forcing = {};
  bool is_shared = false;  ///< Several threads move the batch.
};

/// The instruction set that RESTRIDE_SIMD names, or else the best; this machine; nothing forced.
/// Throws Error if that name is unknown.
const Settings& usual_settings();

/// What a plan takes when it first runs on the CPU.
const Settings& settings();
/// For tests and benchmarks, while no other thread plans. Null restores the usual ones. They
/// outlive their use, and their kernels and tuning outlive the plans.
void use_settings(const Settings* settings);

/// The usual settings, changed by text such as "simd=AVX2,method=tiles,size=3,prefetch=off,
/// stores=streaming". Throws Error for any other key or value.
Settings parse_settings(std::string_view text);
/// The inverse.
std::string to_text(const Settings& settings);

}  // namespace restride::cpu
