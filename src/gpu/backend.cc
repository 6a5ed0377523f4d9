#include "gpu/backend.h"

#include <algorithm>
#include <utility>

#include "gpu/program.h"
#include "gpu/signals.h"
#include "restride/detail/message.h"

namespace restride::gpu {

DeviceBackend::DeviceBackend(Device device, std::unique_ptr<Driver> driver)
    : device_(device), driver_(std::move(driver)), tables_(*driver_) {}

void refuse_after_fork(Device device) {
  fail(ErrorCode::device, "the driver of ", device,
       " was started before this process was forked, and GPU drivers do not survive a fork; "
       "start workers with the \"spawn\" method");
}

Driver& DeviceBackend::driver() {
  if (!tables_.in_own_process()) refuse_after_fork(device_);
  return *driver_;
}

std::unique_ptr<Program> DeviceBackend::compile(const Batch& batch, Strategy strategy) {
  return make_program(*this, batch, strategy);
}

std::shared_ptr<void> DeviceBackend::allocate(int64_t bytes, Stream stream) {
  const bool captured = driver().is_capturing(stream);  // A graph may use it at any later time.
  return {driver_->allocate(std::max<int64_t>(bytes, 1)), [this, captured](void* memory) {
            if (!captured && tables_.in_own_process()) driver_->release(memory);
          }};
}

void DeviceBackend::upload(void* device_dst, const void* host_src, int64_t bytes, Stream stream) {
  if (bytes == 0) return;
  driver().copy(Direction::to_device, device_dst, host_src, bytes, stream);
  driver_->wait(stream);
}

void DeviceBackend::download(void* host_dst, const void* device_src, int64_t bytes, Stream stream) {
  if (bytes == 0) return;
  driver().copy(Direction::to_host, host_dst, device_src, bytes, stream);
  driver_->wait(stream);
}

void DeviceBackend::wait(Stream stream) { driver().wait(stream); }

void DeviceBackend::order(Stream first, Stream then) {
  if (first != then) driver().order(first, then);
}

void DeviceBackend::check_supported(const Variant& variant) {
  const Hardware& hardware = driver_->hardware();
  const u32 formats = variant.src.any | variant.dst.any;
  const bool scaled = variant.mode.any & SCALED;
  if (!scaled && !(variant.mode.any & RECODED)) return;
  const bool wide_integers = (variant.src.any & INTEGER) && (variant.src.any & (4 | 8));
  if (!hardware.has_float64 && ((formats & FLOAT64) || (scaled && wide_integers))) {
    fail(ErrorCode::type, device_, " (", hardware.name,
         ") has no float64 arithmetic, which converting or scaling these dtypes needs");
  }
  if (!hardware.has_subnormals && (formats & FLOAT)) {
    fail(ErrorCode::type, device_, " (", hardware.name,
         ") flushes subnormals to zero, so it cannot convert or scale floats exactly");
  }
}

Kernel DeviceBackend::kernel(const Variant& variant) {
  std::unique_lock kernels_lock(kernels_mutex_);
  CachedKernel& cached = kernels_[variant];
  kernels_lock.unlock();
  const std::lock_guard lock(cached.mutex);
  if (cached.kernel == nullptr) {
    check_supported(variant);
    const KeptSignals signals;
    cached.kernel = driver_->compile(move_source(variant));
  }
  return cached.kernel;
}

}  // namespace restride::gpu
