// Python's spellings of dtypes, permutations, scalars and streams. Each parser throws Error.
#pragma once

#include <optional>

#include "errors.h"
#include "restride/options.h"

namespace restride::python {

/// A dtype as the caller gave it.
struct Dtype {
  Element element;
  nb::object opaque;  ///< As Operand::opaque.
};

/// False for a number, a str, and an array of rank 0, which has no length.
bool is_sequence(nb::handle object);

/// A name, a PyTorch dtype, or anything that numpy.dtype() takes. None gives nullopt.
std::optional<Dtype> parse_dtype(nb::handle dtype);

/// An integer, or anything with __index__. Messages call it `name`.
int64_t parse_integer(nb::handle value, const char* name);
/// A sequence of integers.
Dims parse_dims(nb::handle values, const char* name);
/// One permutation, or a sequence with one for each of `count` tensors.
Permutations parse_permutations(nb::handle perm, size_t count);

/// One number, or a sequence of them.
Scalars parse_scalars(nb::handle values, const char* name);

/// None, a handle as an integer, or a stream object of PyTorch, CuPy or __cuda_stream__.
std::optional<Stream> parse_stream(nb::handle stream);

nb::tuple to_tuple(const Dims& dims);
/// One number, or a list of them.
nb::object to_object(const Scalars& scalars);

}  // namespace restride::python
