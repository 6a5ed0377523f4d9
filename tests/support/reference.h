// What restride must compute, written as plainly as possible and sharing no code with it.
//
// A long double holds every value of every dtype exactly, so a conversion here is a single rounding
// of the true value, done by arithmetic and not by the bit tricks of the kernels.
#pragma once

#include <complex>
#include <cstddef>
#include <optional>
#include <span>

#include "restride/restride.h"

namespace restride::testing {

using Real = long double;

struct Value {
  Real real = 0;
  Real imag = 0;
};

Value read_value(const std::byte* from, Element element);
/// Converts by the rules of docs/values.md.
void write_value(Value value, std::byte* to, Element element, Rounding rounding = Rounding::trunc,
                 std::optional<bool> saturate = std::nullopt);

/// Equal bits, or a NaN in the same part of both.
bool same_but_for_nan_payload(const std::byte* a, const std::byte* b, Element element);

/// Calls visit(src_offset, dst_offset) with the byte offsets of each element.
void for_each_element(const Layout& src, const Dims& perm, const Layout& dst,
                      const std::function<void(int64_t, int64_t)>& visit);

/// One element at a time. No source may overlap a destination.
void reference_permute(std::span<const View> srcs, const Permutations& perms,
                       std::span<const View> dsts, const RunOptions& options);

/// Likewise for a sum, which may have no terms. It is in float64 if `is_wide`, else in float32.
void reference_sum(std::span<const Term> terms, const View& dst, bool is_wide,
                   const RunOptions& options);
/// True if a sum that reads or writes such elements is in float64.
bool is_summed_wide(Element element);

}  // namespace restride::testing
