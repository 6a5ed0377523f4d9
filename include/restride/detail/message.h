// Builds error messages out of values, away from the paths that succeed.
#pragma once

#include <cstddef>
#include <ostream>
#include <sstream>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "restride/device.h"
#include "restride/dtype.h"
#include "restride/error.h"
#include "restride/export.h"
#include "restride/layout.h"

namespace restride {

/// Which tensor a message is about. It becomes an Error::Mention.
struct Label {
  const char* list;
  size_t index;
};

/// For a tensor that is in no list; it becomes "the tensor".
inline constexpr Label lone_tensor{nullptr, 0};

/// As a Python tuple: (), (5,), (2, 3).
RESTRIDE_API std::ostream& operator<<(std::ostream& out, const Dims& dims);
RESTRIDE_API std::ostream& operator<<(std::ostream& out, Element element);
RESTRIDE_API std::ostream& operator<<(std::ostream& out, Device device);

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

using Message = std::vector<Error::Part>;

RESTRIDE_API void append(Message& message, std::string_view words);
RESTRIDE_API void append(Message& message, Label label);
RESTRIDE_API void append(Message& message, const Message& more);
RESTRIDE_API void append(Message& message, const Error& error);
template <class Value>
requires(!std::is_convertible_v<const Value&, std::string_view> &&
         !std::is_base_of_v<Error, Value>) void append(Message& message, const Value& value) {
  append(message, concat(value));
}

template <class... Parts>
Message message_of(const Parts&... parts) {
  Message message;
  (append(message, parts), ...);
  return message;
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code, const Parts&... parts) {
  throw Error(code, message_of(parts...));
}

}  // namespace restride
