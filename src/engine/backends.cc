#include "engine/backends.h"

#include "core/message.h"
#include "cpu/backend.h"

namespace restride {

Backend& backend_for(Device device) {
  if (device.kind == DeviceKind::cpu) return cpu::backend();
  fail(ErrorCode::device, "this build has no back end for ", device);
}

std::vector<std::string> backend_names() { return {"cpu"}; }

std::vector<Device> devices() { return {Device{}}; }

}  // namespace restride
