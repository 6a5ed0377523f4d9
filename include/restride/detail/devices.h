// What a front end needs to share a GPU with other libraries.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "restride/device.h"
#include "restride/export.h"
#include "restride/layout.h"

namespace restride::detail {

/// Names a folder that vendors' wheels may be installed in, such as one of Python's sys.path.
RESTRIDE_API void add_wheel_root(std::string folder);

/// Keeps the owner until the work that restride has queued on the device is done. It is released
/// during a later call on that device, on any thread.
RESTRIDE_API void hold(Device device, const std::shared_ptr<const void>& owner) noexcept;

/// Returns once the work on the stream is done.
RESTRIDE_API void wait_for(Device device, Stream stream = nullptr);

/// Throws a copy's Error unless all are on one device, for a caller that uses the stream before.
RESTRIDE_API void check_one_device(std::span<const View> srcs, std::span<const View> dsts);

/// The device of a sycl::queue*. In another context than the default, or on a sub-device, it gets
/// the next number from first_in_other_context on, and is kept until the process ends.
RESTRIDE_API Device device_of_queue(Stream queue);

inline constexpr int16_t first_in_other_context = 1000;

constexpr bool is_in_other_context(Device device) noexcept {
  return device.kind == DeviceKind::xpu && device.index >= first_in_other_context;
}

}  // namespace restride::detail
