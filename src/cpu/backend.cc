#include "cpu/backend.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "core/message.h"
#include "cpu/program.h"
#include "cpu/threads/count.h"

namespace restride::cpu {
namespace {

// The size of a huge page on x86-64, and on Arm with 4 KiB pages.
constexpr int64_t huge_page_bytes = int64_t{2} << 20;

class CpuBackend final : public Backend {
 public:
  std::unique_ptr<Program> compile(const Batch& batch, Strategy) override {
    return make_program(batch, settings());
  }

  Room room() const override { return {settings().tuning->thread_bytes * thread_count(), 0, true}; }

  std::shared_ptr<void> allocate(int64_t bytes, Stream) override {
    // A page fault costs more than copying its page, so large buffers ask for huge pages.
    const bool huge = bytes >= 2 * huge_page_bytes;
    void* memory = nullptr;
    if (posix_memalign(&memory, huge ? huge_page_bytes : line_bytes, std::max<int64_t>(bytes, 1))) {
      fail(ErrorCode::memory, "cannot allocate ", bytes, " bytes on cpu");
    }
#ifdef MADV_HUGEPAGE
    if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return {memory, [](void* allocated) { std::free(allocated); }};
  }

  void upload(void* dst, const void* src, int64_t bytes, Stream) override {
    if (bytes > 0) std::memcpy(dst, src, bytes);
  }
  void download(void* dst, const void* src, int64_t bytes, Stream stream) override {
    upload(dst, src, bytes, stream);
  }
};

// Never destroyed: other threads and destructors may copy tensors while the process exits.
union Instance {
  constexpr Instance() : backend() {}
  ~Instance() {}  // NOLINT(modernize-use-equals-default): a default one would be deleted.
  CpuBackend backend;
};
constinit Instance instance;

}  // namespace

Backend& backend() { return instance.backend; }

}  // namespace restride::cpu
