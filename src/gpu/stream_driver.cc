#include "gpu/stream_driver.h"

#include <utility>

#include "gpu/kernel/tables.h"
#include "restride/detail/message.h"

namespace restride::gpu {
namespace {

// These have the same values in CUDA and in HIP.
constexpr int out_of_memory = 2;
constexpr unsigned non_blocking_stream = 1;
constexpr unsigned event_without_timing = 2;
constexpr int relaxed_capture_mode = 2;

}  // namespace

StreamApi::StreamApi(const Library& library, DeviceKind kind) {
  // CUDA's header renames some calls to _v2. The plain symbols are older, with 32-bit sizes.
  const auto bind = [&](auto& function, const char* cuda, const char* hip) {
    library.bind(function, kind == DeviceKind::cuda ? cuda : hip);
  };
  bind(device_get, "cuDeviceGet", "hipDeviceGet");
  bind(device_name, "cuDeviceGetName", "hipDeviceGetName");
  bind(allocate, "cuMemAlloc_v2", "hipMalloc");
  bind(release, "cuMemFree_v2", "hipFree");
  bind(allocate_host, "cuMemHostAlloc", "hipHostMalloc");
  bind(release_host, "cuMemFreeHost", "hipHostFree");
  bind(copy[0], "cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync");
  bind(copy[1], "cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync");
  bind(copy[2], "cuMemcpyDtoDAsync_v2", "hipMemcpyDtoDAsync");
  bind(module_load, "cuModuleLoadData", "hipModuleLoadData");
  bind(module_function, "cuModuleGetFunction", "hipModuleGetFunction");
  bind(launch, "cuLaunchKernel", "hipModuleLaunchKernel");
  bind(event_create, "cuEventCreate", "hipEventCreateWithFlags");
  bind(event_record, "cuEventRecord", "hipEventRecord");
  bind(event_query, "cuEventQuery", "hipEventQuery");
  bind(event_destroy, "cuEventDestroy_v2", "hipEventDestroy");
  bind(stream_create, "cuStreamCreate", "hipStreamCreateWithFlags");
  bind(stream_wait, "cuStreamSynchronize", "hipStreamSynchronize");
  bind(stream_wait_event, "cuStreamWaitEvent", "hipStreamWaitEvent");
  bind(stream_is_capturing, "cuStreamIsCapturing", "hipStreamIsCapturing");
  bind(exchange_capture_mode, "cuThreadExchangeStreamCaptureMode",
       "hipThreadExchangeStreamCaptureMode");
}

// Makes the device current, and then gives the thread back as it was. Meanwhile the thread may
// allocate and query even if a graph is being captured, which would otherwise ruin that capture.
class StreamDriver::Scope {
 public:
  explicit Scope(const StreamDriver& driver) : driver_(driver) {
    driver.check(driver.enter(previous_), "to select the device");
    driver.api_.exchange_capture_mode(&capture_mode_);
  }
  ~Scope() {
    driver_.api_.exchange_capture_mode(&capture_mode_);
    driver_.leave(previous_);
  }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

 private:
  const StreamDriver& driver_;
  int previous_ = 0;
  int capture_mode_ = relaxed_capture_mode;
};

void StreamDriver::start(int index, int64_t max_groups) {
  const Scope scope(*this);
  int device = 0;
  char name[256] = {};
  check(api_.device_get(&device, index), "to find the device");
  check(api_.device_name(name, sizeof name - 1, device), "to name the device");
  hardware_ = {name, max_groups};
  check(api_.stream_create(&upload_stream_, non_blocking_stream), "to create a stream");
}

void StreamDriver::check(int result, const char* doing) const {
  if (result == 0) return;
  fail(result == out_of_memory ? ErrorCode::memory : ErrorCode::device, "the GPU's driver failed ",
       doing, ": ", take_error(result));
}

void* StreamDriver::allocate(size_t bytes) {
  const Scope scope(*this);
  void* memory = nullptr;
  const int result = api_.allocate(&memory, bytes);
  if (result != 0) check(result, concat("to allocate ", bytes, " bytes").c_str());
  return memory;
}

void* StreamDriver::allocate_host(size_t bytes) {
  const Scope scope(*this);
  void* memory = nullptr;
  check(api_.allocate_host(&memory, bytes, 0), "to allocate pinned host memory");
  return memory;
}

// Both vendors wait for the device before they free memory.
void StreamDriver::release(void* memory) noexcept { release_with(api_.release, memory); }
void StreamDriver::release_host(void* memory) noexcept { release_with(api_.release_host, memory); }

void StreamDriver::release_with(int (*release)(void*), void* memory) noexcept {
  try {
    const Scope scope(*this);
    check(release(memory), "to free memory");
  } catch (const Error&) {
    // The driver has shut down with the process, or has lost the device and its memory too.
  }
}

void StreamDriver::copy(Direction direction, void* dst, const void* src, size_t bytes,
                        Stream stream) {
  const Scope scope(*this);
  check(api_.copy[static_cast<size_t>(direction)](dst, src, bytes, stream), "to queue a copy");
}

void StreamDriver::upload_now(void* dst, const void* src, size_t bytes) {
  copy(Direction::to_device, dst, src, bytes, upload_stream_);
  wait(upload_stream_);
}

Kernel StreamDriver::compile(const Source& source) {
  const Scope scope(*this);
  std::string built = build(source);
  const std::lock_guard lock(code_mutex_);
  const std::string& code = code_.emplace_front(std::move(built));
  void* module = nullptr;
  Kernel kernel = nullptr;
  check(api_.module_load(&module, code.c_str()), "to load the kernel");
  check(api_.module_function(&kernel, module, source.entry), "to find the kernel");
  return kernel;
}

void StreamDriver::launch(Kernel kernel, int64_t groups, std::span<const std::byte> argument,
                          const Reach& /*reach*/, Stream stream) {
  const Scope scope(*this);
  void* arguments[] = {const_cast<std::byte*>(argument.data())};
  check(api_.launch(kernel, static_cast<unsigned>(groups), 1, 1, THREADS, 1, 1, 0, stream,
                    arguments, nullptr),
        "to launch the kernel");
}

Event StreamDriver::record(Stream stream) {
  const Scope scope(*this);
  Event event = nullptr;
  check(api_.event_create(&event, event_without_timing), "to create an event");
  const int result = api_.event_record(event, stream);
  if (result != 0) api_.event_destroy(event);
  check(result, "to record an event");
  return event;
}

bool StreamDriver::retire(Event event) {
  const Scope scope(*this);
  if (const int result = api_.event_query(event); result != 0) {
    take_error(result);  // Not ready, or a fault that the next launch reports as well.
    return false;
  }
  api_.event_destroy(event);
  return true;
}

void StreamDriver::wait(Stream stream) {
  const Scope scope(*this);
  check(api_.stream_wait(stream), "while waiting for a stream");
}

void StreamDriver::order(Stream first, Stream then) {
  const Scope scope(*this);
  const Event event = record(first);
  const int result = api_.stream_wait_event(then, event, 0);
  api_.event_destroy(event);  // The driver keeps it until it has happened.
  check(result, "to order two streams");
}

bool StreamDriver::is_capturing(Stream stream) {
  const Scope scope(*this);
  int status = 0;
  check(api_.stream_is_capturing(stream, &status), "to query the stream");
  return status != 0;
}

}  // namespace restride::gpu
