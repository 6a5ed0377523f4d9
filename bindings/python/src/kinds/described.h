// Tensors that a function in Python describes, for frameworks whose structs we cannot read.
#pragma once

#include "kind.h"

namespace restride::python {

/// Reads a tensor through describe(object), which returns a restride._description.Description, or
/// raises a TypeError or ValueError whose message goes on from the tensor's name. It returns such a
/// message instead if the tensor suits an operator of its framework.
void read_described(const Imported& describe, Operand& operand, View& view, Label label);

}  // namespace restride::python
