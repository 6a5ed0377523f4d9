// What a launch of either kernel needs around it: scalars, and tables that outlast it.
#pragma once

#include <algorithm>
#include <cfenv>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "gpu/backend.h"

namespace restride::gpu {

using Table = std::shared_ptr<void>;

inline u64 address_of(const void* pointer) { return reinterpret_cast<u64>(pointer); }

/// Scalars are rounded to float32 on the host, whatever modes the caller's thread has set.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatMode() { std::fesetenv(&callers_); }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
  std::fenv_t callers_;
};

Factors factors_of(const Batch& batch, const RunOptions& options, size_t item);

class Launcher {
 public:
  Launcher(DeviceBackend& backend, Stream stream)
      : backend_(backend),
        driver_(backend.driver()),
        stream_(stream),
        is_captured_(backend.timeline().enter(stream)) {}

  /// Notes that the kernel reads the table, and returns its address.
  u64 reach(const Table& table) {
    if (is_captured_) backend_.keep_with_graph(stream_, table);
    reached_.push_back(table.get());
    return address_of(table.get());
  }

  /// A table for this run alone. A graph gets it now, so that its replays copy nothing.
  template <class MakeRow>
  u64 add_table(size_t rows, MakeRow make_row) {
    using Row = decltype(make_row(0));
    const size_t bytes = rows * sizeof(Row);
    const Table host = backend_.allocate_table(bytes, Pool::Kind::pinned);
    for (size_t i = 0; i < rows; ++i) static_cast<Row*>(host.get())[i] = make_row(i);
    return upload(host, bytes);
  }

  /// Sets `shared` and returns 0 if all items have the same. Else it returns their table.
  u64 add_factors(const Batch& batch, const RunOptions& options, Factors& shared, KnownBits& modes);

  /// Returns the number of launches, which is 1 unless the device takes fewer groups at once.
  template <class Argument>
  int launch(Kernel kernel, int64_t groups, int threads, Argument& argument, Buffers buffers,
             bool must_wait_by_default) {
    const Reach reach{buffers, {reached_.data(), reached_.size()}};
    const int64_t max_groups = driver_.hardware().max_groups;
    int launches = 0;
    for (int64_t first = 0; first < groups; first += max_groups, ++launches) {
      argument.first_group = static_cast<u32>(first);
      driver_.launch(kernel, std::min(max_groups, groups - first), threads,
                     std::as_bytes(std::span(&argument, 1)), reach, stream_);
      if (!is_captured_) backend_.timeline().note(stream_);
    }
    if (stream_ == nullptr && must_wait_by_default) backend_.wait(nullptr);
    backend_.timeline().collect();
    return launches;
  }

 private:
  u64 upload(const Table& host, size_t bytes);

  DeviceBackend& backend_;
  Driver& driver_;
  const Stream stream_;
  const bool is_captured_;
  SmallVector<const void*, 3> reached_;
  std::vector<Table> own_;
};

}  // namespace restride::gpu
