// From a device to the back end that drives it.
#pragma once

#include <string>
#include <vector>

#include "plan/backend.h"
#include "restride/device.h"

namespace restride {

/// Loads the device's driver on first use. Throws Error if the device does not work here.
Backend& backend_for(Device device);

/// The kinds of device that this build can drive.
std::vector<std::string> backend_names();

}  // namespace restride
