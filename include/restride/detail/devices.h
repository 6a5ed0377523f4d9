// What a front end needs to share a GPU with other libraries.
#pragma once

#include <memory>
#include <string>

#include "restride/device.h"
#include "restride/export.h"

namespace restride::detail {

/// Names a folder that vendors' wheels may be installed in, such as one of Python's sys.path.
RESTRIDE_API void add_wheel_root(std::string folder);

/// Keeps the owner until the work that restride has queued on the device is done. It is released
/// during a later call on that device, on any thread.
RESTRIDE_API void hold(Device device, const std::shared_ptr<const void>& owner) noexcept;

/// Returns once the work on the device's default stream is done.
RESTRIDE_API void wait_for(Device device);

}  // namespace restride::detail
