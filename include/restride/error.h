// The one exception that restride throws for bad input. Its code lets each front end raise the
// error that is usual in its language.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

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
  /// A tensor or block that the message is about. what() writes it as "src[3]".
  struct Mention {
    std::string list;
    size_t index;
  };
  using Part = std::variant<std::string, Mention>;

  Error(ErrorCode code, const std::string& message);
  Error(ErrorCode code, std::vector<Part> parts);

  ErrorCode code() const noexcept { return code_; }
  /// The message in pieces, for a caller that has its own names for the tensors.
  std::span<const Part> parts() const noexcept { return *parts_; }

 private:
  ErrorCode code_;
  std::shared_ptr<const std::vector<Part>> parts_;  // Copying an exception must not throw.
};

}  // namespace restride
