#include "engine/backends.h"

#include <utility>

#include "cpu/backend.h"
#include "gpu/backend.h"
#include "gpu/library.h"
#include "restride/detail/devices.h"

namespace restride {

Backend& backend_for(Device device) {
  if (device.kind == DeviceKind::cpu) return cpu::backend();
  return gpu::backend(device);
}

std::shared_ptr<void> allocate_host_zeros(int64_t bytes) { return cpu::allocate_zeros(bytes); }

std::vector<std::string> backend_names() { return {"cpu", "cuda", "hip", "opencl", "xpu"}; }

void detail::add_wheel_root(std::string folder) { gpu::add_wheel_root(std::move(folder)); }

void detail::hold(Device device, const std::shared_ptr<const void>& owner) noexcept {
  if (gpu::DeviceBackend* const backend = gpu::opened_backend(device)) backend->hold(owner);
}

void detail::wait_for(Device device) { backend_for(device).wait(nullptr); }

std::vector<Device> devices() {
  std::vector<Device> found = {Device{}};
  // SYCL comes first, or it would be left with our choice of OpenCL's loader in place of its own.
  for (const DeviceKind kind :
       {DeviceKind::cuda, DeviceKind::hip, DeviceKind::xpu, DeviceKind::opencl}) {
    const int count = gpu::count_devices(kind);
    for (int index = 0; index < count; ++index)
      found.push_back({kind, static_cast<int16_t>(index)});
  }
  return found;
}

}  // namespace restride
