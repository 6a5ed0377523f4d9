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

Listed::Listed(nb::handle tensors, Arity arity, Access access)
    : held_(nb::borrow(tensors)), arity_(arity), access_(access) {
  if (arity == Arity::one) return;
  if (!is_plain_list(tensors) && (arity_of(tensors) == Arity::one || !is_iterable(tensors))) {
    fail(ErrorCode::type, "the ", access == Access::read ? "sources" : "destinations",
         " must be a list of tensors, not one ", type_of(tensors));
  }
  held_ = checked(or_sleep([&] { return PySequence_Tuple(tensors.ptr()); }));
  size_ = PyTuple_Size(held_.ptr());
}

}  // namespace restride::python
