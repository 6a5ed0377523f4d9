#include "arguments.h"

#include <cstring>
#include <limits>
#include <vector>

#include "imports.h"
#include "kind.h"
#include "kinds/numpy.h"
#include "kinds/torch.h"

namespace restride::python {
namespace {

bool is_list_or_tuple(nb::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}

// A sequence's items, in a tuple: parsing an item may run Python code, and a list could change.
nb::tuple items_of(nb::handle sequence) {
  if (PyTuple_Check(sequence.ptr())) return nb::borrow<nb::tuple>(sequence);
  const bool is_array = !is_list_or_tuple(sequence) && nb::hasattr(sequence, "tolist");
  const nb::object listed = is_array ? sequence.attr("tolist")() : nb::borrow(sequence);
  return nb::borrow<nb::tuple>(checked(PySequence_Tuple(listed.ptr())));
}

template <class Parse>
auto parse_each(const nb::tuple& items, const char* name, Parse parse) {
  std::vector<decltype(parse(items, name))> values;
  values.reserve(items.size());
  try {
    for (const nb::handle item : items) values.push_back(parse(item, name));
  } catch (const Error& error) {
    // Each parser's message starts with the name.
    fail(error.code(), Label{name, values.size()}, error.what() + std::strlen(name));
  }
  return values;
}

void refuse_gradient(nb::handle value, const char* name) {
  const Operand operand{nb::borrow(value), find_kind(value), {}, {}};
  if (operand.kind != nullptr && operand.kind->find_gradient({&operand, 1})) {
    throw GradientError(text(name) + " requires a gradient, which is not recorded; detach() it");
  }
}

std::complex<double> parse_scalar(nb::handle value, const char* name) {
  if (PyFloat_CheckExact(value.ptr())) return PyFloat_AS_DOUBLE(value.ptr());
  if (PyLong_CheckExact(value.ptr())) {
    int overflow = 0;
    const auto small = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
    if (overflow == 0) return static_cast<double>(small);
  } else if (!PyComplex_CheckExact(value.ptr())) {
    refuse_gradient(value, name);
  }
  const Py_complex number = PyComplex_AsCComplex(value.ptr());
  if (number.real == -1 && PyErr_Occurred() != nullptr) {
    const bool too_large = PyErr_ExceptionMatches(PyExc_OverflowError) != 0;
    PyErr_Clear();
    if (too_large) fail(ErrorCode::value, name, " is too large for a float64");
    fail(ErrorCode::type, name, " must be a number, or one for each tensor; found ", value);
  }
  return {number.real, number.imag};
}

}  // namespace

bool is_sequence(nb::handle object) {
  if (is_list_or_tuple(object)) return true;
  PyObject* const x = object.ptr();
  if (PyLong_Check(x) || PyFloat_Check(x) || PyComplex_Check(x) || PyUnicode_Check(x)) return false;
  // PyTorch's tensors are no sequences to Python.
  if (!PySequence_Check(x) && find_kind(object) != &torch_kind()) return false;
  if (PyObject_Size(x) >= 0) return true;
  PyErr_Clear();
  return false;
}

std::optional<Dtype> parse_dtype(nb::handle dtype) {
  if (dtype.is_none()) return std::nullopt;
  if (PyUnicode_Check(dtype.ptr())) {
    const std::string_view name = utf8_of(dtype);
    for (auto known = DType::boolean; known <= DType::complex128;
         known = static_cast<DType>(static_cast<int>(known) + 1)) {
      if (name == name_of(known)) return Dtype{known, {}};
    }
  }
  if (std::optional<Dtype> parsed = parse_torch_dtype(dtype)) return parsed;
  if (std::optional<Dtype> parsed = parse_numpy_dtype(dtype)) return parsed;
  fail(ErrorCode::type, "unknown dtype ", dtype,
       "; expected a name such as \"bfloat16\", or a NumPy or PyTorch dtype");
}

int64_t parse_integer(nb::handle value, const char* name) {
  int overflow = 0;
  const int64_t result = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (result == -1 && PyErr_Occurred() != nullptr) {
    PyErr_Clear();
    fail(ErrorCode::type, name, " takes integers only; found ", value);
  }
  // The nearest 64-bit value is out of every range too, and gets the right error for its place.
  using Limits = std::numeric_limits<int64_t>;
  return overflow == 0 ? result : overflow > 0 ? Limits::max() : Limits::min();
}

Dims parse_dims(nb::handle values, const char* name) {
  if (!is_sequence(values)) {
    fail(ErrorCode::type, name, " must be a sequence of integers; found ", values);
  }
  const size_t length = PyTuple_Check(values.ptr()) ? Py_SIZE(values.ptr()) : nb::len(values);
  if (length > max_rank) {
    fail(ErrorCode::value, name, " has ", length, " axes; the highest rank is ", max_rank);
  }
  Dims dims;
  for (const nb::handle item : items_of(values)) dims.push_back(parse_integer(item, name));
  return dims;
}

Permutations parse_permutations(nb::handle perm, size_t count) {
  const bool nested =
      is_sequence(perm) && nb::len(perm) != 0 && is_sequence(nb::object(perm[nb::int_(0)]));
  if (!nested) return parse_dims(perm, "perm");
  if (nb::len(perm) != count) {
    fail(ErrorCode::value, "perm holds ", nb::len(perm), " permutations, for ", count, " tensors");
  }
  return parse_each(items_of(perm), "perm", parse_dims);
}

Scalars parse_scalars(nb::handle values, const char* name) {
  if (!is_sequence(values)) return parse_scalar(values, name);
  if (!is_list_or_tuple(values)) refuse_gradient(values, name);
  return parse_each(items_of(values), name, parse_scalar);
}

std::optional<Stream> parse_stream(nb::handle stream) {
  if (stream.is_none()) return std::nullopt;
  static const Imported handle_of("restride._streams", "handle_of");
  const nb::object handle = PyLong_Check(stream.ptr()) ? nb::borrow(stream) : handle_of(stream);
  if (handle.is_none()) {
    fail(ErrorCode::type, "stream must be a stream object, or its handle as an integer; found ",
         stream);
  }
  const int64_t address = parse_integer(handle, "stream");
  if (address < 0 || address == std::numeric_limits<int64_t>::max()) {
    fail(ErrorCode::value, "stream ", stream, " is no handle of a stream");
  }
  return reinterpret_cast<Stream>(address);
}

nb::tuple to_tuple(const Dims& dims) {
  const nb::object tuple = checked(PyTuple_New(dims.size()));
  for (size_t i = 0; i < dims.size(); ++i) {
    PyTuple_SET_ITEM(tuple.ptr(), i, checked(PyLong_FromLongLong(dims[i])).release().ptr());
  }
  return nb::borrow<nb::tuple>(tuple);
}

nb::object to_object(const Scalars& scalars) {
  const auto number = [&](size_t i) {
    return checked(PyComplex_FromDoubles(scalars[i].real(), scalars[i].imag()));
  };
  if (scalars.shared()) return number(0);
  nb::list numbers;
  for (size_t i = 0; i < scalars.size(); ++i) numbers.append(number(i));
  return numbers;
}

}  // namespace restride::python
