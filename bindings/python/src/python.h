// Calling into Python, within the stable ABI.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <ostream>
#include <string>
#include <string_view>
#include <utility>

namespace nanobind {
/// A shortened repr(), for messages.
std::ostream& operator<<(std::ostream& out, handle object);
}  // namespace nanobind

namespace restride::python {

namespace nb = nanobind;

/// Takes the new reference that a function of Python's C API returned, or throws its error.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// Clears Python's error, which one of ours is about to replace. Throws it if it says nothing about
/// the argument at hand, as KeyboardInterrupt and MemoryError do not.
void dismiss_error();

/// For a catch (...). While Python exits, it ends a daemon thread that asks for the GIL by
/// unwinding its stack, which would run our destructors without the GIL, and abort at the first
/// noexcept frame. Such a thread sleeps here instead.
void sleep_if_ended() noexcept;

/// Runs work(), which may give up the GIL or ask for it.
template <class Work>
decltype(auto) or_sleep(Work&& work) {
  try {
    return work();
  } catch (...) {
    sleep_if_ended();
    throw;
  }
}

/// Counts the times that a call has run code of the user's, which can move a tensor's memory.
inline uint64_t callbacks = 0;

/// An attribute of a module, imported on first use and kept until the process ends. A static local
/// would not do: its guard and the GIL can deadlock.
class Imported {
 public:
  constexpr Imported(const char* module, const char* name) : module_(module), name_(name) {}

  nb::handle get() const {
    if (value_ == nullptr) load();
    return value_;
  }

  template <class... Arguments>
  nb::object operator()(Arguments&&... arguments) const {
    return or_sleep([&] { return get()(std::forward<Arguments>(arguments)...); });
  }

 private:
  void load() const;

  const char* module_;
  const char* name_;
  mutable PyObject* value_ = nullptr;
};

/// isinstance(object, module.type), without importing the module.
bool is_instance_of(nb::handle object, const char* module, const char* type);
/// hasattr(), which lets every error but AttributeError pass.
bool has_attribute(nb::handle object, const char* name);

/// The name of an object's type.
std::string type_of(nb::handle object);
/// The text of a str, for as long as that lives. Throws where nb::str::c_str() would give null.
std::string_view utf8_of(nb::handle string);
nb::object to_object(std::string_view text);
/// A str that is quick to look up, and never freed.
nb::handle interned(const char* text);

/// The tuple of item(0), ..., item(count - 1), each an nb::object.
template <class Item>
nb::object tuple_of(size_t count, Item item) {
  nb::object tuple = checked(PyTuple_New(static_cast<Py_ssize_t>(count)));
  for (size_t i = 0; i < count; ++i) {
    PyTuple_SetItem(tuple.ptr(), static_cast<Py_ssize_t>(i), nb::object(item(i)).release().ptr());
  }
  return tuple;
}

}  // namespace restride::python
