#include "cpu/workspace.h"

#include <pthread.h>

#include <new>

namespace restride::cpu {
namespace {

// A pthread key, unlike a thread_local with a destructor, still works in code that runs while a
// thread or the process exits.
thread_local Workspace* current = nullptr;

void release(void* workspace) {
  delete static_cast<Workspace*>(workspace);
  current = nullptr;
}

void release_at_thread_exit(Workspace* workspace) {
  static pthread_key_t key;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static bool has_key = false;
  pthread_once(&once, [] { has_key = pthread_key_create(&key, release) == 0; });
  if (has_key) pthread_setspecific(key, workspace);
}

}  // namespace

Workspace& Workspace::prepare(const Schedule& schedule) {
  if (current == nullptr) {
    current = new Workspace;
    release_at_thread_exit(current);
  }
  Workspace& workspace = *current;
  if (workspace.serial_ == schedule.serial()) return workspace;
  workspace.serial_ = 0;
  workspace.tables.reset(schedule.table_entries());
  workspace.bands.forget();
  const int64_t lines = schedule.staged_bytes() / line_bytes + 1;
  if (lines > workspace.staging_lines_) {
    workspace.staging_ = std::make_unique<Line[]>(lines + 2);
    workspace.staging_lines_ = lines;
  }
  workspace.serial_ = schedule.serial();
  return workspace;
}

}  // namespace restride::cpu
