// The tensors on one side of a call, as references alone. Listing them and parsing the other
// arguments can run any Python code, so all of that comes before an address is read.
#pragma once

#include "kind.h"

namespace restride::python {

/// Whether an argument is one tensor or a list of them. Results come back in the same form.
enum class Arity : uint8_t { one, list };

/// A tensor is one, and anything else is taken for a list.
Arity arity_of(nb::handle tensors);

/// It holds its own references, so the caller's list may change while it lives.
class Listed {
 public:
  /// Messages call what is read "src", and what is written "dst". A list is any iterable.
  Listed(nb::handle tensors, Arity arity, Access access);

  size_t size() const noexcept { return size_; }
  Arity arity() const noexcept { return arity_; }
  Access access() const noexcept { return access_; }
  nb::handle operator[](size_t i) const noexcept {
    return arity_ == Arity::one ? held_.ptr()
                                : PyTuple_GetItem(held_.ptr(), static_cast<Py_ssize_t>(i));
  }
  /// The tensor, or a tuple of them.
  nb::handle object() const noexcept { return held_; }

 private:
  nb::object held_;
  size_t size_ = 1;
  Arity arity_;
  Access access_;
};

}  // namespace restride::python
