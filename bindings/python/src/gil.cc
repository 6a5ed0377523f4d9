#include "gil.h"

#include <unistd.h>

namespace restride::python {

bool GilRelease::is_worthwhile(std::span<const View> views) noexcept {
  // Up to here a copy takes about a microsecond, and getting the GIL back may take far longer.
  constexpr uint64_t few_kilobytes = 16 << 10;
  uint64_t bytes = 0;
  for (const View& view : views) {
    // On a GPU, even a small call may have to compile its kernel.
    if (view.device.kind != DeviceKind::cpu) return true;
    bytes += static_cast<uint64_t>(view.layout.count()) * view.layout.element.size;
    if (bytes > few_kilobytes) return true;
  }
  return false;
}

[[gnu::noinline]] void GilRelease::acquire(PyThreadState* thread) {
  // No catch (...) will do here: the thread may be handling another exception.
  struct SleepIfUnwound {
    ~SleepIfUnwound() {
      if (returned) return;
      for (;;) pause();
    }
    bool returned = false;
  } guard;
  PyEval_RestoreThread(thread);
  guard.returned = true;
}

}  // namespace restride::python
