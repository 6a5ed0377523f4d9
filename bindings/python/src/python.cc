#include "python.h"

#include <unistd.h>

#include <exception>

std::ostream& nanobind::operator<<(std::ostream& out, handle object) {
  using restride::python::checked, restride::python::utf8_of;
  constexpr Py_ssize_t longest = 80;
  const str whole = repr(object);
  if (PyUnicode_GetLength(whole.ptr()) <= longest) return out << utf8_of(whole);
  return out << utf8_of(checked(PyUnicode_Substring(whole.ptr(), 0, longest))) << "...";
}

namespace restride::python {

void dismiss_error() {
  if (PyErr_ExceptionMatches(PyExc_Exception) == 0 ||
      PyErr_ExceptionMatches(PyExc_MemoryError) != 0) {
    throw nb::python_error();
  }
  PyErr_Clear();
}

void sleep_if_ended() noexcept {
  // The unwinding of a thread is no C++ exception.
  while (!std::current_exception()) pause();
}

void Imported::load() const {
  value_ = or_sleep([this] { return nb::getattr(nb::module_::import_(module_), name_); })
               .release()
               .ptr();
}

bool is_instance_of(nb::handle object, const char* module, const char* type) {
  const nb::handle loaded = PyDict_GetItemString(PyImport_GetModuleDict(), module);
  if (!loaded.is_valid()) return false;
  const nb::object cls = nb::getattr(loaded, type, nb::none());
  return PyType_Check(cls.ptr()) &&
         PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(cls.ptr()));
}

bool has_attribute(nb::handle object, const char* name) {
  if (nb::steal(PyObject_GetAttrString(object.ptr(), name)).is_valid()) return true;
  if (PyErr_ExceptionMatches(PyExc_AttributeError) == 0) throw nb::python_error();
  PyErr_Clear();
  return false;
}

std::string type_of(nb::handle object) { return std::string(utf8_of(nb::inst_name(object))); }

std::string_view utf8_of(nb::handle string) {
  Py_ssize_t size = 0;
  const char* const data = PyUnicode_AsUTF8AndSize(string.ptr(), &size);
  if (data == nullptr) throw nb::python_error();
  return {data, static_cast<size_t>(size)};
}

nb::object to_object(std::string_view text) {
  return checked(PyUnicode_FromStringAndSize(text.data(), static_cast<Py_ssize_t>(text.size())));
}

nb::handle interned(const char* text) {
  return checked(PyUnicode_InternFromString(text)).release();
}

}  // namespace restride::python
