// The one exception that restride throws for bad input. Its code lets each front end raise the
// error that is usual in its language.
#pragma once

#include <stdexcept>
#include <string>

#include "restride/export.h"

namespace restride {

enum class ErrorCode {
  axis,    ///< An axis outside [-rank, rank).
  value,   ///< A bad permutation, shape, length or size; a read-only or overlapping destination.
  type,    ///< A dtype that the operation does not take.
  memory,  ///< No memory on a device. The host's own shortage may also be std::bad_alloc.
  device,  ///< A driver that is missing or that failed.
};

/// Thrown before anything is written. The message names the tensor's index and the cause.
class RESTRIDE_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace restride
