// The tensors on one side of a call, as references alone. Listing them and parsing the other
// arguments can run any Python code, so all of that comes before an address is read.
#pragma once

#include "inline_array.h"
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
  Listed(nb::handle tensors, Arity arity, Access access)
      : Listed(arity, access, arity == Arity::one ? nb::borrow(tensors) : settle(tensors, access)) {
  }

  size_t size() const noexcept { return held_.size(); }
  Arity arity() const noexcept { return arity_; }
  Access access() const noexcept { return access_; }
  nb::handle operator[](size_t i) const noexcept { return held_[i]; }
  /// The tensor, or a new tuple of them.
  nb::object object() const;

 private:
  /// A plain list or tuple of the same tensors.
  static nb::object settle(nb::handle tensors, Access access);

  Listed(Arity arity, Access access, nb::object&& settled)
      : held_(arity == Arity::one ? 1 : Py_SIZE(settled.ptr())), arity_(arity), access_(access) {
    if (arity == Arity::one) {
      held_[0] = std::move(settled);
      return;
    }
    const auto item = PyList_CheckExact(settled.ptr()) ? PyList_GetItem : PyTuple_GetItem;
    for (size_t i = 0; i < size(); ++i) {
      held_[i] = nb::borrow(item(settled.ptr(), static_cast<Py_ssize_t>(i)));
    }
  }

  InlineArray<nb::object> held_;
  Arity arity_;
  Access access_;
};

}  // namespace restride::python
