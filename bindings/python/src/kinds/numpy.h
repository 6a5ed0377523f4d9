// NumPy's dtypes, which the argument parser and CuPy's arrays need too.
#pragma once

#include <optional>

#include "arguments.h"

namespace restride::python {

/// Loads NumPy's C interface. Called once, at import.
void import_numpy();

/// Nullopt if numpy.dtype() does not take it. Throws Error for a dtype that holds objects.
std::optional<Dtype> parse_numpy_dtype(nb::handle dtype);

/// The numpy.dtype of an element; `opaque` is as Operand::opaque. Throws Error if there is none.
nb::object numpy_dtype_of(Element element, nb::handle opaque = {});

}  // namespace restride::python
