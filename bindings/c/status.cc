#include "status.h"

#include <cstdio>
#include <exception>
#include <new>

#include "restride/error.h"

namespace restride::c {
namespace {

// Of a fixed size, since "no memory" must be recorded without any. It holds two shapes of rank 64.
thread_local char last_error[2048];

restride_status status_of(ErrorCode code) noexcept {
  switch (code) {
    case ErrorCode::axis:
      return RESTRIDE_ERROR_AXIS;
    case ErrorCode::value:
      return RESTRIDE_ERROR_VALUE;
    case ErrorCode::type:
      return RESTRIDE_ERROR_TYPE;
    case ErrorCode::memory:
      return RESTRIDE_ERROR_MEMORY;
    case ErrorCode::device:
      return RESTRIDE_ERROR_DEVICE;
  }
  return RESTRIDE_ERROR_INTERNAL;
}

}  // namespace

restride_status record_exception(const char* function) noexcept {
  const auto record = [function](restride_status status, const char* why) {
    std::snprintf(last_error, sizeof last_error, "%s: %s", function, why);
    return status;
  };
  try {
    throw;
  } catch (const Error& error) {
    return record(status_of(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return record(RESTRIDE_ERROR_MEMORY, "no memory");
  } catch (const std::exception& error) {
    return record(RESTRIDE_ERROR_INTERNAL, error.what());
  } catch (...) {
    return record(RESTRIDE_ERROR_INTERNAL, "an unknown failure");
  }
}

}  // namespace restride::c

const char* restride_last_error() { return restride::c::last_error; }
