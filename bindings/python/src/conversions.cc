#include "conversions.h"

namespace restride::python {
namespace {

std::string text_of(const Dtype& dtype) {
  return dtype.element.dtype == DType::opaque ? concat(dtype.opaque) : concat(dtype.element);
}

bool are_same_records(const Dtype& a, const Dtype& b) {
  return a.element == b.element && a.opaque.type().is(b.opaque.type()) && a.opaque.equal(b.opaque);
}

bool differ_in_byte_order(const Dtype& from, const Dtype& to) {
  static const Imported by_numpy("restride._numpy", "differ_in_byte_order");
  return from.opaque.is_valid() && to.opaque.is_valid() && !are_same_records(from, to) &&
         by_numpy(from.opaque, to.opaque).is(Py_True);
}

[[gnu::noinline]] bool check_opaque_source(const Operands& srcs, size_t i, Element to,
                                           nb::handle to_opaque) {
  const Dtype source = dtype_of(srcs, i), wanted{to, nb::borrow(to_opaque)};
  return !differ_in_byte_order(source, wanted) && check_conversion(source, wanted, i);
}

bool check_source(const Operands& srcs, size_t i, Element to, nb::handle to_opaque) {
  const DType from = srcs.views()[i].layout.element.dtype;
  return from != DType::opaque && to.dtype != DType::opaque
             ? discards_imaginary_part(from, to.dtype)
             : check_opaque_source(srcs, i, to, to_opaque);
}

// Python takes a microsecond to find that a warning is ignored, which is more than a small copy
// takes. So the answer is kept for as long as the filters are the very same.
bool is_ignored(nb::handle category, const char* message) {
  static const Imported globals("warnings", "__dict__");
  static const Imported is_always_ignored("restride._filters", "is_always_ignored");
  static const nb::handle name = interned("filters");
  static nb::handle known_filters;  // A tuple.
  static bool answer = false;

  PyObject* const filters = PyDict_GetItem(globals.get().ptr(), name.ptr());
  if (filters == nullptr || !PyList_CheckExact(filters)) return false;
  const Py_ssize_t count = PyList_Size(filters);
  bool is_known = known_filters.is_valid() && PyTuple_Size(known_filters.ptr()) == count;
  for (Py_ssize_t i = 0; is_known && i < count; ++i) {
    is_known = PyList_GetItem(filters, i) == PyTuple_GetItem(known_filters.ptr(), i);
  }
  if (is_known) return answer;

  ++callbacks;
  nb::object now = checked(PyList_AsTuple(filters));
  answer = is_always_ignored(now, category, message).is(Py_True);
  const nb::object outdated = nb::steal(std::exchange(known_filters, now.release()));
  return answer;
}

}  // namespace

void warn_of_discarded_imaginary_parts() {
  static const Imported category("numpy.exceptions", "ComplexWarning");
  const char* const message = "Casting complex values to real discards the imaginary part";
  if (is_ignored(category.get(), message)) return;
  ++callbacks;
  if (or_sleep([&] { return PyErr_WarnEx(category.get().ptr(), message, 1); }) != 0) {
    throw nb::python_error();
  }
}

bool check_conversion(const Dtype& from, const Dtype& to, size_t index) {
  const bool opaque = from.element.dtype == DType::opaque || to.element.dtype == DType::opaque;
  if (opaque && !are_same_records(from, to)) {
    fail(ErrorCode::type, Label{"src", index}, " is ", text_of(from),
         ", which cannot be converted to ", text_of(to),
         "; an unsupported dtype is only copied to the very same dtype");
  }
  return discards_imaginary_part(from.element.dtype, to.element.dtype);
}

bool check_conversions(const Operands& srcs, const Operands& dsts) {
  if (srcs.arity() != dsts.arity()) return check_stacking(srcs, dtype_of(dsts, 0));
  if (srcs.size() != dsts.size()) {
    fail(ErrorCode::value, "there are ", srcs.size(), " sources but ", dsts.size(),
         " destinations");
  }
  bool discards = false;
  for (size_t i = 0; i < srcs.size(); ++i) {
    discards |= check_source(srcs, i, dsts.views()[i].layout.element, dsts[i].opaque);
  }
  return discards;
}

bool check_conversions(const Operands& srcs, const Dtypes& dtypes) {
  bool discards = false;
  for (size_t i = 0; i < srcs.size() && (dtypes[i] || !dtypes.shared()); ++i) {
    if (dtypes[i]) discards |= check_source(srcs, i, dtypes[i]->element, dtypes[i]->opaque);
  }
  return discards;
}

bool check_stacking(const Operands& srcs, const Dtype& dtype) {
  bool discards = false;
  for (size_t i = 0; i < srcs.size(); ++i) {
    discards |= check_source(srcs, i, dtype.element, dtype.opaque);
    if (dtype.opaque.is_valid()) check_conversion(dtype_of(srcs, i), dtype_of(srcs, 0), i);
  }
  return discards;
}

void mend_byte_order(const Operands& srcs, const Operands& dsts) {
  if (dsts.are_ordinary()) return;
  static const Imported reorder_bytes("restride._numpy", "reorder_bytes");
  nb::list pairs;
  for (size_t i = 0; i < std::min(srcs.size(), dsts.size()); ++i) {
    if (differ_in_byte_order(dtype_of(srcs, i), dtype_of(dsts, i))) {
      pairs.append(nb::make_tuple(dsts[i].object, srcs[i].opaque));
    }
  }
  if (!pairs.empty()) reorder_bytes(pairs);
}

void check_dtype_of_out(const Operands& dsts, const Dtypes& dtypes) {
  if (dtypes.shared() && !dtypes[0]) return;
  const bool holds_all = dsts.size() == 1;
  for (size_t i = 0; i < (dtypes.shared() ? dsts.size() : dtypes.size()); ++i) {
    const size_t k = holds_all ? 0 : i;
    if (!dtypes[i] || k >= dsts.size()) continue;
    // How `out` stores its values is its own affair.
    const DType found = dsts.views()[k].layout.element.dtype;
    if (found != dtypes[i]->element.dtype ||
        (found == DType::opaque && !dsts[k].opaque.equal(dtypes[i]->opaque))) {
      fail(ErrorCode::value, dsts.label(k), " is ", text_of(dtype_of(dsts, k)), ", but dtype is ",
           text_of(*dtypes[i]));
    }
  }
}

}  // namespace restride::python
