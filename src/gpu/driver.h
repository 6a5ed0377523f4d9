// What differs between vendors: how to allocate, copy, compile and launch on one device.
#pragma once

#include <cstddef>
#include <cstdint>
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
  int64_t max_groups;  ///< In one launch.
  bool has_float64 = true;
  bool has_subnormals = true;
};

/// The memory that a launch reaches through addresses in its argument and tables.
struct Reach {
  Buffers buffers;
  std::span<const void* const> tables;
};

/// Any thread may call any method. Failures throw Error. Only `wait` and the two that release
/// memory may wait for the device.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual const Hardware& hardware() const = 0;

  /// Aligned to 64 bytes at least.
  virtual void* allocate(size_t bytes) = 0;
  /// Work that is already queued may still use the memory.
  virtual void release(void* memory) noexcept = 0;
  /// Host memory from which a copy can be queued without waiting for the stream.
  virtual void* allocate_host(size_t bytes) = 0;
  virtual void release_host(void* memory) noexcept = 0;
  /// Queues a copy.
  virtual void copy(Direction direction, void* dst, const void* src, size_t bytes,
                    Stream stream) = 0;
  /// Copies to the device at once, ahead of whatever the streams hold.
  virtual void upload_now(void* dst, const void* src, size_t bytes) = 0;

  /// The kernel lives as long as the process.
  virtual Kernel compile(const Source& source) = 0;
  /// Queues `groups` groups of THREADS threads. The argument is copied before this returns.
  virtual void launch(Kernel kernel, int64_t groups, std::span<const std::byte> argument,
                      const Reach& reach, Stream stream) = 0;

  /// Marks the work queued so far.
  virtual Event record(Stream stream) = 0;
  /// If that work is done, destroys the event and returns true.
  virtual bool retire(Event event) = 0;
  virtual void wait(Stream stream) = 0;
  /// Makes the work queued later on `then` wait for what is now queued on `first`.
  virtual void order(Stream first, Stream then) = 0;
  /// True if the stream's work goes into a graph, which may run at any later time.
  virtual bool is_capturing(Stream stream) = 0;
};

/// A vendor's way to its devices. Both functions throw Error if its libraries do not load.
struct Vendor {
  int (*count_devices)();
  std::unique_ptr<Driver> (*open)(int index);
};

extern const Vendor cuda_vendor;
extern const Vendor hip_vendor;
extern const Vendor opencl_vendor;

}  // namespace restride::gpu
