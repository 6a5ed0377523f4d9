// The pretend machine's controls, for Python's ctypes.
#include <utility>

#include "gpu/mock/machine.h"

using namespace restride::mock;

#pragma GCC visibility push(default)
extern "C" {

Counts* mock_counts() { return &panel().counts; }
void mock_finish() { finish(); }
void mock_set_idle(bool is_idle) { panel().is_idle = is_idle; }
void mock_set_capability(int device, int capability) { panel().capabilities[device] = capability; }
Stream* mock_new_stream() { return create_stream(0, StreamKind::users); }

/// Memory of another library's, on the first device.
void* mock_allocate(size_t bytes) {
  const int device = std::exchange(current_device(), 0);
  void* memory = nullptr;
  allocate(Memory::device, bytes, &memory);
  current_device() = device;
  return memory;
}

const char* mock_broken_rule() {
  return panel().broken_rules.empty() ? nullptr : panel().broken_rules[0].c_str();
}

}  // extern "C"
#pragma GCC visibility pop
