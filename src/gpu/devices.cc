// Finds each vendor's devices, and keeps the ones that were opened.
#include <map>
#include <mutex>
#include <utility>

#include "core/message.h"
#include "gpu/backend.h"
#include "gpu/signals.h"

namespace restride::gpu {
namespace {

const Vendor& vendor_of(DeviceKind kind) {
  switch (kind) {
    case DeviceKind::cuda:
      return cuda_vendor;
    case DeviceKind::hip:
      return hip_vendor;
    case DeviceKind::opencl:
      return opencl_vendor;
    default:
      fail(ErrorCode::value, "device kind ", static_cast<int>(kind), " is no kind of GPU");
  }
}

std::unique_ptr<Driver> open(Device device) {
  const Vendor& vendor = vendor_of(device.kind);
  const KeptSignals signals;
  try {
    const int count = vendor.count_devices();
    if (device.index < 0 || device.index >= count) {
      fail(ErrorCode::device, "this machine has ", count, count == 1 ? " device" : " devices",
           " of that kind");
    }
    return vendor.open(device.index);
  } catch (const Error& error) {
    fail(error.code(), device, " is not available: ", error.what());
  }
}

}  // namespace

DeviceBackend& backend(Device device) {
  static std::mutex mutex;
  static auto& opened = *new std::map<std::pair<DeviceKind, int>, DeviceBackend>;
  const std::lock_guard lock(mutex);
  const std::pair key(device.kind, int{device.index});
  const auto found = opened.find(key);
  if (found != opened.end()) return found->second;
  return opened.try_emplace(key, device, open(device)).first->second;
}

int count_devices(DeviceKind kind) {
  const KeptSignals signals;
  try {
    return vendor_of(kind).count_devices();
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace restride::gpu
