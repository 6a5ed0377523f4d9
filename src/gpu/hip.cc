// AMD's GPUs, through the HIP runtime, in which each thread has a current device.
#include <limits>
#include <string>

#include "gpu/rtc.h"
#include "gpu/stream_driver.h"
#include "restride/detail/message.h"

namespace restride::gpu {
namespace {

// HIP counts a launch's threads, not its groups, in 32 bits.
constexpr int64_t max_groups = std::numeric_limits<uint32_t>::max() / 256;
constexpr int rocm_6_3 = 60'300'000;

struct Hip {
  Hip() {
    library.bind(error_string, "hipGetErrorString");
    library.bind(take_last_error, "hipGetLastError");
    library.bind(device_count, "hipGetDeviceCount");
    library.bind(device_properties, "hipGetDevicePropertiesR0600");
    library.bind(runtime_version, "hipRuntimeGetVersion");
    library.bind(get_device, "hipGetDevice");
    library.bind(set_device, "hipSetDevice");
  }

  // PyTorch may be imported later, and then loads its own copy whichever one we took.
  const Library library{{"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"},
                        rocm_folders(),
                        "install ROCm 6 or later, or set ROCM_PATH",
                        wheel_folders({"torch/lib", "_rocm_sdk_core/lib"})};
  const StreamApi api{library, DeviceKind::hip};
  const Hiprtc hiprtc{library.folder()};
  const char* (*error_string)(int result);
  int (*take_last_error)();
  int (*device_count)(int* count);
  int (*device_properties)(void* properties, int index);
  int (*runtime_version)(int* version);
  int (*get_device)(int* index);
  int (*set_device)(int index);
};

const Hip& hip() {
  static const Hip& loaded = *new Hip;
  return loaded;
}

class HipDriver final : public StreamDriver {
 public:
  explicit HipDriver(int index) : StreamDriver(hip().api), index_(index) {
    int version = 0;
    check(hip().runtime_version(&version), "to give its version");
    // From ROCm 6.2, a query of an event follows a pointer to its stream, unchecked.
    start(index, {.max_groups = max_groups,
                  .events_outlive_streams = false,
                  .work_outlives_streams = false,
                  .graphs_keep_objects = version >= rocm_6_3});
  }

 private:
  int enter(int& previous) const noexcept override {
    const int result = hip().get_device(&previous);
    return result != 0 || previous == index_ ? result : hip().set_device(index_);
  }

  void leave(int previous) const noexcept override {
    if (previous != index_) hip().set_device(previous);
  }

  const char* take_error(int result) const noexcept override {
    hip().take_last_error();
    return hip().error_string(result);
  }

  std::string build(const Source& source) const override {
    return hip().hiprtc.compile(source, architecture()).code;
  }

  // Such as "gfx942:sramecc+:xnack-". hipRTC would find it by loading libamdhip64.so, a name that
  // may be missing, or another copy's. Of hipDeviceProp_t we assume only that it starts with the
  // device's name, and that the architecture is the first "gfx" after that.
  std::string architecture() const {
    constexpr size_t name_bytes = 256, ample_bytes = 4096;
    std::string properties(ample_bytes, '\0');
    check(hip().device_properties(properties.data(), index_), "to describe the device");
    const size_t start = properties.find("gfx", name_bytes);
    if (start == std::string::npos)
      fail(ErrorCode::device, "HIP names no architecture for this GPU");
    return &properties[start];
  }

  const int index_;
};

int count_devices() {
  int count = 0;
  if (hip().device_count(&count) == 0) return count;
  hip().take_last_error();
  return 0;
}

std::unique_ptr<Driver> open(int index) { return std::make_unique<HipDriver>(index); }

}  // namespace

const Vendor hip_vendor{count_devices, open};

}  // namespace restride::gpu
