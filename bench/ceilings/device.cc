// The ceiling of a GPU: its driver's own copy, and the plainest kernel. Of the library it has only
// a copy of the drivers.
#include <algorithm>
#include <chrono>
#include <memory>
#include <span>

#include "ceilings.h"
#include "gpu/backend.h"
#include "gpu/kernel/tables.h"
#include "gpu/signals.h"

namespace restride::bench {
namespace {

struct FlatCopy {
  gpu::u64 src;
  gpu::u64 dst;
  gpu::u64 bytes;
};

// Aligned, flat, and one access to a thread.
constexpr char kernel_text[] = R"(
typedef struct { u64 src; u64 dst; u64 bytes; } FlatCopy;

KERNEL(THREADS) restride_ceiling(const FlatCopy copy) {
  const u64 offset = ((u64)GROUP * THREADS + THREAD) * ACCESS_BYTES;
  if (offset < copy.bytes) *AT(u64x2, copy.dst + offset) = *AT(const u64x2, copy.src + offset);
}
)";

class DeviceCopier {
 public:
  explicit DeviceCopier(const char* device) : backend_(gpu::backend(device_named(device))) {
    const gpu::KeptSignals signals;
    kernel_ = backend_.driver().compile(gpu::source_in_dialect(kernel_text, "restride_ceiling"));
  }

  const char* name() { return backend_.driver().hardware().name.c_str(); }

  /// Sets the size of the copies, and returns it as rounded to whole accesses.
  int64_t resize(int64_t bytes) {
    src_ = dst_ = nullptr;
    bytes_ = 0;
    bytes = std::max<int64_t>(bytes / gpu::ACCESS_BYTES, 1) * gpu::ACCESS_BYTES;
    src_ = backend_.allocate(bytes, nullptr);
    dst_ = backend_.allocate(bytes, nullptr);
    return bytes_ = bytes;
  }

  /// The seconds that `repeats` copies took, by the kernel or else by the driver.
  double time(bool by_kernel, size_t repeats) {
    if (bytes_ == 0) throw nb::value_error("there is nothing to copy");
    gpu::Driver& driver = backend_.driver();
    const void* const src = src_.get();
    void* const dst = dst_.get();
    const FlatCopy copy{reinterpret_cast<gpu::u64>(src), reinterpret_cast<gpu::u64>(dst),
                        static_cast<gpu::u64>(bytes_)};
    const int64_t groups = (bytes_ - 1) / (gpu::THREADS * gpu::ACCESS_BYTES) + 1;
    const auto start = std::chrono::steady_clock::now();
    for (size_t i = 0; i < repeats; ++i) {
      if (by_kernel) {
        driver.launch(kernel_, groups, std::as_bytes(std::span(&copy, 1)),
                      {{{&src, 1}, {&dst, 1}}, {}}, nullptr);
      } else {
        driver.copy(gpu::Direction::within_device, dst, src, bytes_, nullptr);
      }
    }
    driver.wait(nullptr);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  gpu::DeviceBackend& backend_;
  gpu::Kernel kernel_;
  std::shared_ptr<void> src_;
  std::shared_ptr<void> dst_;
  int64_t bytes_ = 0;
};

}  // namespace

void bind_device_copier(nb::module_& module) {
  nb::class_<DeviceCopier>(module, "DeviceCopier")
      .def(nb::init<const char*>(), nb::arg("device"))
      .def_prop_ro("name", &DeviceCopier::name)
      .def("resize", &DeviceCopier::resize, nb::arg("bytes"))
      .def("time", &DeviceCopier::time, nb::arg("by_kernel"), nb::arg("repeats"));
}

}  // namespace restride::bench
