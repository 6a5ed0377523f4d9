// Finds which of a driver's allocations an address lies in.
#pragma once

#include <cstddef>
#include <iterator>
#include <map>
#include <mutex>

namespace restride::gpu {

class Allocations {
 public:
  void add(const void* start, size_t bytes) {
    const std::lock_guard lock(mutex_);
    sizes_[static_cast<const char*>(start)] = bytes;
  }

  void remove(const void* start) noexcept {
    const std::lock_guard lock(mutex_);
    sizes_.erase(static_cast<const char*>(start));
  }

  /// Null if it lies in none.
  const void* start_of(const void* pointer) const {
    const auto* const address = static_cast<const char*>(pointer);
    const std::lock_guard lock(mutex_);
    const auto after = sizes_.upper_bound(address);
    if (after == sizes_.begin()) return nullptr;
    const auto& [start, bytes] = *std::prev(after);
    return address < start + bytes ? start : nullptr;
  }

 private:
  mutable std::mutex mutex_;
  std::map<const char*, size_t> sizes_;
};

}  // namespace restride::gpu
