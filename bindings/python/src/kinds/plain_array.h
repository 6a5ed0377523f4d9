// NumPy's most usual arrays, for a call that needs none of what a Kind does for the others.
// kinds/numpy.cc defines these, since only it loads NumPy's C interface.
#pragma once

#include "errors.h"
#include "restride/layout.h"

namespace restride::python {

/// Sets view.data and view.layout if `object` is a numpy.ndarray, and no subclass, of NumPy's own
/// numbers in this host's byte order. Returns whether it is.
bool read_plain_array(nb::handle object, View& view);

/// A new array in C order with the dtype of `like`, another array. Sets `data` to its address.
nb::object new_plain_array(nb::handle like, const Dims& shape, void*& data);

}  // namespace restride::python
