// One GPU, of any vendor: its driver, the kernels compiled for it, and its memory.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "gpu/driver.h"
#include "gpu/pool.h"
#include "gpu/timeline.h"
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
  bool can_convert(Element from, Element to) const override;
  void check_arithmetic(const Batch& batch, const RunOptions& options) const override;
  std::shared_ptr<void> allocate(int64_t bytes, std::optional<Stream> stream) override;
  std::vector<std::shared_ptr<void>> allocate_each(std::span<const int64_t> bytes,
                                                   std::optional<Stream> stream) override;
  const void* zero() const override { return zero_.get(); }
  const char* why_unreachable(const void* address) override {
    return driver().why_unreachable(address);
  }
  void upload(void* device_dst, const void* host_src, int64_t bytes, Stream stream) override;
  void download(void* host_dst, const void* device_src, int64_t bytes, Stream stream) override;
  void wait(Stream stream) override;
  void note(Stream stream) override;
  void order(StreamId first, Stream then) override;

  /// As detail::hold.
  void hold(const std::shared_ptr<const void>& owner) noexcept;

  /// Throws Error in a forked child, where no vendor's driver works.
  Driver& driver();
  Timeline& timeline() { return timeline_; }

  /// Memory for a launch's table, on the device or on its way there, that no queued work uses. It
  /// may be released while work that the timeline knows of does.
  std::shared_ptr<void> allocate_table(size_t bytes, Pool::Kind kind);
  /// Such memory on the device, which has these bytes on return.
  std::shared_ptr<void> upload_table(std::span<const std::byte> bytes);
  /// Keeps the memory for as long as the graph lasts that `stream` is being captured into.
  void keep_with_graph(Stream stream, std::shared_ptr<const void> memory);

  /// What the device lacks for some mix of the variant's formats and modes, or null. Only
  /// check_arithmetic() can tell whether an item has that mix.
  const char* lack_for(const Variant& variant) const;
  /// Compiles the variant on first use.
  Kernel kernel(Variant variant);

 private:
  struct CachedKernel {
    std::mutex mutex;  // Its own, so that a compilation holds up only those who need it.
    Kernel kernel = nullptr;
  };

  const char* lack_for(Element from, Element to, bool scaled) const;
  void check_not_captured(Stream stream);
  void transfer(Direction direction, void* dst, const void* src, int64_t bytes, Stream stream);
  bool may_call_driver() const noexcept;
  std::shared_ptr<void> share(Pool& pool, const Pool::Range& range);

  const Device device_;
  const std::unique_ptr<Driver> driver_;
  const unsigned forks_;  // Before it was opened.
  Timeline timeline_;
  Pool tensors_;
  // Tables are small and live long, so they do not lie between tensors.
  Pool tables_;
  Pool pinned_;
  std::shared_ptr<void> zero_;
  std::mutex kernels_mutex_;
  std::map<Variant, CachedKernel> kernels_;
};

[[noreturn]] void refuse_after_fork(Device device);

/// Opens the device on first use, and never closes it: plans may die as late as the process does.
/// Throws Error if the device does not work here.
DeviceBackend& backend(Device device);
/// Null unless it has been opened.
DeviceBackend* opened_backend(Device device) noexcept;

/// The devices of this kind that work here; none if its libraries are missing.
std::vector<Device> list_devices(DeviceKind kind);

}  // namespace restride::gpu
