// For the benchmark on a GPU: the device's name, a way to wait for it, and its plain copies.
#include <algorithm>
#include <chrono>
#include <memory>

#include "gpu/backend.h"
#include "module.h"

namespace restride::python {
namespace {

class DeviceCopier {
 public:
  explicit DeviceCopier(const char* device) : backend_(gpu::backend(device_named(device))) {}

  const char* name() { return backend_.driver().hardware().name.c_str(); }
  void wait() { backend_.driver().wait(nullptr); }

  /// Sets the size of the copies, and returns it as rounded to whole accesses.
  int64_t resize(int64_t bytes) {
    src_ = dst_ = nullptr;
    bytes_ = 0;
    bytes = std::max<int64_t>(bytes / gpu::ACCESS_BYTES, 1) * gpu::ACCESS_BYTES;
    src_ = backend_.allocate(bytes, nullptr);
    dst_ = backend_.allocate(bytes, nullptr);
    return bytes_ = bytes;
  }

  /// The seconds that `repeats` copies took, by a kernel or else by the driver.
  double time(bool by_kernel, size_t repeats) {
    if (bytes_ == 0) throw nb::value_error("there is nothing to copy");
    const auto start = std::chrono::steady_clock::now();
    for (size_t i = 0; i < repeats; ++i) {
      if (by_kernel) {
        backend_.copy_flat(dst_.get(), src_.get(), bytes_, nullptr);
      } else {
        backend_.driver().copy(gpu::Direction::within_device, dst_.get(), src_.get(), bytes_,
                               nullptr);
      }
    }
    wait();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  gpu::DeviceBackend& backend_;
  std::shared_ptr<void> src_;
  std::shared_ptr<void> dst_;
  int64_t bytes_ = 0;
};

}  // namespace

void bind_device_ceiling(nb::module_& module) {
  nb::class_<DeviceCopier>(module, "_DeviceCopier")
      .def(nb::init<const char*>(), nb::arg("device"))
      .def_prop_ro("name", &DeviceCopier::name)
      .def("wait", &DeviceCopier::wait)
      .def("resize", &DeviceCopier::resize, nb::arg("bytes"))
      .def("time", &DeviceCopier::time, nb::arg("by_kernel"), nb::arg("repeats"));
}

}  // namespace restride::python
