#include "engine/backends.h"

#include "cpu/backend.h"
#include "gpu/backend.h"

namespace restride {

Backend& backend_for(Device device) {
  if (device.kind == DeviceKind::cpu) return cpu::backend();
  return gpu::backend(device);
}

std::shared_ptr<void> allocate_host_zeros(int64_t bytes) { return cpu::allocate_zeros(bytes); }

std::vector<std::string> backend_names() { return {"cpu", "cuda", "hip", "opencl"}; }

std::vector<Device> devices() {
  std::vector<Device> found = {Device{}};
  for (const DeviceKind kind : {DeviceKind::cuda, DeviceKind::hip, DeviceKind::opencl}) {
    const int count = gpu::count_devices(kind);
    for (int index = 0; index < count; ++index)
      found.push_back({kind, static_cast<int16_t>(index)});
  }
  return found;
}

}  // namespace restride
