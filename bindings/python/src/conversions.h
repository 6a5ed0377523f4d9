// What the library cannot know about a conversion: the real dtypes behind opaque ones, and Python's
// warnings.
#pragma once

#include "arguments.h"
#include "operands.h"

namespace restride::python {

constexpr bool discards_imaginary_part(DType from, DType to) noexcept {
  return is_complex(from) && !is_complex(to) && to != DType::boolean;
}
void warn_of_discarded_imaginary_parts();

/// Throws Error if either dtype is opaque and they differ. Returns true if the conversion discards
/// an imaginary part.
bool check_conversion(const Dtype& from, const Dtype& to, size_t index);

/// The same for each pair, but opaque dtypes may differ in their byte order. Where `dsts` is one
/// tensor that holds all the sources, those must then be alike.
bool check_conversions(const Operands& srcs, const Operands& dsts);
bool check_conversions(const Operands& srcs, const Dtypes& dtypes);
/// For sources that are stacked into one result.
bool check_stacking(const Operands& srcs, const Dtype& dtype);

/// Swaps the bytes that a copy has moved as they were, between opaque dtypes of different orders.
void mend_byte_order(const Operands& srcs, const Operands& dsts);

/// Throws Error unless each destination has its dtype.
void check_dtype_of_out(const Operands& dsts, const Dtypes& dtypes);

inline Dtype dtype_of(const Operands& side, size_t i) {
  return {side.views()[i].layout.element, side[i].opaque};
}

}  // namespace restride::python
