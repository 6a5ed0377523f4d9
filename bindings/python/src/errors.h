// How a failure reaches Python: the code below an entry point throws restride::Error, the entry
// point adds its own names, and the error's code picks the exception.
#pragma once

#include "python.h"
#include "restride/autograd.h"
#include "restride/detail/message.h"

namespace restride::python {

/// For a call that would lose a gradient. Python sees a RuntimeError, as with PyTorch's own calls.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse_gradient(const Parts&... parts) {
  throw GradientError(message_of(parts...));
}

/// PyTorch has to see this call: it is tracing, or a tensor has no memory of its own. To a call
/// that has no operator, it is an Error like any other.
struct NeedsOperator : Error {
  using Error::Error;
};

/// Returns eager(), which has written nothing if it throws NeedsOperator; else by_operator().
template <class Eager, class ByOperator>
nb::object eager_or(Eager eager, ByOperator by_operator) {
  try {
    return eager();
  } catch (const NeedsOperator&) {
  }
  return by_operator();
}

/// A public call, and what its signature calls the tensors that the library calls src and dst.
struct Entry {
  const char* operation;
  const char* src = "src";
  const char* dst = "dst";
  bool lists_srcs = true;  ///< False drops the index: "src[0]" becomes "x".
  bool lists_dsts = lists_srcs;

  /// Runs body(), and puts any Error from it in the call's own words.
  template <class Body>
  decltype(auto) operator()(Body&& body) const {
    try {
      return body();
    } catch (...) {
      rethrow();
    }
  }

 private:
  [[noreturn]] void rethrow() const;
  std::string words_for(const Error& error) const;
};

/// For a catch (...): sets Python's error from the exception.
void set_python_error() noexcept;
void register_error_translator();

}  // namespace restride::python
