// A pretend machine with two GPUs, behind mock/cuda.cc and mock/hip.cc. It enforces the rules of
// the vendors' manuals and sources, and does queued work as late as they allow, so that memory
// which is reused too early gives a wrong result. Its launches do not run the kernel: they
// interpret the tables, and move float32 alone.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace restride::mock {

inline constexpr int device_count = 2;

enum class Status : uint8_t { success, no_memory, not_ready, ruins_capture, broken_rule };
enum class Memory : uint8_t { device, pinned };

struct Stream;
struct Event;
using Work = std::function<void()>;

struct Graph {
  void run() const;

  uint64_t id;
  std::vector<Work> nodes = {};
  std::vector<std::shared_ptr<void>> objects = {};
};

/// test_mock_driver.py reads these too.
struct Counts {
  int64_t calls;  ///< Those that allocate, copy, launch, wait or use an event.
  int64_t allocations;
  int64_t allocated_bytes;
  int64_t frees;
  int64_t launches;
  int64_t waits;  ///< Of the host, for a stream that is not the library's own.
  int64_t bytes_to_device;
  int64_t bytes_to_host;
};

/// What a test sets and sees.
struct Panel {
  int version = 0;  ///< Of the driver, as its vendor writes it; 0 for the newest.
  size_t largest_allocation = size_t{1} << 32;
  int capabilities[device_count] = {90, 80};
  /// Launches and events do nothing, which leaves the library's own time.
  bool is_idle = false;
  Counts counts = {};
  std::vector<std::string> broken_rules;
};

Panel& panel();
/// Notes the rule if it does not hold.
Status obey(bool holds, const char* rule);

/// The calling thread's. The device is -1 if it has none.
int& current_device();
bool& is_relaxed();
/// From now on any call ends the process.
void shut_down();

inline constexpr size_t memory_bytes = size_t{1} << 30;
Status allocate(Memory kind, size_t bytes, void** memory);
/// It does not wait for the work that uses the memory.
Status release(Memory kind, void* memory);
/// Each side that is `on_device` must lie in an allocation of the current device.
Status copy(void* dst, bool dst_on_device, const void* src, bool src_on_device, size_t bytes,
            Stream* stream);

Status load_module(const void* code, void** module);
Status find_kernel(void* module, const char* name, void** kernel);
Status launch(void* kernel, size_t groups, size_t threads, const void* argument, Stream* stream);

/// A `blocking` stream is in order with the default one. No stream of the library's `own` is.
enum class StreamKind : uint8_t { own, users, blocking };
Stream* create_stream(int device, StreamKind kind);
/// Its work is still done.
void destroy(Stream* stream);
/// Gives the handle of a destroyed stream to a new one.
void reuse_handle(Stream* stream);
Stream* per_thread_stream();
/// Does the stream's work.
Status wait(Stream* stream);
Status wait_for_event(Stream* stream, Event* event);

Event* create_event();
Status record(Event* event, Stream* stream);
/// One who keeps asking is waiting, and gets the work done.
Status query(Event* event);
/// Whether it was recorded on a stream that is now destroyed, or is being captured.
bool has_lost_its_stream(const Event* event);
/// The device's clock counts the work that it has done.
float milliseconds_between(const Event* start, const Event* end);
Status destroy(Event* event);

/// In the global mode, which PyTorch uses.
void begin_capture(Stream* stream);
/// Sets `graph` to null if the stream is in no capture.
Status capture_of(Stream* stream, Graph** graph);
bool is_any_capturing();
std::shared_ptr<Graph> end_capture(Stream* stream);
void replay(const std::shared_ptr<Graph>& graph, Stream* stream);
/// Something that a graph can own. No call of the driver is allowed in `destroy`.
std::shared_ptr<void> make_object(void* pointer, void (*destroy)(void*));

/// Does all the work that is queued.
void finish();

}  // namespace restride::mock
#pragma GCC visibility pop
