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

void detail::wait_for(Device device, Stream stream) { backend_for(device).wait(stream); }

Device detail::device_of_queue(Stream queue) { return gpu::device_of_queue(queue); }

std::vector<Device> devices() {
  std::vector<Device> found = {Device{}};
  // SYCL comes first, or it would be left with our choice of OpenCL's loader in place of its own.
  for (const DeviceKind kind :
       {DeviceKind::cuda, DeviceKind::hip, DeviceKind::xpu, DeviceKind::opencl}) {
    for (const Device device : gpu::list_devices(kind)) found.push_back(device);
  }
  return found;
}

}  // namespace restride
