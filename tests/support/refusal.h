// Shows what a call threw as text, so that one comparison checks both the code and the message.
#pragma once

#include <string>

#include "restride/error.h"

namespace restride::testing {

/// Such as "value: dst[1] is read-only", or "no error".
template <class Call>
std::string refusal_of(const Call& call) {
  constexpr const char* codes[] = {"axis", "value", "type", "memory", "device"};
  try {
    call();
  } catch (const Error& error) {
    return std::string(codes[static_cast<int>(error.code())]) + ": " + error.what();
  }
  return "no error";
}

}  // namespace restride::testing

/// Expects that the statement throws an Error whose refusal_of starts with `start`.
#define EXPECT_REFUSED(statement, start) \
  EXPECT_THAT(::restride::testing::refusal_of([&] { statement; }), ::testing::StartsWith(start))
