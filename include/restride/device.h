// Where a tensor's memory lives.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "restride/export.h"

namespace restride {

enum class DeviceKind : uint8_t { cpu, cuda, hip, opencl, xpu };

struct Device {
  bool operator==(const Device&) const = default;

  DeviceKind kind = DeviceKind::cpu;
  int16_t index = 0;
};

/// A CUstream, hipStream_t or sycl::queue*. Null is the device's default, and OpenCL's only. The
/// CPU ignores it.
using Stream = void*;

/// "cpu", "cuda:0", "hip:1", "opencl:0", "xpu:0".
RESTRIDE_API std::string name_of(Device device);
/// The inverse of name_of; "cuda" is "cuda:0". Throws Error for any other text.
RESTRIDE_API Device device_named(std::string_view name);
/// The devices that work on this machine, the CPU first.
RESTRIDE_API std::vector<Device> devices();

}  // namespace restride
