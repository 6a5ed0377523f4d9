#include "arguments.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "kinds/numpy.h"
#include "kinds/torch.h"

namespace restride::python {
namespace {

bool is_list_or_tuple(nb::handle object) {
  return PyTuple_CheckExact(object.ptr()) || PyList_Check(object.ptr()) ||
         PyTuple_Check(object.ptr());
}

// A sequence's items, in a tuple: parsing an item may run Python code, and a list could change.
nb::tuple items_of(nb::handle sequence) {
  if (PyTuple_CheckExact(sequence.ptr())) return nb::borrow<nb::tuple>(sequence);
  const bool is_array = !is_list_or_tuple(sequence) && has_attribute(sequence, "tolist");
  const nb::object listed = is_array ? sequence.attr("tolist")() : nb::borrow(sequence);
  return nb::borrow<nb::tuple>(checked(PySequence_Tuple(listed.ptr())));
}

// The first part of each parser's message is the name, which becomes that of the item.
template <class Value, class Parse>
std::vector<Value> parse_each(const nb::tuple& items, const char* name, Parse parse) {
  std::vector<Value> values;
  values.reserve(items.size());
  try {
    for (const nb::handle item : items) values.push_back(parse(item, name));
  } catch (const GradientError&) {
    throw;
  } catch (const Error& error) {
    fail(error.code(), Label{name, values.size()},
         Message(error.parts().begin() + 1, error.parts().end()));
  }
  return values;
}

std::complex<double> parse_scalar(nb::handle value, const char* name) {
  PyObject* const x = value.ptr();
  if (PyFloat_CheckExact(x)) return PyFloat_AsDouble(x);
  if (PyLong_CheckExact(x)) {
    int overflow = 0;
    const auto small = PyLong_AsLongLongAndOverflow(x, &overflow);
    if (overflow == 0) return static_cast<double>(small);
  } else if (!PyComplex_CheckExact(x)) {
    refuse_tracked(value, name);
  }
  // complex() would also read a str.
  if (!PyUnicode_Check(x)) {
    const nb::object number = nb::steal(
        PyObject_CallFunctionObjArgs(reinterpret_cast<PyObject*>(&PyComplex_Type), x, nullptr));
    if (number.is_valid()) {
      return {PyComplex_RealAsDouble(number.ptr()), PyComplex_ImagAsDouble(number.ptr())};
    }
    const bool too_large = PyErr_ExceptionMatches(PyExc_OverflowError) != 0;
    dismiss_error();
    if (too_large) fail(ErrorCode::value, name, " is too large for a float64");
  }
  fail(ErrorCode::type, name, " must be a number, or one for each tensor; found ", value);
}

// NumPy writes records as lists of tuples, and strings and subarrays as tuples that end in a size.
bool lists_dtypes(nb::handle object) {
  if (!is_list_or_tuple(object)) return false;
  for (const nb::handle item : items_of(object)) {
    if (PyTuple_Check(item.ptr()) || PyLong_Check(item.ptr())) return false;
  }
  return true;
}

Dims identity(size_t rank) {
  Dims axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace

Perms::Perms(nb::handle perm)
    : perms_(perm.is_none() ? Dims() : parse_dims(perm, "perm")), all_absent_(perm.is_none()) {}

Perms::Perms(nb::handle perm, size_t count)
    : perms_(parse_one_or_each(perm, count)), all_absent_(perm.is_none()) {}

Permutations Perms::parse_one_or_each(nb::handle perm, size_t count) {
  if (perm.is_none()) return {};
  const auto lists_perms = [perm] {
    if (!is_sequence(perm) || nb::len(perm) == 0) return false;
    const nb::object first = PyTuple_CheckExact(perm.ptr())
                                 ? nb::borrow(PyTuple_GetItem(perm.ptr(), 0))
                                 : nb::object(perm[nb::int_(0)]);
    return !PyLong_CheckExact(first.ptr()) && (first.is_none() || is_sequence(first));
  };
  if (!lists_perms()) return parse_dims(perm, "perm");
  if (nb::len(perm) != count) {
    fail(ErrorCode::value, "perm holds ", nb::len(perm), " permutations, for ", count, " tensors");
  }
  size_t index = 0;
  return parse_each<Dims>(items_of(perm), "perm", [&](nb::handle item, const char* name) {
    if (item.is_none()) absent_.push_back(index);
    ++index;
    return item.is_none() ? Dims() : parse_dims(item, name);
  });
}

const Permutations& Perms::filled_in(std::span<const size_t> ranks) {
  if (all_absent_ && std::ranges::adjacent_find(ranks, std::not_equal_to()) == ranks.end()) {
    return perms_ = identity(ranks.empty() ? 0 : ranks[0]);
  }
  std::vector<Dims> each(all_absent_ ? ranks.size() : perms_.size());
  for (size_t i = 0; i < std::min(each.size(), ranks.size()); ++i) {
    const bool absent = all_absent_ || std::ranges::binary_search(absent_, i);
    each[i] = absent ? identity(ranks[i]) : perms_[i];
  }
  return perms_ = std::move(each);
}

void refuse_tracked(nb::handle value, const char* name) {
  const Operand operand{nb::borrow(value), find_kind(value)};
  if (operand.kind != nullptr && operand.kind->find_gradient({&operand, 1})) {
    refuse_gradient(name, " requires a gradient, which is not recorded; detach() it");
  }
}

bool is_sequence(nb::handle object) {
  if (is_list_or_tuple(object)) return true;
  PyObject* const x = object.ptr();
  if (PyLong_Check(x) || PyFloat_Check(x) || PyComplex_Check(x) || PyUnicode_Check(x)) return false;
  // PyTorch's tensors are no sequences to Python.
  if (!PySequence_Check(x) && find_kind(object) != &torch_kind()) return false;
  if (PyObject_Size(x) >= 0) return true;
  dismiss_error();
  return false;
}

std::optional<Dtype> parse_dtype(nb::handle dtype) {
  if (dtype.is_none()) return std::nullopt;
  if (PyUnicode_Check(dtype.ptr())) {
    const DType known = detail::find_dtype(
        [name = utf8_of(dtype)](const detail::DTypeFacts& facts) { return facts.name == name; });
    if (known != DType::opaque) return Dtype{known};
  } else if (!PyType_Check(dtype.ptr()) && !is_numpy_dtype(dtype)) {
    if (std::optional<Dtype> parsed = parse_torch_dtype(dtype)) return parsed;
  }
  if (std::optional<Dtype> parsed = parse_numpy_dtype(dtype)) return parsed;
  fail(ErrorCode::type, "unknown dtype ", dtype,
       "; expected a name such as \"bfloat16\", or a NumPy or PyTorch dtype");
}

Dtypes parse_dtypes(nb::handle dtypes, size_t count) {
  if (dtypes.is_none()) return {};
  if (!lists_dtypes(dtypes)) return parse_dtype(dtypes);
  const nb::tuple items = items_of(dtypes);
  if (items.size() != count) {
    fail(ErrorCode::value, "dtype holds ", items.size(), " dtypes, for ", count, " tensors");
  }
  const auto is_first = [&items](nb::handle item) { return item.is(items[0]); };
  if (count != 0 && std::all_of(items.begin(), items.end(), is_first)) return parse_dtype(items[0]);
  return parse_each<std::optional<Dtype>>(items, "dtype", [](nb::handle item, const char* name) {
    try {
      return parse_dtype(item);
    } catch (const Error& error) {
      fail(error.code(), name, ": ", error);
    }
  });
}

int64_t parse_integer(nb::handle value, const char* name) {
  int overflow = 0;
  const int64_t result = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (result == -1 && PyErr_Occurred() != nullptr) {
    dismiss_error();
    fail(ErrorCode::type, name, " takes integers only; found ", value);
  }
  // The nearest 64-bit value is out of every range too, and gets the right error for its place.
  using Limits = std::numeric_limits<int64_t>;
  return overflow == 0 ? result : overflow > 0 ? Limits::max() : Limits::min();
}

Dims parse_dims(nb::handle values, const char* name) {
  const bool is_tuple = PyTuple_CheckExact(values.ptr());
  if (!is_tuple && !is_sequence(values)) {
    fail(ErrorCode::type, name, " must be a sequence of integers; found ", values);
  }
  const size_t length = is_tuple ? Py_SIZE(values.ptr()) : nb::len(values);
  if (length > max_rank) {
    fail(ErrorCode::value, name, " has ", length, " axes; the highest rank is ", max_rank);
  }
  Dims dims;
  for (const nb::handle item : items_of(values)) dims.push_back(parse_integer(item, name));
  return dims;
}

Scalars parse_scalars(nb::handle values, const char* name) {
  if (!is_sequence(values)) return parse_scalar(values, name);
  if (!is_list_or_tuple(values)) refuse_tracked(values, name);
  return parse_each<std::complex<double>>(items_of(values), name, parse_scalar);
}

bool parse_flag(nb::handle value, const char* name) {
  if (value.is(Py_True)) return true;
  if (value.is(Py_False) || value.is_none()) return false;
  if (PyNumber_Check(value.ptr()) == 0 || is_sequence(value)) {
    fail(ErrorCode::type, name, " must be True or False; found ", value);
  }
  return static_cast<bool>(nb::bool_(value));
}

Flags parse_flags(nb::handle values, const char* name) {
  if (values.is_none() || !is_sequence(values)) return parse_flag(values, name);
  return parse_each<uint8_t>(items_of(values), name, parse_flag);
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

Stream stream_on(Device device, std::optional<Stream> given) {
  static const Imported queues("restride._streams", "queues");
  Stream stream = given.value_or(nullptr);
  if (stream == nullptr || device.kind == DeviceKind::cpu) return stream;
  const bool is_sycls =
      nb::borrow<nb::dict>(queues.get()).contains(reinterpret_cast<uintptr_t>(stream));
  if (is_sycls && device.kind != DeviceKind::xpu) {
    fail(ErrorCode::value, "stream is a SYCL queue, but the tensors are on ", device);
  }
  if (!is_sycls && device.kind == DeviceKind::xpu) {
    fail(ErrorCode::value, "stream is no queue of ", device,
         "; expected a torch.xpu.Stream or a dpctl.SyclQueue");
  }
  return stream;
}

nb::object to_tuple(const Dims& dims) {
  return tuple_of(dims.size(), [&dims](size_t i) { return checked(PyLong_FromLongLong(dims[i])); });
}

nb::object to_object(const Permutations& perms) {
  if (perms.shared()) return to_tuple(perms[0]);
  nb::list each;
  for (size_t i = 0; i < perms.size(); ++i) each.append(to_tuple(perms[i]));
  return each;
}

nb::object to_object(std::complex<double> number) {
  return checked(PyComplex_FromDoubles(number.real(), number.imag()));
}

nb::object to_object(const Scalars& scalars) {
  if (scalars.shared()) return to_object(scalars[0]);
  nb::list numbers;
  for (size_t i = 0; i < scalars.size(); ++i) numbers.append(to_object(scalars[i]));
  return numbers;
}

}  // namespace restride::python
