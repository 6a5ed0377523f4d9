// What differs between vendors: how to allocate, copy, compile and launch on one device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "gpu/source.h"
#include "plan/backend.h"
#include "restride/device.h"

namespace restride::gpu {

using Kernel = void*;
using Event = void*;

enum class Direction : uint8_t { to_device, to_host, within_device };

struct Hardware {
  std::string name;
  int64_t max_groups;  ///< In one launch, of up to 256 threads.
  size_t memory_bytes;
  size_t largest_allocation = SIZE_MAX;
  bool has_float64 = true;
  bool has_subnormals = true;
  /// A new stream may get the handle of a destroyed one whose work is still running.
  bool reuses_busy_handles = false;
  /// The runtime crashes if the process unloads it under a running kernel.
  bool must_finish_before_exit = false;
  /// A stream may hold the program's own code, such as a destructor or what needs Python's lock.
  /// A destructor that waits for that stream could then wait for itself, and so could whoever
  /// waits with a lock that a destructor takes.
  bool runs_host_code = false;
};

/// The memory that a launch reaches through addresses in its argument and tables.
struct Reach {
  Buffers buffers;
  std::span<const void* const> tables;
};

/// Any thread may call any method. Failures throw Error. Only `wait`, `upload_now`, `time` and the
/// two that release memory may wait for the device.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual const Hardware& hardware() const = 0;

  /// Aligned to 128 bytes at least.
  virtual void* allocate(size_t bytes) = 0;
  /// No work that is queued may use the memory.
  virtual void release(void* memory) noexcept = 0;
  /// Host memory from which a copy can be queued without waiting for the stream.
  virtual void* allocate_host(size_t bytes) = 0;
  virtual void release_host(void* memory) noexcept = 0;
  /// Null if the device can use the address, or if there is no telling. Else the words that follow
  /// a tensor's name.
  virtual const char* why_unreachable(const void* /*address*/) { return nullptr; }
  /// Whether some belong to a library that cannot order its own work after the default stream's. A
  /// run on that stream then returns only when it is done.
  virtual bool must_wait_by_default(Buffers /*buffers*/) { return false; }
  /// Queues a copy.
  virtual void copy(Direction direction, void* dst, const void* src, size_t bytes,
                    Stream stream) = 0;
  /// Copies to the device at once, ahead of whatever the streams hold.
  virtual void upload_now(void* dst, const void* src, size_t bytes) = 0;

  /// The kernel lives as long as the process.
  virtual Kernel compile(const Source& source) = 0;
  /// The argument is copied before this returns.
  virtual void launch(Kernel kernel, int64_t groups, int threads,
                      std::span<const std::byte> argument, const Reach& reach, Stream stream) = 0;

  /// Marks the work queued so far, on a stream that is not being captured. The event may outlive
  /// the stream. It takes the place of `old`, if that is not null.
  virtual Event mark(Stream stream, Event old) = 0;
  virtual bool has_passed(Event event) = 0;
  virtual void destroy(Event event) noexcept = 0;
  /// Makes the work queued later on `stream` wait for the event.
  virtual void order(Event event, Stream stream) = 0;
  virtual void wait(Event event) = 0;
  /// Returns once the work queued on the stream is done.
  virtual void wait_for(Stream stream);

  /// If so, the stream's work goes into a graph, which may run at any later time.
  virtual bool is_captured(Stream stream) = 0;
  /// False while a capture is under way that any use of the default stream would ruin.
  virtual bool may_use_default_stream() { return true; }
  /// Makes `then` wait for `first`, and so join its capture.
  virtual void order_in_graph(Stream /*first*/, Stream /*then*/) {}
  /// Gives the owner to the graph that is being captured. Where that is released, no call of the
  /// driver is allowed.
  virtual void keep_with_graph(Stream /*stream*/, const std::shared_ptr<const void>& /*owner*/) {}

  /// The seconds that the device takes for what `queue` puts on the default stream.
  virtual double time(const std::function<void()>& queue) = 0;
};

inline void Driver::wait_for(Stream stream) {
  const auto destroy_it = [this](Event event) { destroy(event); };
  wait(std::unique_ptr<void, decltype(destroy_it)>(mark(stream, nullptr), destroy_it).get());
}

/// A vendor's way to its devices. The functions throw Error if its libraries do not load.
struct Vendor {
  int (*count_devices)();
  std::unique_ptr<Driver> (*open)(int index);
  /// Null if it counts only devices that we can use.
  bool (*is_usable)(int index) = nullptr;
};

extern const Vendor cuda_vendor;
extern const Vendor hip_vendor;
extern const Vendor opencl_vendor;
extern const Vendor sycl_vendor;

/// As detail::device_of_queue.
Device device_of_queue(Stream queue);

}  // namespace restride::gpu
