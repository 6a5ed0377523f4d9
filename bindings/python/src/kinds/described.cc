#include "kinds/described.h"

#include "arguments.h"

namespace restride::python {

void read_described(const Imported& describe, Operand& operand, View& view, Label label) {
  nb::object description;
  try {
    description = describe(operand.object);
  } catch (const nb::python_error& error) {
    const bool bad_type = error.matches(PyExc_TypeError);
    if (!bad_type && !error.matches(PyExc_ValueError)) throw;
    fail(bad_type ? ErrorCode::type : ErrorCode::value, label, " ",
         utf8_of(nb::str(error.value())));
  }
  if (PyUnicode_Check(description.ptr())) {
    throw NeedsOperator(ErrorCode::type, message_of(label, " ", utf8_of(description)));
  }
  enum Field { address, shape, byte_strides, dtype, device, conjugated, negated, writable, queue };
  const auto field = [fields = nb::cast<nb::tuple>(description)](size_t i) -> nb::object {
    return fields[i];
  };
  if (nb::len(field(shape)) > max_rank) {
    fail(ErrorCode::value, label, " has rank ", nb::len(field(shape)), "; the most is ", max_rank);
  }
  std::optional<Dtype> parsed = parse_dtype(field(dtype));
  if (!parsed) fail(ErrorCode::type, label, " has no dtype");
  parsed->element.conjugated = field(conjugated).is(Py_True);
  parsed->element.negated = field(negated).is(Py_True);

  operand.opaque = parsed->opaque;
  view.data = reinterpret_cast<void*>(nb::cast<uintptr_t>(field(address)));
  view.layout = {parsed->element, parse_dims(field(shape), "shape"),
                 parse_dims(field(byte_strides), "strides")};
  view.device = device_named(utf8_of(field(device)));
  view.writable = field(writable).is(Py_True);
  operand.queue = reinterpret_cast<Stream>(nb::cast<uintptr_t>(field(queue)));
}

}  // namespace restride::python
