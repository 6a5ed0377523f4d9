// How a failure reaches Python: the code below an entry point throws restride::Error, the entry
// point adds its own name, and the error's code picks the exception.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "restride/error.h"
#include "restride/layout.h"

namespace restride::python {

namespace nb = nanobind;

/// Which tensor a message is about, in the library's words: "src[3]" or "dst[3]".
struct Label {
  const char* list;
  size_t index;
};

/// A call that would lose a gradient. Python sees a RuntimeError, as with PyTorch's own calls.
struct GradientError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline std::string text(std::string_view words) { return std::string(words); }
inline std::string text(const char* words) { return words; }
inline std::string text(int64_t number) { return std::to_string(number); }
std::string text(Label label);
std::string text(const Dims& dims);
std::string text(Element element);
std::string text(Device device);
/// A shortened repr().
std::string text(nb::handle object);
/// The name of an object's type.
std::string type_of(nb::handle object);
/// The text of a str, for as long as that lives. Throws where nb::str::c_str() would give null.
std::string_view utf8_of(nb::handle string);

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code, const Parts&... parts) {
  throw Error(code, (text(parts) + ...));
}

/// A public call, and what its signature calls the tensors that the library calls src and dst.
struct Entry {
  const char* operation;
  const char* src = "src";
  const char* dst = "dst";
  bool lists = true;  ///< False drops the index: "src[0]" becomes "x".

  /// Runs body(), and rewords any error that it throws.
  template <class Body>
  decltype(auto) operator()(Body&& body) const {
    try {
      return body();
    } catch (const Error& error) {
      throw Error(error.code(), reword(error.what()));
    } catch (const GradientError& error) {
      throw GradientError(reword(error.what()));
    }
  }

  std::string reword(std::string message) const;
};

/// Takes the new reference that a function of Python's C API returned, or throws its error.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

void register_error_translator();

}  // namespace restride::python
