// A pretend machine with two GPUs, behind mock/cuda.cc and mock/hip.cc. It enforces the rules of
// the vendors' manuals, and does queued work as late as they allow, so that a table which is freed
// or rewritten too early gives a wrong result. Its launches do not run the kernel: they interpret
// the tables of an elementwise copy of float32.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace restride::mock {

inline constexpr int device_count = 2;

enum class Status { success, no_memory, not_ready, broken_rule };
enum class Memory { device, pinned };

struct Stream;
struct Event;
using Work = std::function<void()>;

/// What a test sets and sees.
struct Panel {
  int driver_version = 13000;
  size_t largest_allocation = size_t{1} << 30;
  int calls = 0;  ///< Those that allocate, copy, launch, wait or use an event.
  int allocations = 0;
  int frees = 0;
  int launches = 0;
  int waits = 0;
  std::vector<std::string> broken_rules;
};

Panel& panel();
/// Notes the rule if it does not hold.
Status obey(bool holds, const char* rule);

/// The calling thread's. The device is -1 if it has none.
int& current_device();
bool& is_relaxed();

Status allocate(Memory kind, size_t bytes, void** memory);
Status release(Memory kind, void* memory);
/// Each side that is `on_device` must lie in an allocation of the current device.
Status copy(void* dst, bool dst_on_device, const void* src, bool src_on_device, size_t bytes,
            Stream* stream);

Status load_module(const void* code, void** module);
Status find_kernel(void* module, const char* name, void** kernel);
Status launch(void* kernel, size_t groups, size_t threads, const void* argument, Stream* stream);

/// Waiting for a stream counts only if it is a `users`: the library may wait for one of its own.
Stream* create_stream(int device, bool users = false);
Status wait(Stream* stream);
Status wait_for_event(Stream* stream, Event* event);
Event* create_event();
Status record(Event* event, Stream* stream);
Status query(Event* event);
Status destroy(Event* event);

/// In the global mode, which PyTorch uses.
void begin_capture(Stream* stream);
bool is_capturing(Stream* stream);
std::vector<Work> end_capture(Stream* stream);

/// Does all the work that is queued.
void finish();

}  // namespace restride::mock
#pragma GCC visibility pop
