// One GPU, of any vendor: its driver, the kernels compiled for it, and its launch tables.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "gpu/driver.h"
#include "gpu/table_pool.h"
#include "gpu/variant.h"
#include "plan/backend.h"

namespace restride::gpu {

/// Must outlive its programs and allocations.
class DeviceBackend final : public Backend {
 public:
  DeviceBackend(Device device, std::unique_ptr<Driver> driver);

  std::unique_ptr<Program> compile(const Batch& batch, Strategy strategy) override;
  /// A few tiles for each group of threads, which take far longer than their launch.
  Room room() const override { return {32 << 20, 4 << 20, false}; }
  std::shared_ptr<void> allocate(int64_t bytes, Stream stream) override;
  void upload(void* device_dst, const void* host_src, int64_t bytes, Stream stream) override;
  void download(void* host_dst, const void* device_src, int64_t bytes, Stream stream) override;
  void wait(Stream stream) override;
  void order(Stream first, Stream then) override;

  /// Throws Error in a forked child, where no vendor's driver works.
  Driver& driver();
  TablePool& tables() { return tables_; }
  /// Compiles the variant on first use. Throws Error if the device lacks what it needs.
  Kernel kernel(const Variant& variant);

 private:
  struct CachedKernel {
    std::mutex mutex;  // Its own, so that a compilation holds up only those who need it.
    Kernel kernel = nullptr;
  };

  void check_supported(const Variant& variant);

  const Device device_;
  const std::unique_ptr<Driver> driver_;
  TablePool tables_;
  std::mutex kernels_mutex_;
  std::map<Variant, CachedKernel> kernels_;
};

[[noreturn]] void refuse_after_fork(Device device);

/// Opens the device on first use, and never closes it: plans may die as late as the process does.
/// Throws Error if the device does not work here.
DeviceBackend& backend(Device device);

/// How many devices of this kind work here; 0 if its libraries are missing.
int count_devices(DeviceKind kind);

}  // namespace restride::gpu
