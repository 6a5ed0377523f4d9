// Where exceptions stop: each becomes a status, and a message for restride_last_error.
#pragma once

#include "restride/c_api.h"

namespace restride::c {

/// Call it in a catch block. `function` opens the message.
restride_status record_exception(const char* function) noexcept;

/// Runs the body of the C function `function`.
template <class Body>
restride_status guarded(const char* function, const Body& body) noexcept {
  try {
    body();
    return RESTRIDE_OK;
  } catch (...) {
    return record_exception(function);
  }
}

}  // namespace restride::c
