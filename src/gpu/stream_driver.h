// HIP copies the CUDA driver API call for call, so one driver serves both. What differs is the
// calls' names, how a thread chooses its device, and the compiler: see cuda.cc and hip.cc.
#pragma once

#include <array>
#include <cstddef>
#include <forward_list>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "gpu/driver.h"
#include "gpu/library.h"

namespace restride::gpu {

/// Device addresses, 64-bit integers in CUDA's header, are passed just as pointers are.
struct StreamApi {
  StreamApi(const Library& library, DeviceKind kind);

  int (*device_get)(int* device, int index);
  int (*device_name)(char* name, int length, int device);
  int (*device_memory)(size_t* bytes, int device);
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
  int (*event_elapsed)(float* milliseconds, Event start, Event end);
  int (*event_destroy)(Event event);
  int (*stream_create)(Stream* stream, unsigned flags);
  int (*stream_wait_event)(Stream stream, Event event, unsigned flags);
  int (*is_capturing)(Stream stream, int* status);
  int (*capture_info)(Stream stream, int* status, unsigned long long* id, void** graph,
                      const void** nodes, size_t* node_count);
  int (*exchange_capture_mode)(int* mode);
  int (*object_create)(void** object, void* pointer, void (*destroy)(void*), unsigned references,
                       unsigned flags);
  int (*graph_retain_object)(void* graph, void* object, unsigned references, unsigned flags);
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
  void launch(Kernel kernel, int64_t groups, int threads, std::span<const std::byte> argument,
              const Reach& reach, Stream stream) override;
  Event mark(Stream stream, Event old) override;
  bool has_passed(Event event) override;
  void destroy(Event event) noexcept override;
  void order(Event event, Stream stream) override;
  void wait(Event event) override;
  void wait_for(Stream stream) override;
  bool is_captured(Stream stream) override;
  bool may_use_default_stream() override;
  void order_in_graph(Stream first, Stream then) override;
  void keep_with_graph(Stream stream, const std::shared_ptr<const void>& owner) override;
  double time(const std::function<void()>& queue) override;

 protected:
  /// Where the vendors' rules differ.
  struct Rules {
    int64_t max_groups;
    /// An event may be used after its stream has been destroyed, or has started a capture.
    bool events_outlive_streams;
    /// Destroying a stream does not wait for its work.
    bool work_outlives_streams;
    /// An executable graph keeps the objects of the graph that it was made from.
    bool graphs_keep_objects;
  };

  explicit StreamDriver(const StreamApi& api) : api_(api) {}

  /// For the end of a subclass's constructor, once its overrides work.
  void start(int index, const Rules& rules);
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

  using OwnedEvent = std::unique_ptr<void, int (*)(Event)>;

  void release_with(int (*release)(void*), void* handle) noexcept;
  /// These three are called with the device current.
  OwnedEvent new_event(bool with_time = false) const;
  void order_streams(Stream first, Stream then) const;
  Stream follower_of(Stream stream);

  const StreamApi& api_;
  Hardware hardware_;
  Rules rules_ = {};
  Stream upload_stream_ = nullptr;
  std::mutex mutex_;
  // Where events die with their streams, the last few streams each have one of ours for their
  // marks.
  std::array<std::pair<StreamId, Stream>, 16> followers_ = {};
  size_t next_follower_ = 0;
  std::forward_list<std::string> code_;  // HIP may read a module's code long after loading it.
  std::set<std::shared_ptr<const void>> of_graphs_;
};

}  // namespace restride::gpu
