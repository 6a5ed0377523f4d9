// Finds each vendor's devices, and keeps the ones that were opened.
#include "restride/detail/devices.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <mutex>

#include "gpu/backend.h"
#include "gpu/signals.h"
#include "restride/detail/message.h"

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
    case DeviceKind::xpu:
      return sycl_vendor;
    default:
      fail(ErrorCode::value, "device kind ", static_cast<int>(kind), " is no kind of GPU");
  }
}

// For each kind of device, the process that started its runtime. Listing the devices is enough to
// start its threads, which a forked child then waits for in vain.
std::array<std::atomic<pid_t>, static_cast<size_t>(DeviceKind::xpu) + 1> starters;

bool started_before_fork(DeviceKind kind) {
  const auto index = static_cast<size_t>(kind);
  return index < starters.size() && starters[index] != 0 && starters[index] != getpid();
}

int start_and_count(const Vendor& vendor, DeviceKind kind) {
  std::atomic<pid_t>& starter = starters[static_cast<size_t>(kind)];
  const pid_t before = starter.exchange(getpid());
  try {
    return vendor.count_devices();
  } catch (const Error&) {
    starter = before;  // There is no such runtime.
    throw;
  }
}

std::unique_ptr<Driver> open(Device device) {
  const Vendor& vendor = vendor_of(device.kind);
  const KeptSignals signals;
  try {
    const int count = start_and_count(vendor, device.kind);
    if (device.index < 0 || (device.index >= count && !detail::is_in_other_context(device))) {
      fail(ErrorCode::device, "this machine has ", count, count == 1 ? " device" : " devices",
           " of that kind");
    }
    return vendor.open(device.index);
  } catch (const Error& error) {
    fail(error.code(), device, " is not available: ", error);
  }
}

// The list only grows, and is read without a lock: every call looks here, and a destructor may.
struct Opened {
  Opened(Device device, Opened* next) : device(device), backend(device, open(device)), next(next) {}

  Device device;
  DeviceBackend backend;
  Opened* next;
};
std::atomic<Opened*> opened{nullptr};

}  // namespace

DeviceBackend* opened_backend(Device device) noexcept {
  for (Opened* each = opened; each != nullptr; each = each->next) {
    if (each->device == device) return &each->backend;
  }
  return nullptr;
}

DeviceBackend& backend(Device device) {
  if (DeviceBackend* const found = opened_backend(device)) {
    found->driver();  // Throws in a forked child.
    return *found;
  }
  if (started_before_fork(device.kind)) refuse_after_fork(device);
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (DeviceBackend* const found = opened_backend(device)) return *found;
  opened = new Opened(device, opened);
  return opened.load()->backend;
}

std::vector<Device> list_devices(DeviceKind kind) {
  if (started_before_fork(kind)) return {};
  const KeptSignals signals;
  try {
    const Vendor& vendor = vendor_of(kind);
    const int count = start_and_count(vendor, kind);
    std::vector<Device> found;
    for (int index = 0; index < count; ++index) {
      if (vendor.is_usable != nullptr && !vendor.is_usable(index)) continue;
      found.push_back({kind, static_cast<int16_t>(index)});
    }
    return found;
  } catch (const Error&) {
    return {};
  }
}

}  // namespace restride::gpu
