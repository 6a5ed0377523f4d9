// What others need of NumPy's dtypes and arrays. Only kinds/numpy.cc loads NumPy's C interface.
#pragma once

#include <optional>

#include "arguments.h"

namespace restride::python {

/// Loads NumPy's C interface. Called once, at import.
void import_numpy();

bool is_numpy_dtype(nb::handle object);
/// Nullopt if numpy.dtype() does not take it. Throws Error for a dtype that holds objects.
std::optional<Dtype> parse_numpy_dtype(nb::handle dtype);

/// The numpy.dtype of an element; `opaque` is as Operand::opaque. Throws Error if there is none.
nb::object numpy_dtype_of(Element element, nb::handle opaque = {});

/// Sets view.data and view.layout if `object` is a numpy.ndarray, and no subclass, of NumPy's own
/// numbers in this host's byte order. Returns whether it is.
bool read_plain_array(nb::handle object, View& view);
/// A new array in C order with the dtype of `like`, another array. Sets `data` to its address.
nb::object new_plain_array(nb::handle like, const Dims& shape, void*& data);

/// An array in this memory, which `base` keeps alive unless it is null.
nb::object array_in(const View& view, nb::object base = {});
/// A new array of so many bytes. Sets `data` to its address.
nb::object new_bytes(int64_t count, void*& data);

}  // namespace restride::python
