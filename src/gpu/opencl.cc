// Intel's GPUs, and any other OpenCL device with shared virtual memory, which gives us addresses to
// put in tables. OpenCL has no context that libraries share, so the memory and the queue are ours.
#include <algorithm>
#include <limits>
#include <mutex>
#include <new>
#include <set>
#include <vector>

#include "gpu/allocations.h"
#include "gpu/driver.h"
#include "gpu/opencl_api.h"
#include "restride/detail/message.h"

namespace restride::gpu {
namespace {

using cl::api;
using cl::check;
using cl::Handle;
using cl::text_from;

constexpr unsigned allocation_alignment = 128;
constexpr int most_threads = 256;
// Some runtimes count a launch's threads in 32 bits.
constexpr int64_t max_groups = std::numeric_limits<uint32_t>::max() / most_threads;

// Zero if the device is too old to know the property.
template <class T>
T property(Handle device, unsigned name) {
  T value{};
  return api().GetDeviceInfo(device, name, sizeof value, &value, nullptr) == 0 ? value : T{};
}

// `query(count, buffer, count_out)` is an OpenCL call that lists handles. It fails if it has none.
template <class Query>
std::vector<Handle> handles_from(Query query) {
  unsigned count = 0;
  if (query(0, nullptr, &count) != 0) return {};
  std::vector<Handle> handles(count);
  if (count != 0) check(query(count, handles.data(), nullptr), "to list its devices");
  return handles;
}

bool is_usable(Handle device) {
  return (property<uint64_t>(device, cl::device_svm_capabilities) & cl::svm_coarse_grain_buffer) &&
         property<unsigned>(device, cl::device_address_bits) == 64 &&
         property<unsigned>(device, cl::device_endian_little) &&
         property<unsigned>(device, cl::device_compiler_available) &&
         property<size_t>(device, cl::device_max_work_group_size) >= most_threads;
}

// GPUs first.
std::vector<Handle> usable_devices() {
  std::vector<Handle> devices;
  for (const Handle platform : handles_from(api().GetPlatformIDs)) {
    std::ranges::copy_if(handles_from([&](auto... list) {
                           return api().GetDeviceIDs(platform, cl::device_type_all, list...);
                         }),
                         std::back_inserter(devices), is_usable);
  }
  std::ranges::stable_partition(devices, [](Handle device) {
    return property<uint64_t>(device, cl::device_type) & cl::device_type_gpu;
  });
  return devices;
}

class OpenClDriver final : public Driver {
 public:
  explicit OpenClDriver(Handle device) : device_(device) {
    hardware_ = {text_from([&](auto... text) {
                   return api().GetDeviceInfo(device, cl::device_name, text...);
                 }),
                 max_groups,
                 property<uint64_t>(device, cl::device_global_mem_size),
                 property<uint64_t>(device, cl::device_max_mem_alloc_size),
                 property<uint64_t>(device, cl::device_double_fp_config) != 0,
                 (property<uint64_t>(device, cl::device_single_fp_config) & cl::fp_denorm) != 0};
    hardware_.must_finish_before_exit = true;
    int result = 0;
    context_ = api().CreateContext(nullptr, 1, &device, nullptr, nullptr, &result);
    check(result, "to create a context");
    for (Handle* queue : {&queue_, &upload_queue_}) {
      *queue = api().CreateCommandQueueWithProperties(context_, device, nullptr, &result);
      check(result, "to create a queue");
    }
  }

  const Hardware& hardware() const override { return hardware_; }

  void* allocate(size_t bytes) override {
    void* const memory = api().SVMAlloc(context_, cl::mem_read_write, bytes, allocation_alignment);
    if (memory == nullptr) {
      fail(ErrorCode::memory, "OpenCL failed to allocate ", bytes,
           " bytes; the largest allocation on this device is ", hardware_.largest_allocation);
    }
    allocations_.add(memory, bytes);
    return memory;
  }

  void release(void* memory) noexcept override {
    allocations_.remove(memory);
    api().SVMFree(context_, memory);
  }

  void* allocate_host(size_t bytes) override { return ::operator new(bytes); }
  void release_host(void* memory) noexcept override { ::operator delete(memory); }

  void copy(Direction /*direction*/, void* dst, const void* src, size_t bytes,
            Stream stream) override {
    check(api().EnqueueSVMMemcpy(queue_of(stream), false, dst, src, bytes, 0, nullptr, nullptr),
          "to queue a copy");
  }

  void upload_now(void* dst, const void* src, size_t bytes) override {
    check(api().EnqueueSVMMemcpy(upload_queue_, false, dst, src, bytes, 0, nullptr, nullptr),
          "to upload a table");
    check(api().Finish(upload_queue_), "to upload a table");
  }

  Kernel compile(const Source& source) override {
    return cl::build_kernel(context_, device_, source).kernel;
  }

  void launch(Kernel kernel, int64_t groups, int threads, std::span<const std::byte> argument,
              const Reach& reach, Stream stream) override {
    const Handle queue = queue_of(stream);
    const size_t group_threads = threads, all_threads = groups * group_threads;
    const std::lock_guard lock(mutex_);  // The arguments are part of the kernel until it is queued.
    const std::vector<const void*> reached = allocations_of(reach);
    check(api().SetKernelExecInfo(kernel, cl::kernel_exec_info_svm_ptrs,
                                  reached.size() * sizeof(void*), reached.data()),
          "to take the kernel's memory");
    check(api().SetKernelArg(kernel, 0, argument.size(), argument.data()),
          "to take the kernel's argument");
    check(api().EnqueueNDRangeKernel(queue, kernel, 1, nullptr, &all_threads, &group_threads, 0,
                                     nullptr, nullptr),
          "to launch the kernel");
    // A runtime may finish compiling at the first launch, on a thread that exit would not wait for.
    check(launched_.insert(kernel).second ? api().Finish(queue) : api().Flush(queue),
          "to start the kernel");
  }

  Event mark(Stream stream, Event old) override {
    Event event = nullptr;
    check(api().EnqueueMarkerWithWaitList(queue_of(stream), 0, nullptr, &event),
          "to mark its queue");
    api().Flush(queue_);
    if (old != nullptr) destroy(old);
    return event;
  }

  bool has_passed(Event event) override {
    int status = cl::complete;  // Errors are below it, and stages of waiting above.
    api().GetEventInfo(event, cl::event_command_execution_status, sizeof status, &status, nullptr);
    return status <= cl::complete;
  }

  void destroy(Event event) noexcept override { api().ReleaseEvent(event); }

  void order(Event /*event*/, Stream stream) override { queue_of(stream); }

  void wait(Event event) override { check(api().WaitForEvents(1, &event), "to finish its work"); }

  bool is_captured(Stream stream) override {
    queue_of(stream);
    return false;
  }

  // Only a queue that profiles has a clock, and that would slow every launch. So it is another,
  // which follows this one's marks.
  double time(const std::function<void()>& queue) override {
    std::call_once(has_clock_, [this] {
      const uint64_t properties[] = {cl::queue_properties, cl::queue_profiling_enable, 0};
      int result = 0;
      clock_queue_ = api().CreateCommandQueueWithProperties(context_, device_, properties, &result);
      check(result, "to create a queue");
    });
    using Owned = std::unique_ptr<void, int (*)(Handle)>;
    const auto stamp = [this] {
      Event reached = mark(nullptr, nullptr), event = nullptr;
      const Owned owner(reached, api().ReleaseEvent);
      check(api().EnqueueMarkerWithWaitList(clock_queue_, 1, &reached, &event),
            "to mark its queue");
      api().Flush(clock_queue_);
      return Owned(event, api().ReleaseEvent);
    };
    const auto nanoseconds_of = [this](const Owned& event) {
      wait(event.get());
      uint64_t end = 0;
      check(api().GetEventProfilingInfo(event.get(), cl::profiling_command_end, sizeof end, &end,
                                        nullptr),
            "to read its clock");
      return end;
    };
    const Owned start = stamp();
    queue();
    const Owned end = stamp();
    return static_cast<double>(nanoseconds_of(end) - nanoseconds_of(start)) / 1e9;
  }

 private:
  Handle queue_of(Stream stream) const {
    if (stream != nullptr) {
      fail(ErrorCode::value, "an OpenCL device has one queue, its own; pass no stream");
    }
    return queue_;
  }

  // The runtime must be told of every allocation that is not itself an argument.
  std::vector<const void*> allocations_of(const Reach& reach) const {
    std::vector<const void*> found;
    const auto add = [&](const void* pointer) {
      if (const void* const start = allocations_.start_of(pointer)) found.push_back(start);
    };
    std::ranges::for_each(reach.buffers.src, add);
    std::ranges::for_each(reach.buffers.dst, add);
    std::ranges::for_each(reach.tables, add);
    for_each_operand_address(reach.buffers, add);
    std::ranges::sort(found);
    found.erase(std::unique(found.begin(), found.end()), found.end());
    return found;
  }

  const Handle device_;
  Hardware hardware_;
  Handle context_ = nullptr;
  Handle queue_ = nullptr;
  Handle upload_queue_ = nullptr;
  std::once_flag has_clock_;
  Handle clock_queue_ = nullptr;
  Allocations allocations_;
  std::mutex mutex_;
  std::set<Kernel> launched_;
};

int count_devices() { return static_cast<int>(usable_devices().size()); }

std::unique_ptr<Driver> open(int index) {
  return std::make_unique<OpenClDriver>(usable_devices().at(index));
}

}  // namespace

const Vendor opencl_vendor{count_devices, open};

}  // namespace restride::gpu
