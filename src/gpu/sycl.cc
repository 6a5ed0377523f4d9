// Intel's GPUs as PyTorch and dpnp use them, through the SYCL runtime that one of those has loaded.
// A stream is a sycl::queue*. Pointers, kernels and events belong to a context, so a Device is a
// device in one context: first those of the platforms' default ones, which DLPack uses too.
#include <algorithm>
#include <limits>
#include <mutex>
#include <vector>

#include "gpu/allocations.h"
#include "gpu/driver.h"
#include "gpu/level_zero.h"
#include "gpu/library.h"
#include "gpu/opencl_api.h"
#include "gpu/shim/shim.h"
#include "restride/detail/devices.h"
#include "restride/detail/message.h"

#define QUOTED(name) #name
#define NAME_OF(macro) QUOTED(macro)

namespace restride::gpu {
namespace {

// Of libsycl's soname, in the releases of 2025 and of 2026.
constexpr int versions[] = {8, 9};
// SYCL may count a launch's threads in an int.
constexpr int64_t max_groups = std::numeric_limits<int32_t>::max() / 256;

std::string runtime_name(int version) { return concat("libsycl.so.", version); }

// A queue means nothing to another runtime than its own, so we never bring one in.
int loaded_version() {
  int found = 0;
  for (const int version : versions) {
    if (!is_loaded(runtime_name(version))) continue;
    if (found != 0) fail(ErrorCode::device, "this process has two versions of the SYCL runtime");
    found = version;
  }
  if (found != 0) return found;
  fail(ErrorCode::device,
       "this process has not loaded a SYCL runtime of 2025 or 2026 (libsycl.so.8 or 9); first "
       "import dpnp, or a PyTorch that is built for xpu");
}

const Shim& shim() {
  static const Shim& loaded = *[] {
    const int version = loaded_version();
    share_symbols(runtime_name(version));
    std::vector<std::string> folders = wheel_folders({"restride"});
    folders.insert(folders.begin(), own_folder());
    const Library library({concat("librestride_sycl", version, ".so")}, {},
                          "build restride again where this SYCL runtime is installed, or name its "
                          "folder in the CMake option RESTRIDE_SYCL",
                          folders);
    decltype(&RESTRIDE_SHIM_ENTRY) entry = nullptr;
    library.bind(entry, NAME_OF(RESTRIDE_SHIM_ENTRY));
    return entry();
  }();
  return loaded;
}

void check(ShimError error, const char* doing) {
  if (error != nullptr) fail(ErrorCode::device, "SYCL failed ", doing, ": ", error);
}

Stream new_queue_like(Stream other, bool with_clock = false) {
  Stream queue = nullptr;
  check(shim().create_queue_like(other, with_clock, &queue), "to create a queue");
  return queue;
}

// The devices in other contexts than the default, each with the queue that is its default stream.
class OtherContexts {
 public:
  int index_of(Stream theirs) {
    const std::lock_guard lock(mutex_);
    int index = detail::first_in_other_context;
    for (Stream ours : queues_) {
      ShimMatch match = shim_matches;
      bool is_captured = false;
      check(shim().match_queue(ours, theirs, &match, &is_captured), "to query the queue");
      if (match == shim_matches) return index;
      ++index;
    }
    if (index > std::numeric_limits<int16_t>::max()) {
      fail(ErrorCode::device, "this process has used too many SYCL contexts");
    }
    queues_.push_back(new_queue_like(theirs));
    return index;
  }

  Stream queue_of(int index) {
    const std::lock_guard lock(mutex_);
    const size_t at = index - detail::first_in_other_context;
    if (at >= queues_.size()) fail(ErrorCode::device, "no tensor's SYCL context has that number");
    return queues_[at];
  }

 private:
  std::mutex mutex_;
  std::vector<Stream> queues_;
};

OtherContexts& other_contexts() {
  static auto& contexts = *new OtherContexts;
  return contexts;
}

class SyclDriver final : public Driver {
 public:
  SyclDriver(Stream queue, bool has_default_context)
      : has_default_context_(has_default_context),
        queue_(queue),
        upload_queue_(new_queue_like(queue)) {
    check(shim().describe(queue_, &device_), "to describe the device");
    if (device_.api == shim_no_api) {
      fail(ErrorCode::device, device_.name,
           " has no unified shared memory on Level Zero or OpenCL");
    }
    hardware_ = {
        .name = concat(device_.name, device_.api == shim_opencl ? ", by SYCL on OpenCL"
                                                                : ", by SYCL on Level Zero"),
        .max_groups = max_groups,
        .memory_bytes = device_.memory_bytes,
        .largest_allocation = device_.largest_allocation,
        .has_float64 = device_.has_float64,
        .has_subnormals = device_.has_subnormals,
        .reuses_busy_handles = true,
        .must_finish_before_exit = true,
        .runs_host_code = true};
  }

  const Hardware& hardware() const override { return hardware_; }

  void* allocate(size_t bytes) override { return allocate(bytes, false); }
  void* allocate_host(size_t bytes) override { return allocate(bytes, true); }
  void release_host(void* memory) noexcept override { release(memory); }

  void release(void* memory) noexcept override {
    allocations_.remove(memory);
    shim().release(queue_, memory);
  }

  const char* why_unreachable(const void* address) override {
    if (allocations_.start_of(address) != nullptr) return nullptr;
    ShimMatch match = shim_matches;
    check(shim().match_address(queue_, address, &match), "to look up an address");
    if (match == shim_matches) return nullptr;
    if (match == shim_other_device) return "is in the memory of another SYCL device";
    return has_default_context_ ? "is not in the default SYCL context"
                                : "is in another SYCL context";
  }

  // SYCL has no default queue that libraries share, so ours is known to nobody else.
  bool must_wait_by_default(Buffers buffers) override {
    const auto is_lent = [this](const void* address) {
      return address != nullptr && allocations_.start_of(address) == nullptr;
    };
    bool must_wait = false;
    for_each_operand_address(buffers, [&](const void* address) { must_wait |= is_lent(address); });
    return must_wait || std::ranges::any_of(buffers.src, is_lent) ||
           std::ranges::any_of(buffers.dst, is_lent);
  }

  void copy(Direction /*direction*/, void* dst, const void* src, size_t bytes,
            Stream stream) override {
    check(shim().copy(queue_of(stream), dst, src, bytes), "to queue a copy");
  }

  void upload_now(void* dst, const void* src, size_t bytes) override {
    copy(Direction::to_device, dst, src, bytes, upload_queue_);
    wait_for(upload_queue_);
  }

  Kernel compile(const Source& source) override {
    const auto build = device_.api == shim_level_zero ? ze::build_kernel : cl::build_kernel;
    const Built built = build(device_.native_context, device_.native_device, source);
    Kernel kernel = nullptr;
    check(shim().adopt_kernel(queue_, built.module, built.kernel, &kernel), "to take the kernel");
    return kernel;
  }

  void launch(Kernel kernel, int64_t groups, int threads, std::span<const std::byte> argument,
              const Reach& /*reach*/, Stream stream) override {
    check(
        shim().launch(queue_of(stream), kernel, groups, threads, argument.data(), argument.size()),
        "to launch the kernel");
  }

  Event mark(Stream stream, Event old) override {
    Event event = nullptr;
    check(shim().mark(queue_of(stream), false, &event), "to mark a queue");
    if (old != nullptr) destroy(old);
    return event;
  }

  bool has_passed(Event event) override {
    bool passed = false;
    check(shim().has_passed(event, &passed), "in work that was queued");
    return passed;
  }

  void destroy(Event event) noexcept override { shim().destroy(event); }

  void order(Event event, Stream stream) override {
    check(shim().order(queue_of(stream), event), "to order two queues");
  }

  void wait(Event event) override { check(shim().wait(event), "to finish its work"); }

  // Every stream passes here before it is given anything.
  bool is_captured(Stream stream) override {
    if (stream == nullptr) return false;
    ShimMatch match = shim_matches;
    bool is_captured = false;
    check(shim().match_queue(queue_, queue_of(stream), &match, &is_captured), "to query the queue");
    if (match != shim_matches) {
      fail(ErrorCode::value, "the stream is a SYCL queue of another ",
           match == shim_other_device ? "device" : "context", " than the tensors'");
    }
    if (is_captured) fail(ErrorCode::value, "a call cannot be captured in a SYCL graph");
    return false;
  }

  // As on OpenCL, only a queue that profiles has a clock, so another one follows our marks.
  double time(const std::function<void()>& queue) override {
    std::call_once(has_clock_, [this] { clock_queue_ = new_queue_like(queue_, true); });
    using Owned = std::unique_ptr<void, void (*)(Event)>;
    const auto stamp = [this] {
      order(Owned(mark(nullptr, nullptr), shim().destroy).get(), clock_queue_);
      Event event = nullptr;
      check(shim().mark(clock_queue_, true, &event), "to mark a queue");
      return Owned(event, shim().destroy);
    };
    const Owned start = stamp();
    queue();
    const Owned end = stamp();
    wait(end.get());
    uint64_t first = 0, last = 0;
    check(shim().nanoseconds_of(start.get(), &first), "to read its clock");
    check(shim().nanoseconds_of(end.get(), &last), "to read its clock");
    return static_cast<double>(last - first) / 1e9;
  }

 private:
  Stream queue_of(Stream stream) const { return stream != nullptr ? stream : queue_; }

  void* allocate(size_t bytes, bool on_host) {
    void* memory = nullptr;
    check(shim().allocate(queue_, bytes, on_host, &memory), "to allocate");
    if (memory == nullptr) {
      fail(ErrorCode::memory, "SYCL failed to allocate ", bytes,
           " bytes; the largest allocation on this device is ", hardware_.largest_allocation);
    }
    allocations_.add(memory, bytes);
    return memory;
  }

  const bool has_default_context_;
  const Stream queue_;
  const Stream upload_queue_;
  ShimDevice device_{};
  Hardware hardware_;
  std::once_flag has_clock_;
  Stream clock_queue_ = nullptr;
  Allocations allocations_;
};

int count_devices() {
  int count = 0;
  check(shim().count_devices(&count), "to list its devices");
  return count;
}

bool is_usable(int index) {
  bool usable = false;
  check(shim().can_use(index, &usable), "to list its devices");
  return usable;
}

std::unique_ptr<Driver> open(int index) {
  if (index >= detail::first_in_other_context) {
    return std::make_unique<SyclDriver>(other_contexts().queue_of(index), false);
  }
  Stream queue = nullptr;
  check(shim().create_queue(index, &queue), "to create a queue");
  return std::make_unique<SyclDriver>(queue, true);
}

}  // namespace

const Vendor sycl_vendor{count_devices, open, is_usable};

Device device_of_queue(Stream queue) {
  int index = -1;
  check(shim().find_device(queue, &index), "to query the queue");
  return {DeviceKind::xpu,
          static_cast<int16_t>(index >= 0 ? index : other_contexts().index_of(queue))};
}

}  // namespace restride::gpu
