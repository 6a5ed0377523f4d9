#include "restride/runtime.h"

#include "cpu/settings.h"
#include "cpu/threads/count.h"
#include "cpu/threads/host.h"
#include "engine/backends.h"
#include "restride/detail/message.h"

namespace restride {

int get_num_threads() { return cpu::thread_setting(); }

void set_num_threads(int count) {
  if (count < 1 || count > cpu::max_threads) {
    fail(ErrorCode::value, "got ", count, " threads; expected 1 to ", cpu::max_threads);
  }
  cpu::set_thread_setting(count);
}

void set_thread_pool(ThreadPool* pool) noexcept { cpu::lend_pool(pool); }

BuildInfo build_info() {
  return {RESTRIDE_VERSION, cpu::settings().kernels->name, backend_names()};
}

}  // namespace restride
