// NVIDIA's GPUs, through the driver API. We work in each device's primary context, which the CUDA
// runtime uses too, so PyTorch's and CuPy's pointers and streams are valid here.
#include <limits>

#include "gpu/rtc.h"
#include "gpu/stream_driver.h"
#include "restride/detail/message.h"

namespace restride::gpu {
namespace {

constexpr int capability_major_attribute = 75;
constexpr int capability_minor_attribute = 76;

struct Cuda {
  Cuda() {
    library.bind(init, "cuInit");
    library.bind(error_string, "cuGetErrorString");
    library.bind(device_count, "cuDeviceGetCount");
    library.bind(device_attribute, "cuDeviceGetAttribute");
    library.bind(retain_primary_context, "cuDevicePrimaryCtxRetain");
    library.bind(push_context, "cuCtxPushCurrent_v2");
    library.bind(pop_context, "cuCtxPopCurrent_v2");
    if (const int result = init(0); result != 0) {
      fail(ErrorCode::device, "the CUDA driver did not start: ", describe(result));
    }
  }

  int major_version() const {
    int (*get_version)(int*) = nullptr;
    library.bind(get_version, "cuDriverGetVersion");
    int version = 0;
    get_version(&version);
    return version / 1000;
  }

  const char* describe(int result) const {
    const char* text = nullptr;
    return error_string(result, &text) == 0 ? text : "an unknown error";
  }

  const Library library{{"libcuda.so.1"}, {}, "install NVIDIA's driver"};
  const StreamApi api{library, DeviceKind::cuda};
  int (*init)(unsigned flags);
  int (*error_string)(int result, const char** text);
  int (*device_count)(int* count);
  int (*device_attribute)(int* value, int attribute, int device);
  int (*retain_primary_context)(void** context, int device);
  int (*push_context)(void* context);
  int (*pop_context)(void** context);
};

const Cuda& cuda() {
  static const Cuda& loaded = *new Cuda;
  return loaded;
}

class CudaDriver final : public StreamDriver {
 public:
  explicit CudaDriver(int index) : StreamDriver(cuda().api) {
    int device = 0, major = 0, minor = 0;
    check(cuda().api.device_get(&device, index), "to find the device");
    check(cuda().device_attribute(&major, capability_major_attribute, device), "to describe it");
    check(cuda().device_attribute(&minor, capability_minor_attribute, device), "to describe it");
    capability_ = 10 * major + minor;
    nvrtc_ = std::make_unique<Nvrtc>(cuda().major_version(), capability_);
    check(cuda().retain_primary_context(&context_, device), "to open the device's context");
    start(index, {.max_groups = std::numeric_limits<int32_t>::max(),
                  .events_outlive_streams = true,
                  .work_outlives_streams = true,
                  .graphs_keep_objects = true});
  }

 private:
  int enter(int& /*previous*/) const noexcept override { return cuda().push_context(context_); }

  void leave(int /*previous*/) const noexcept override {
    void* popped = nullptr;
    cuda().pop_context(&popped);
  }

  const char* take_error(int result) const noexcept override { return cuda().describe(result); }

  std::string build(const Source& source) const override {
    return nvrtc_->compile(source, capability_).code;
  }

  void* context_ = nullptr;
  int capability_ = 0;
  std::unique_ptr<Nvrtc> nvrtc_;
};

int count_devices() {
  // A machine with no compiler at all has no device that works.
  const Nvrtc any(cuda().major_version(), std::numeric_limits<int>::max());
  int count = 0;
  return cuda().device_count(&count) == 0 ? count : 0;
}

std::unique_ptr<Driver> open(int index) { return std::make_unique<CudaDriver>(index); }

}  // namespace

const Vendor cuda_vendor{count_devices, open};

}  // namespace restride::gpu
