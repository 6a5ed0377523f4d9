#include "listed.h"

namespace restride::python {
namespace {

bool is_iterable(nb::handle object) {
  return PySequence_Check(object.ptr()) != 0 || has_attribute(object.type(), "__iter__");
}

bool is_plain_list(nb::handle object) {
  return PyList_CheckExact(object.ptr()) || PyTuple_CheckExact(object.ptr());
}

}  // namespace

Arity arity_of(nb::handle tensors) {
  const Kind* const kind = is_plain_list(tensors) ? nullptr : find_kind(tensors);
  // NumPy can read many a container of tensors, such as a Series of pandas.
  const bool is_list = kind == nullptr || (kind == &array_like_kind() && is_iterable(tensors));
  return is_list ? Arity::list : Arity::one;
}

nb::object Listed::settle(nb::handle tensors, Access access) {
  if (is_plain_list(tensors)) return nb::borrow(tensors);
  if (arity_of(tensors) == Arity::one || !is_iterable(tensors)) {
    fail(ErrorCode::type, "the ", access == Access::read ? "sources" : "destinations",
         " must be a list of tensors, not one ", type_of(tensors));
  }
  return checked(or_sleep([&] { return PySequence_Tuple(tensors.ptr()); }));
}

nb::object Listed::object() const {
  if (arity_ == Arity::one) return held_[0];
  return tuple_of(size(), [this](size_t i) { return held_[i]; });
}

}  // namespace restride::python
