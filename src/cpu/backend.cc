#include "cpu/backend.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "cpu/program.h"
#include "cpu/sums/program.h"
#include "cpu/threads/count.h"
#include "restride/detail/message.h"

namespace restride::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  std::unique_ptr<Program> compile(const Batch& batch, Strategy) override {
    return (batch.sums != nullptr ? make_sum_program : make_program)(batch, settings());
  }

  const void* zero() const override {
    static constexpr Line zeros = {};
    return &zeros;
  }

  Room room() const override { return {settings().tuning->staged_bytes * thread_count(), 0, true}; }

  std::shared_ptr<void> allocate(int64_t bytes, std::optional<Stream>) override {
    // A page fault costs more than copying its page, so large buffers ask for huge pages.
    const bool huge = bytes >= 2 * huge_page_bytes;
    void* memory = nullptr;
    if (posix_memalign(&memory, huge ? huge_page_bytes : line_bytes, std::max<int64_t>(bytes, 1))) {
      fail(ErrorCode::memory, "cannot allocate ", bytes, " bytes on cpu");
    }
    if (huge) ask_for_huge_pages(memory, bytes);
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

std::shared_ptr<void> allocate_zeros(int64_t bytes) {
  // calloc leaves fresh pages untouched, but aligns less than we do.
  size_t room = static_cast<size_t>(bytes) + line_bytes;
  void* const memory = std::calloc(room, 1);
  if (memory == nullptr) fail(ErrorCode::memory, "cannot allocate ", bytes, " bytes on cpu");
  void* start = memory;
  std::align(line_bytes, bytes, start, room);
  ask_for_huge_pages(start, bytes);
  return {start, [memory](void*) { std::free(memory); }};
}

void ask_for_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] int64_t bytes) noexcept {
#ifdef MADV_HUGEPAGE
  const auto address = reinterpret_cast<uintptr_t>(start);
  const uintptr_t first = (address + huge_page_bytes - 1) & -huge_page_bytes;
  const uintptr_t last = (address + bytes) & -huge_page_bytes;
  if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
#endif
}

}  // namespace restride::cpu
