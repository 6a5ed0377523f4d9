// Regrouping any kind of tensor into fresh results of its kind, with its framework's gradient.
#pragma once

#include <optional>
#include <vector>

#include "operands.h"
#include "tensor/regrouping.h"

namespace restride::python {

/// A linear map for each tensor of a list. Result i is laid out as layouts[i], whose memory is that
/// of regroupings[i] in C order.
struct Moves {
  void add(Regrouping regrouping, Layout layout) {
    regroupings.push_back(std::move(regrouping));
    layouts.push_back(std::move(layout));
  }

  std::vector<Regrouping> regroupings;
  std::vector<Layout> layouts;
};

/// Returns a list of results, each from one source, and recorded if that requires a gradient.
nb::object rearrange_each(const Operands& srcs, const Moves& moves, std::optional<Stream> stream);

/// One result, of the kind of the first source, from the stack of them all.
nb::object rearrange_stacked(const Operands& srcs, const Regrouping& regrouping, Element element,
                             std::optional<Stream> stream);

/// A copy of one source, which is no restride.Tensor, that is dense in `order`.
nb::object copy_in_order(const Operands& src, const Dims& order, Element element,
                         std::optional<Stream> stream);

}  // namespace restride::python
