#include "errors.h"

namespace restride::python {
namespace {

PyObject* exception_for(const Error& error) {
  if (dynamic_cast<const GradientError*>(&error) != nullptr) return PyExc_RuntimeError;
  switch (error.code()) {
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

}  // namespace

std::string Entry::words_for(const Error& error) const {
  std::string words = concat(operation, ": ");
  for (const Error::Part& part : error.parts()) {
    const auto* const mention = std::get_if<Error::Mention>(&part);
    if (mention == nullptr) {
      words += std::get<std::string>(part);
      continue;
    }
    const bool is_src = mention->list == "src", is_dst = mention->list == "dst";
    words += is_src ? src : is_dst ? dst : mention->list;
    if (is_src ? lists_srcs : !is_dst || lists_dsts) words += concat('[', mention->index, ']');
  }
  return words;
}

void Entry::rethrow() const {
  sleep_if_ended();
  try {
    throw;
  } catch (const GradientError& error) {
    throw GradientError(words_for(error));
  } catch (const Error& error) {
    throw Error(error.code(), words_for(error));
  }
}

void set_python_error() noexcept {
  sleep_if_ended();
  try {
    throw;
  } catch (const Error& error) {
    PyErr_SetString(exception_for(error), error.what());
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_SetString(PyExc_MemoryError, "restride has run out of memory");
  } catch (const std::bad_cast&) {
    PyErr_SetString(PyExc_TypeError, "an argument has the wrong type, or was never initialised");
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

void register_error_translator() {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error&) {
      set_python_error();
    }
  });
}

}  // namespace restride::python
