// The C interface of the shim, a small library that calls libsycl for us. libsycl has only a C++
// interface, which changes with its soname, so there is a shim for each of them. A shim links no
// libsycl, but takes its symbols from the process.
#pragma once

#include <stddef.h>
#include <stdint.h>

/// It changes with this file, so that a shim left by another version of restride is refused.
#define RESTRIDE_SHIM_ENTRY restride_shim_2

extern "C" {

/// Null, or what went wrong. The text lasts until the thread's next failure.
typedef const char* ShimError;

/// A device with no unified shared memory has none that we can use.
enum ShimApi : int32_t { shim_no_api, shim_opencl, shim_level_zero };

struct ShimDevice {
  char name[256];
  uint64_t memory_bytes;
  uint64_t largest_allocation;
  bool has_float64;
  bool has_subnormals;
  ShimApi api;  ///< That lies under SYCL, and whose handles these are.
  void* native_context;
  void* native_device;
};

/// Whether a queue or an address can be used with another queue.
enum ShimMatch : int32_t { shim_matches, shim_other_context, shim_other_device };

/// A queue is a sycl::queue*. Whatever is queued comes after all that the queue holds, and before
/// all that it gets later, even if the queue is out of order.
struct Shim {
  /// In the order of sycl::device::get_devices(), by which DLPack counts too.
  ShimError (*count_devices)(int* count);
  ShimError (*can_use)(int device, bool* is_usable);
  /// Sets -1 unless the queue is on one of those devices, in its platform's default context.
  ShimError (*find_device)(void* queue, int* device);
  /// In the default context of the device's platform. It lasts as long as the process.
  ShimError (*create_queue)(int device, void** queue);
  /// The same in the context and on the device of another queue.
  ShimError (*create_queue_like)(void* other, bool with_clock, void** queue);
  ShimError (*describe)(void* queue, ShimDevice* device);
  ShimError (*match_queue)(void* queue, void* other, ShimMatch* match, bool* is_captured);
  ShimError (*match_address)(void* queue, const void* address, ShimMatch* match);

  /// Sets null if there is no memory.
  ShimError (*allocate)(void* queue, size_t bytes, bool on_host, void** memory);
  ShimError (*release)(void* queue, void* memory);
  ShimError (*copy)(void* queue, void* dst, const void* src, size_t bytes);

  /// Takes over a kernel of the native API, and its module or program.
  ShimError (*adopt_kernel)(void* queue, void* module, void* native_kernel, void** kernel);
  ShimError (*launch)(void* queue, void* kernel, size_t groups, size_t threads,
                      const void* argument, size_t argument_bytes);

  /// The event may outlive the queue.
  ShimError (*mark)(void* queue, bool with_time, void** event);
  ShimError (*order)(void* queue, void* event);
  ShimError (*has_passed)(void* event, bool* passed);
  ShimError (*wait)(void* event);
  ShimError (*nanoseconds_of)(void* event, uint64_t* nanoseconds);
  void (*destroy)(void* event);
};

__attribute__((visibility("default"))) const Shim* RESTRIDE_SHIM_ENTRY();
}
