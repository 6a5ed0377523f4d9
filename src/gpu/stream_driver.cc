#include "gpu/stream_driver.h"

#include <thread>
#include <tuple>
#include <utility>

#include "restride/detail/message.h"

namespace restride::gpu {
namespace {

// These have the same values in CUDA and in HIP.
constexpr int out_of_memory = 2;
constexpr int not_ready = 600;
constexpr unsigned non_blocking_stream = 1;
constexpr unsigned event_without_timing = 2;
constexpr int relaxed_capture_mode = 2;
constexpr unsigned no_destructor_sync = 1;
constexpr unsigned move_reference = 1;

}  // namespace

StreamApi::StreamApi(const Library& library, DeviceKind kind) {
  // CUDA's header renames some calls to _v2. The plain symbols are older, with 32-bit sizes.
  const auto bind = [&](auto& function, const char* cuda, const char* hip) {
    library.bind(function, kind == DeviceKind::cuda ? cuda : hip);
  };
  bind(device_get, "cuDeviceGet", "hipDeviceGet");
  bind(device_name, "cuDeviceGetName", "hipDeviceGetName");
  bind(device_memory, "cuDeviceTotalMem_v2", "hipDeviceTotalMem");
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
  bind(event_elapsed, "cuEventElapsedTime", "hipEventElapsedTime");
  bind(event_destroy, "cuEventDestroy_v2", "hipEventDestroy");
  bind(stream_create, "cuStreamCreate", "hipStreamCreateWithFlags");
  bind(stream_wait_event, "cuStreamWaitEvent", "hipStreamWaitEvent");
  bind(is_capturing, "cuStreamIsCapturing", "hipStreamIsCapturing");
  bind(capture_info, "cuStreamGetCaptureInfo_v2", "hipStreamGetCaptureInfo_v2");
  bind(exchange_capture_mode, "cuThreadExchangeStreamCaptureMode",
       "hipThreadExchangeStreamCaptureMode");
  bind(object_create, "cuUserObjectCreate", "hipUserObjectCreate");
  bind(graph_retain_object, "cuGraphRetainUserObject", "hipGraphRetainUserObject");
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

void StreamDriver::start(int index, const Rules& rules) {
  const Scope scope(*this);
  int device = 0;
  char name[256] = {};
  check(api_.device_get(&device, index), "to find the device");
  check(api_.device_name(name, sizeof name - 1, device), "to name the device");
  size_t memory_bytes = 0;
  check(api_.device_memory(&memory_bytes, device), "to describe the device");
  hardware_ = {name, rules.max_groups, memory_bytes};
  hardware_.reuses_busy_handles = rules.work_outlives_streams;
  rules_ = rules;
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

void StreamDriver::release(void* memory) noexcept { release_with(api_.release, memory); }
void StreamDriver::release_host(void* memory) noexcept { release_with(api_.release_host, memory); }

void StreamDriver::destroy(Event event) noexcept { release_with(api_.event_destroy, event); }

void StreamDriver::release_with(int (*release)(void*), void* handle) noexcept {
  try {
    const Scope scope(*this);
    check(release(handle), "to free memory");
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
  wait_for(upload_stream_);
}

Kernel StreamDriver::compile(const Source& source) {
  const Scope scope(*this);
  std::string built = build(source);
  const std::lock_guard lock(mutex_);
  const std::string& code = code_.emplace_front(std::move(built));
  void* module = nullptr;
  Kernel kernel = nullptr;
  check(api_.module_load(&module, code.c_str()), "to load the kernel");
  check(api_.module_function(&kernel, module, source.entry), "to find the kernel");
  return kernel;
}

void StreamDriver::launch(Kernel kernel, int64_t groups, int threads,
                          std::span<const std::byte> argument, const Reach& /*reach*/,
                          Stream stream) {
  const Scope scope(*this);
  void* arguments[] = {const_cast<std::byte*>(argument.data())};
  check(api_.launch(kernel, static_cast<unsigned>(groups), 1, 1, threads, 1, 1, 0, stream,
                    arguments, nullptr),
        "to launch the kernel");
}

StreamDriver::OwnedEvent StreamDriver::new_event(bool with_time) const {
  Event event = nullptr;
  check(api_.event_create(&event, with_time ? 0 : event_without_timing), "to create an event");
  return {event, api_.event_destroy};
}

// The driver keeps the event until it has happened.
void StreamDriver::order_streams(Stream first, Stream then) const {
  const OwnedEvent event = new_event();
  check(api_.event_record(event.get(), first), "to record an event");
  check(api_.stream_wait_event(then, event.get(), 0), "to order two streams");
}

Stream StreamDriver::follower_of(Stream stream) {
  const std::lock_guard lock(mutex_);
  const StreamId id = id_of(stream);
  for (const auto& [followed, follower] : followers_) {
    if (followed == id && follower != nullptr) return follower;
  }
  auto& [followed, follower] = followers_[next_follower_++ % followers_.size()];
  if (follower == nullptr)
    check(api_.stream_create(&follower, non_blocking_stream), "to create a stream");
  followed = id;
  return follower;
}

Event StreamDriver::mark(Stream stream, Event old) {
  const Scope scope(*this);
  if (!rules_.events_outlive_streams && stream != nullptr) {
    const Stream follower = follower_of(stream);
    order_streams(stream, follower);
    stream = follower;
  }
  OwnedEvent made = old == nullptr ? new_event() : OwnedEvent(nullptr, api_.event_destroy);
  check(api_.event_record(made ? made.get() : old, stream), "to record an event");
  return made ? made.release() : old;
}

bool StreamDriver::has_passed(Event event) {
  const Scope scope(*this);
  const int result = api_.event_query(event);
  result == not_ready ? void(take_error(result)) : check(result, "in work that was queued");
  return result == 0;
}

void StreamDriver::order(Event event, Stream stream) {
  const Scope scope(*this);
  check(api_.stream_wait_event(stream, event, 0), "to order two streams");
}

// The drivers' own waits spin too, but during any capture ROCm 6.0 refuses them in every mode.
void StreamDriver::wait(Event event) {
  while (!has_passed(event)) std::this_thread::yield();
}

void StreamDriver::wait_for(Stream stream) {
  const Scope scope(*this);
  const OwnedEvent event = new_event();
  check(api_.event_record(event.get(), stream), "to record an event");
  wait(event.get());
}

bool StreamDriver::is_captured(Stream stream) {
  if (id_of(stream) == StreamId::default_stream) return false;
  const Scope scope(*this);
  int status = 0;
  check(api_.is_capturing(stream, &status), "to query the stream");
  return status != 0;
}

bool StreamDriver::may_use_default_stream() {
  const Scope scope(*this);
  int status = 0;
  const int result = api_.is_capturing(nullptr, &status);
  if (result != 0) take_error(result);
  return result == 0;
}

void StreamDriver::order_in_graph(Stream first, Stream then) {
  const Scope scope(*this);
  order_streams(first, then);
}

void StreamDriver::keep_with_graph(Stream stream, const std::shared_ptr<const void>& owner) {
  if (!rules_.graphs_keep_objects) {
    const std::lock_guard lock(mutex_);
    of_graphs_.insert(owner);
    return;
  }
  const Scope scope(*this);
  int status = 0;
  void* graph = nullptr;
  check(api_.capture_info(stream, &status, nullptr, &graph, nullptr, nullptr),
        "to query the stream");
  using Owner = std::shared_ptr<const void>;
  auto kept = std::make_unique<Owner>(owner);
  const auto release = [](void* pointer) { delete static_cast<Owner*>(pointer); };
  void* object = nullptr;
  check(api_.object_create(&object, kept.get(), release, 1, no_destructor_sync),
        "to give memory to a graph");
  std::ignore = kept.release();
  check(api_.graph_retain_object(graph, object, 1, move_reference), "to give memory to a graph");
}

double StreamDriver::time(const std::function<void()>& queue) {
  const Scope scope(*this);
  const OwnedEvent start = new_event(true), end = new_event(true);
  check(api_.event_record(start.get(), nullptr), "to record an event");
  queue();
  check(api_.event_record(end.get(), nullptr), "to record an event");
  wait(end.get());
  float milliseconds = 0;
  check(api_.event_elapsed(&milliseconds, start.get(), end.get()), "to read its clock");
  return milliseconds / 1e3;
}

}  // namespace restride::gpu
