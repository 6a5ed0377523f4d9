// Objects whose Python `__call__` only hands its arguments to a function of the extension, and that
// get there without running it. A Python frame with keywords would be a quarter of a small call.
// restride/_direct.py says how they are used.
#include <Python.h>
#include <structmember.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <vector>

#include "module.h"

namespace restride::python {
namespace {

// A function of the extension, and the parameters of the Python function that stands for it.
struct Route {
  static constexpr size_t most_parameters = 16;

  // Null, with no error set, if the arguments do not fit. Python then says why.
  PyObject* call(PyObject* self, PyObject* const* given, size_t count, PyObject* keywords) const {
    if (names.empty()) return PyObject_Vectorcall(function.ptr(), given, count, keywords);
    if (count > positional_count) return nullptr;
    std::array<PyObject*, 1 + most_parameters> arguments;
    PyObject** const values = &arguments[1];
    for (size_t i = 0; i < names.size(); ++i) values[i] = i < count ? given[i] : defaults[i].ptr();
    for (Py_ssize_t k = 0, end = keywords != nullptr ? PyTuple_Size(keywords) : 0; k < end; ++k) {
      const size_t i = position_of(PyTuple_GetItem(keywords, k));
      if (i < count || i == names.size()) return nullptr;
      values[i] = given[count + k];
    }
    if (std::find(values + count, values + names.size(), nullptr) != values + names.size()) {
      return nullptr;
    }
    if (first.is_none()) return call_by_position(values, names.size());
    arguments[0] = PyObject_GetAttr(self, first.ptr());
    if (arguments[0] == nullptr) return nullptr;
    PyObject* const result = call_by_position(arguments.data(), 1 + names.size());
    Py_DECREF(arguments[0]);
    return result;
  }

  PyObject* call_by_position(PyObject* const* arguments, size_t count) const {
    return positional != nullptr ? positional(nullptr, arguments, static_cast<Py_ssize_t>(count))
                                 : PyObject_Vectorcall(function.ptr(), arguments, count, nullptr);
  }

  // Python interns the names in a program's text. Any other name goes the long way.
  size_t position_of(PyObject* name) const {
    return std::ranges::find(names, name, &nb::object::ptr) - names.begin();
  }

  nb::object function;
  std::vector<nb::object> names;     // With none, the function takes its arguments as they come.
  std::vector<nb::object> defaults;  // Null for a parameter that has none.
  size_t positional_count;
  nb::object first;  // The name of an attribute that goes before the arguments, or None.
  // The function's own code, if define() made it.
  PyObject* (*positional)(PyObject*, PyObject* const*, Py_ssize_t) = nullptr;
};

struct Direct {
  PyObject base;
  vectorcallfunc call;  // While it is null, Python calls `__call__`.
  const Route* route;
  unsigned type_version;  // At which its type was last seen to have no `__call__` of its own.
};

PyTypeObject* direct_type = nullptr;

nb::handle call_name;

// As by a mock. From version 3.12 Python sees to that itself.
bool has_replaced_call([[maybe_unused]] Direct& direct) {
#if PY_VERSION_HEX < 0x030C0000
  PyTypeObject* const type = direct.base.ob_type;
  const bool has_version = (type->tp_flags & Py_TPFLAGS_VALID_VERSION_TAG) != 0;
  if (has_version && type->tp_version_tag == direct.type_version) return false;
  if (PyDict_GetItem(type->tp_dict, call_name.ptr()) != nullptr) return true;
  nb::hasattr(&direct.base, call_name);  // Any look-up gives the type a version.
  direct.type_version = type->tp_version_tag;
#endif
  return false;
}

PyObject* call_directly(PyObject* self, PyObject* const* arguments, size_t flagged_count,
                        PyObject* keywords) {
  const auto count = static_cast<size_t>(PyVectorcall_NARGS(flagged_count));
  Direct& direct = *reinterpret_cast<Direct*>(self);
  PyObject* result =
      has_replaced_call(direct) ? nullptr : direct.route->call(self, arguments, count, keywords);
  if (result != nullptr || PyErr_Occurred() != nullptr) return result;
  PyObject* const method = PyObject_GetAttr(self, call_name.ptr());
  if (method == nullptr) return nullptr;
  result = PyObject_Vectorcall(method, arguments, count, keywords);
  Py_DECREF(method);
  return result;
}

// It is never freed, so that its objects need not hold it.
nb::object make_route(nb::handle function, nb::handle names, nb::handle defaults,
                      nb::handle positional_count, nb::handle first) {
  if (nb::len(names) > Route::most_parameters) fail(ErrorCode::value, "too many parameters");
  auto* const route = new Route{
      nb::borrow(function), {}, {}, nb::cast<size_t>(positional_count), nb::borrow(first)};
  if (PyCFunction_Check(function.ptr()) && PyCFunction_GetFlags(function.ptr()) == METH_FASTCALL &&
      PyCFunction_GetSelf(function.ptr()) == nullptr) {
    route->positional = reinterpret_cast<decltype(Route::positional)>(
        reinterpret_cast<void*>(PyCFunction_GetFunction(function.ptr())));
  }
  for (const nb::handle name : names) {
    route->names.push_back(nb::borrow(name));
    route->defaults.push_back(nb::borrow(PyDict_GetItem(defaults.ptr(), name.ptr())));
  }
  return checked(PyCapsule_New(route, "restride.route", nullptr));
}

void take_route(nb::handle object, nb::handle route) {
  const void* const found = PyCapsule_GetPointer(route.ptr(), "restride.route");
  if (found == nullptr) throw nb::python_error();
  if (!PyObject_TypeCheck(object.ptr(), direct_type))
    fail(ErrorCode::type, object, " is no Direct");
  auto& direct = *reinterpret_cast<Direct*>(object.ptr());
  direct.route = static_cast<const Route*>(found);
  direct.call = call_directly;
}

// A class statement that defines `__call__` cannot have the vectorcall protocol, but its subclass
// can.
nb::object with_vectorcall(nb::handle base) {
  if (!PyType_Check(base.ptr()) ||
      PyType_IsSubtype(reinterpret_cast<PyTypeObject*>(base.ptr()), direct_type) == 0) {
    fail(ErrorCode::type, base, " is no subclass of Direct");
  }
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(Direct, call), READONLY, nullptr}, {}};
  PyType_Slot slots[] = {{Py_tp_members, members}, {}};
  // Before Python 3.12 a type does not copy its name.
  const auto* const name = new std::string(concat("restride.", utf8_of(base.attr("__name__"))));
  PyType_Spec spec{name->c_str(), 0, 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL, slots};
  return checked(PyType_FromSpecWithBases(&spec, base.ptr()));
}

}  // namespace

void bind_direct(nb::module_& module) {
  PyType_Slot slots[] = {{}};
  PyType_Spec spec{"restride._core.Direct", sizeof(Direct), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
  const nb::handle type = checked(PyType_FromSpec(&spec)).release();
  direct_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  call_name = interned("__call__");
  module.attr("Direct") = type;
  define<make_route>(module, "make_route");
  define<take_route>(module, "take_route");
  define<with_vectorcall>(module, "with_vectorcall");
}

}  // namespace restride::python
