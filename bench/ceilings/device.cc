// The ceiling of a GPU: its driver's own copy, and the plainest kernel. Of the library it has only
// a copy of the drivers.
#include <algorithm>
#include <memory>
#include <random>
#include <span>
#include <vector>

#include "ceilings.h"
#include "gpu/backend.h"
#include "gpu/kernel/tables.h"
#include "gpu/library.h"
#include "gpu/signals.h"

namespace restride::bench {
namespace {

struct FlatCopy {
  gpu::u64 src;
  gpu::u64 dst;
  gpu::u64 bytes;
};

constexpr int threads = 256;

// Aligned, flat, and one access to a thread.
constexpr char kernel_text[] = R"(
enum { THREADS = 256 };
typedef struct { u64 src; u64 dst; u64 bytes; } FlatCopy;

KERNEL(THREADS, false) restride_ceiling(const FlatCopy copy) {
  const u64 offset = ((u64)GROUP * THREADS + THREAD) * ACCESS_BYTES;
  if (offset < copy.bytes) *AT(u32x4, copy.dst + offset) = *AT(const u32x4, copy.src + offset);
}
)";

class DeviceCopier {
 public:
  explicit DeviceCopier(const char* device) : backend_(gpu::backend(device_named(device))) {
    const gpu::KeptSignals signals;
    kernel_ = backend_.driver().compile(gpu::source_in_dialect(kernel_text, "restride_ceiling"));
  }

  const char* name() { return backend_.driver().hardware().name.c_str(); }

  /// Fills so many pairs of buffers, which the copies take in turn. Returns the size of one, as
  /// rounded to whole accesses.
  int64_t resize(int64_t bytes, size_t pairs) {
    buffers_.clear();
    bytes_ = std::max<int64_t>(bytes / gpu::ACCESS_BYTES, 1) * gpu::ACCESS_BYTES;
    buffers_ = backend_.allocate_each(std::vector(2 * pairs, bytes_), nullptr);
    // Some memories move equal bytes faster than others.
    std::vector<uint32_t> values(bytes_ / 4);
    std::ranges::generate(values, std::minstd_rand());
    for (const auto& buffer : buffers_)
      backend_.upload(buffer.get(), values.data(), bytes_, nullptr);
    return bytes_;
  }

  /// Queues one copy, by the kernel or else by the driver.
  void queue(bool by_kernel) {
    if (buffers_.empty()) throw nb::value_error("there is nothing to copy");
    turn_ = (turn_ + 2) % buffers_.size();
    const void* const src = buffers_[turn_].get();
    void* const dst = buffers_[turn_ + 1].get();
    const FlatCopy copy{reinterpret_cast<gpu::u64>(src), reinterpret_cast<gpu::u64>(dst),
                        static_cast<gpu::u64>(bytes_)};
    gpu::Driver& driver = backend_.driver();
    if (by_kernel) {
      driver.launch(kernel_, (bytes_ - 1) / (threads * gpu::ACCESS_BYTES) + 1, threads,
                    std::as_bytes(std::span(&copy, 1)), {{{&src, 1}, {&dst, 1}}, {}}, nullptr);
    } else {
      driver.copy(gpu::Direction::within_device, dst, src, bytes_, nullptr);
    }
    backend_.timeline().note(nullptr);
  }

  /// The seconds that so many copies take, by the device's clock.
  double time(bool by_kernel, size_t repeats) {
    queue(by_kernel);  // The device is then busy when its clock is read.
    return backend_.driver().time([&] {
      for (size_t i = 0; i < repeats; ++i) queue(by_kernel);
    });
  }

 private:
  gpu::DeviceBackend& backend_;
  gpu::Kernel kernel_;
  std::vector<std::shared_ptr<void>> buffers_;
  size_t turn_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace

void bind_device_copier(nb::module_& module) {
  module.def("add_wheel_root", [](const nb::bytes& folder) {
    gpu::add_wheel_root({folder.c_str(), folder.size()});
  });
  nb::class_<DeviceCopier>(module, "DeviceCopier")
      .def(nb::init<const char*>(), nb::arg("device"))
      .def_prop_ro("name", &DeviceCopier::name)
      .def("resize", &DeviceCopier::resize, nb::arg("bytes"), nb::arg("pairs"))
      .def("time", &DeviceCopier::time, nb::arg("by_kernel"), nb::arg("repeats"));
}

}  // namespace restride::bench
