// HIP copies the CUDA driver API call for call, so one driver serves both. What differs is the
// calls' names, how a thread chooses its device, and the compiler: see cuda.cc and hip.cc.
#pragma once

#include <cstddef>
#include <forward_list>
#include <mutex>
#include <string>

#include "gpu/driver.h"
#include "gpu/library.h"

namespace restride::gpu {

/// Device addresses, 64-bit integers in CUDA's header, are passed just as pointers are.
struct StreamApi {
  StreamApi(const Library& library, DeviceKind kind);

  int (*device_get)(int* device, int index);
  int (*device_name)(char* name, int length, int device);
  int (*allocate)(void** memory, size_t bytes);
  int (*release)(void* memory);
  int (*allocate_host)(void** memory, size_t bytes, unsigned flags);
  int (*release_host)(void* memory);
  int (*copy[3])(void* dst, const void* src, size_t bytes, Stream stream);  // By Direction.
  int (*module_load)(void** module, const void* code);
  int (*module_function)(Kernel* kernel, void* module, const char* name);
  int (*launch)(Kernel kernel, unsigned groups_x, unsigned groups_y, unsigned groups_z,
                unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                Stream stream, void** arguments, void** extra);
  int (*event_create)(Event* event, unsigned flags);
  int (*event_record)(Event event, Stream stream);
  int (*event_query)(Event event);
  int (*event_destroy)(Event event);
  int (*stream_create)(Stream* stream, unsigned flags);
  int (*stream_wait)(Stream stream);
  int (*stream_wait_event)(Stream stream, Event event, unsigned flags);
  int (*stream_is_capturing)(Stream stream, int* status);
  int (*exchange_capture_mode)(int* mode);
};

class StreamDriver : public Driver {
 public:
  const Hardware& hardware() const override { return hardware_; }
  void* allocate(size_t bytes) override;
  void release(void* memory) noexcept override;
  void* allocate_host(size_t bytes) override;
  void release_host(void* memory) noexcept override;
  void copy(Direction direction, void* dst, const void* src, size_t bytes, Stream stream) override;
  void upload_now(void* dst, const void* src, size_t bytes) override;
  Kernel compile(const Source& source) override;
  void launch(Kernel kernel, int64_t groups, std::span<const std::byte> argument,
              const Reach& reach, Stream stream) override;
  Event record(Stream stream) override;
  bool retire(Event event) override;
  void wait(Stream stream) override;
  void order(Stream first, Stream then) override;
  bool is_capturing(Stream stream) override;

 protected:
  explicit StreamDriver(const StreamApi& api) : api_(api) {}

  /// For the end of a subclass's constructor, once its overrides work.
  void start(int index, int64_t max_groups);
  /// Throws Error unless the result is success.
  void check(int result, const char* doing) const;

  /// Makes this device the thread's current one. Sets what leave() needs to undo that.
  virtual int enter(int& previous) const noexcept = 0;
  virtual void leave(int previous) const noexcept = 0;
  /// Names an error, and forgets it, so that a framework does not later take it for its own.
  virtual const char* take_error(int result) const noexcept = 0;
  /// Called with the device current.
  virtual std::string build(const Source& source) const = 0;

 private:
  class Scope;

  void release_with(int (*release)(void*), void* memory) noexcept;

  const StreamApi& api_;
  Hardware hardware_;
  Stream upload_stream_ = nullptr;
  std::mutex code_mutex_;
  std::forward_list<std::string> code_;  // HIP may read a module's code long after loading it.
};

}  // namespace restride::gpu
