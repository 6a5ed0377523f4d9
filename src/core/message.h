// Builds error messages out of values, away from the paths that succeed.
#pragma once

#include <cstddef>
#include <ostream>
#include <sstream>
#include <string>

#include "restride/device.h"
#include "restride/dtype.h"
#include "restride/error.h"
#include "restride/layout.h"

namespace restride {

/// Which tensor a message is about; prints as "src[3]".
struct Label {
  const char* list;
  size_t index;
};

/// For a tensor that is in no list; prints as "the tensor".
inline constexpr Label lone_tensor{nullptr, 0};

std::ostream& operator<<(std::ostream& out, Label label);
/// As a Python tuple: (), (5,), (2, 3).
std::ostream& operator<<(std::ostream& out, const Dims& dims);
std::ostream& operator<<(std::ostream& out, Element element);
std::ostream& operator<<(std::ostream& out, Device device);

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code, const Parts&... parts) {
  throw Error(code, concat(parts...));
}

}  // namespace restride
