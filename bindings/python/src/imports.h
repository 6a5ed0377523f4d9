// Python objects that the extension looks up once, and only when a call needs them.
#pragma once

#include "errors.h"

namespace restride::python {

/// An attribute of a module, imported on first use and kept until the process ends. A static local
/// would not do: its guard and the GIL can deadlock.
class Imported {
 public:
  constexpr Imported(const char* module, const char* name) : module_(module), name_(name) {}

  nb::handle get() const {
    if (value_ == nullptr) {
      value_ = nb::getattr(nb::module_::import_(module_), name_).release().ptr();
    }
    return value_;
  }

  template <class... Arguments>
  nb::object operator()(Arguments&&... arguments) const {
    return get()(std::forward<Arguments>(arguments)...);
  }

 private:
  const char* module_;
  const char* name_;
  mutable PyObject* value_ = nullptr;
};

/// isinstance(object, module.type), without importing the module.
inline bool is_instance_of(nb::handle object, const char* module, const char* type) {
  const nb::handle loaded = PyDict_GetItemString(PyImport_GetModuleDict(), module);
  if (!loaded.is_valid()) return false;
  const nb::object cls = nb::getattr(loaded, type, nb::none());
  return PyType_Check(cls.ptr()) &&
         PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(cls.ptr()));
}

}  // namespace restride::python
