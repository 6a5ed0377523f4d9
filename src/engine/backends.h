// From a device to the back end that drives it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "plan/backend.h"
#include "restride/device.h"

namespace restride {

/// Loads the device's driver on first use. Throws Error if the device does not work here.
Backend& backend_for(Device device);

/// Memory of the host that is zero, and aligned as Backend::allocate's.
std::shared_ptr<void> allocate_host_zeros(int64_t bytes);

/// The kinds of device that this build can drive.
std::vector<std::string> backend_names();

}  // namespace restride
