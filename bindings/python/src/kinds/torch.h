// PyTorch's dtypes, for the argument parser.
#pragma once

#include <optional>

#include "arguments.h"

namespace restride::python {

/// Nullopt if it is no torch.dtype.
std::optional<Dtype> parse_torch_dtype(nb::handle dtype);

}  // namespace restride::python
