// Copies of an array into another dtype, order or device.
#pragma once

#include "restride/tensor.h"
#include "tensor/array.h"

namespace restride {

/// A dense copy on the same device, in one pass: alpha * x, converted to `element`.
Array copy_of(const Array& x, const Dims& order, Element element, Stream stream = nullptr,
              std::complex<double> alpha = 1.0);

/// A dense copy on any device. Between devices it also takes a pass on the source's side, unless
/// the source has the result's dtype and layout already.
Array copy_to(const Array& x, Device device, const Dims& order, Element element,
              Stream stream = nullptr);

/// x itself if it is on `device` with just this element, else a copy in its own order.
Array converted(const Array& x, Element element, Device device);

/// One element, with rank 0. A real dtype takes a complex number's real part.
Array constant(Number number, DType dtype, Device device);

Array zeros(const Dims& shape, const Dims& order, Element element, Device device,
            Stream stream = nullptr);

}  // namespace restride
