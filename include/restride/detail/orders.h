// From orders of axes to strides, and back. An order lists the axes from outermost to innermost.
#pragma once

#include "restride/layout.h"
#include "restride/order.h"

namespace restride {

/// (0, 1, ..., rank - 1).
RESTRIDE_API Dims c_order(size_t rank);

/// The axes that `layout` stands for in a tensor of this shape, whose own order is `own`, if it has
/// one yet. Throws unless they name each axis once.
RESTRIDE_API Dims resolve_order(const Order& layout, const Dims& shape, const Dims* own);

/// The order that the strides suggest. Broadcast axes have no place in memory, so they keep theirs
/// in the shape.
RESTRIDE_API Dims order_of(const Layout& layout);

/// Throws for a shape that no tensor can have. Expects a resolved order.
RESTRIDE_API Layout dense_layout(const Dims& shape, const Dims& order, Element element);

/// True if the elements lie in `order` with no gaps.
RESTRIDE_API bool is_dense(const Layout& layout, const Dims& order) noexcept;

/// How a copy of these elements is stored: in the same byte order, with no lazy flag.
constexpr Element materialized(Element element) noexcept {
  element.conjugated = element.negated = false;
  return element;
}

}  // namespace restride
