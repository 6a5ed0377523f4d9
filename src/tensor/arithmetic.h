// Sums and products of arrays. On a device, all that is linear runs there, as copies with alpha and
// beta. A product of two arrays, and arithmetic on integers, take a trip through the host.
#pragma once

#include "restride/tensor.h"
#include "tensor/array.h"

namespace restride {

/// The shape of a result by NumPy's rule, without the last `ignored` axes of each operand. Throws
/// if the two do not broadcast.
Dims broadcast_shape(const Dims& a, const Dims& b, size_t ignored = 0);
/// Throws unless both are on one device.
void check_same_device(const Array& a, const Array& b);

/// The result is dense, in the order of the first operand that has its shape.
Array add(const Array& a, const Array& b);
Array add(const Array& a, Number b);
Array multiply(const Array& a, const Array& b);
Array multiply(const Array& a, Number b);

/// Sums x over the axes along which `shape` broadcasts to it.
Array sum_to(const Array& x, const Dims& shape);

}  // namespace restride
