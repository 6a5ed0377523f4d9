#include "cpu/workspace.h"

#include <pthread.h>

#include <algorithm>
#include <new>

namespace restride::cpu {
namespace {

// A pthread key, unlike a thread_local with a destructor, still works in code that runs while a
// thread or the process exits.
thread_local Workspace* own = nullptr;

void release(void* workspace) {
  delete static_cast<Workspace*>(workspace);
  own = nullptr;
}

void release_at_thread_exit(Workspace* workspace) {
  static pthread_key_t key;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static bool has_key = false;
  pthread_once(&once, [] { has_key = pthread_key_create(&key, release) == 0; });
  if (has_key) pthread_setspecific(key, workspace);
}

}  // namespace

void Workspace::reserve_slots(int64_t bytes) {
  constexpr int64_t kept_lines = (1 << 20) / line_bytes;
  const int64_t lines = bytes / line_bytes;
  if (std::ssize(slots) < lines || std::ssize(slots) > std::max(lines, kept_lines)) {
    slots = std::vector<Line>(lines);
  }
}

Workspace& Workspace::current() {
  if (own == nullptr) {
    own = new Workspace;
    release_at_thread_exit(own);
  }
  return *own;
}

}  // namespace restride::cpu
