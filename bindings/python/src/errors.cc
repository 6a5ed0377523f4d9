#include "errors.h"

namespace restride::python {
namespace {

PyObject* exception_for(ErrorCode code) {
  switch (code) {
    case ErrorCode::axis:
      return PyExc_IndexError;
    case ErrorCode::value:
      return PyExc_ValueError;
    case ErrorCode::type:
      return PyExc_TypeError;
    case ErrorCode::memory:
      return PyExc_MemoryError;
    case ErrorCode::device:
      break;
  }
  return PyExc_RuntimeError;
}

void replace_all(std::string& message, const std::string& from, const std::string& to) {
  for (size_t at = 0; (at = message.find(from, at)) != std::string::npos; at += to.size()) {
    message.replace(at, from.size(), to);
  }
}

}  // namespace

std::string text(Label label) {
  return std::string(label.list) + '[' + std::to_string(label.index) + ']';
}

std::string text(const Dims& dims) {
  std::string values;
  for (const int64_t value : dims) values += (values.empty() ? "" : ", ") + text(value);
  return '(' + values + (dims.size() == 1 ? ",)" : ")");
}

std::string text(Element element) {
  if (element.dtype == DType::opaque) return "records of " + text(element.size) + " bytes";
  return (element.swapped ? "byte-swapped " : "") + text(name_of(element.dtype));
}

std::string text(Device device) { return name_of(device); }

std::string text(nb::handle object) {
  constexpr Py_ssize_t longest = 80;
  const nb::str whole = nb::repr(object);
  if (PyUnicode_GetLength(whole.ptr()) <= longest) return text(utf8_of(whole));
  return text(utf8_of(checked(PyUnicode_Substring(whole.ptr(), 0, longest)))) + "...";
}

std::string type_of(nb::handle object) { return Py_TYPE(object.ptr())->tp_name; }

std::string_view utf8_of(nb::handle string) {
  Py_ssize_t size = 0;
  const char* const data = PyUnicode_AsUTF8AndSize(string.ptr(), &size);
  if (data == nullptr) throw nb::python_error();
  return {data, static_cast<size_t>(size)};
}

std::string Entry::reword(std::string message) const {
  const char* const opening = lists ? "[" : "[0]";
  const char* const kept = lists ? "[" : "";
  replace_all(message, text("src") + opening, text(src) + kept);
  replace_all(message, text("dst") + opening, text(dst) + kept);
  return text(operation) + ": " + message;
}

void register_error_translator() {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      PyErr_SetString(exception_for(error.code()), error.what());
    }
  });
}

}  // namespace restride::python
