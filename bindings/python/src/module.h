// The parts of the extension. Each adds its functions and classes to the module. None of them is
// public: the package's Python files give them their signatures and their documentation.
#pragma once

#include <type_traits>
#include <utility>

#include "errors.h"

namespace restride::python {

void bind_direct(nb::module_& module);
void bind_copies(nb::module_& module);
void bind_dist(nb::module_& module);
void bind_instruments(nb::module_& module);
void bind_plan(nb::module_& module);
void bind_runtime(nb::module_& module);
void bind_sums(nb::module_& module);
void bind_tensor(nb::module_& module);
void bind_torch(nb::module_& module);

template <auto function>
struct Positional;

template <class Result, class... Handles, Result (*function)(Handles...)>
struct Positional<function> {
  static PyObject* call(PyObject*, PyObject* const* arguments, Py_ssize_t count) {
    try {
      if (count != sizeof...(Handles)) fail(ErrorCode::type, "wrong number of arguments");
      return [&]<size_t... i>(std::index_sequence<i...>) {
        if constexpr (std::is_void_v<Result>) {
          function(arguments[i]...);
          return Py_NewRef(Py_None);
        } else {
          return function(arguments[i]...).release().ptr();
        }
      }
      (std::index_sequence_for<Handles...>());
    } catch (...) {
      set_python_error();
      return nullptr;
    }
  }
};

/// Adds a function that takes objects by position, and returns an object or nothing. It has nothing
/// to convert, and nanobind's dispatch would be a tenth of a small call.
template <auto function>
void define(nb::module_& module, const char* name) {
  static PyMethodDef definition{
      name, reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(&Positional<function>::call)),
      METH_FASTCALL, nullptr};
  module.attr(name) = checked(PyCFunction_New(&definition, nullptr));
}

}  // namespace restride::python
