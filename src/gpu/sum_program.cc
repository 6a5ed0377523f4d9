#include "gpu/sum_program.h"

#include <atomic>
#include <mutex>
#include <optional>

#include "gpu/launcher.h"
#include "gpu/sum_tables.h"
#include "restride/detail/message.h"

namespace restride::gpu {
namespace {

// The tables, on the device.
struct Resident {
  Resident(DeviceBackend& backend, const SumTables& tables)
      : variant(tables.variant), groups(std::ssize(tables.tasks)) {
    std::vector<std::byte> all;
    const auto append = [&all](const auto& rows) {
      const auto bytes = std::as_bytes(std::span(rows));
      all.insert(all.end(), bytes.begin(), bytes.end());
      return all.size() - bytes.size();
    };
    launch.tasks = append(tables.tasks);
    launch.sources = append(tables.sources);
    launch.destinations = append(tables.destinations);
    launch.terms = append(tables.terms);
    launch.offsets = append(tables.offsets);
    bytes = all.size();
    table = backend.upload_table(all);
    for (u64* const address :
         {&launch.tasks, &launch.sources, &launch.destinations, &launch.terms, &launch.offsets}) {
      *address += address_of(table.get());
    }
  }

  Variant variant;
  int64_t groups;
  SumLaunch launch{};
  size_t bytes;
  Table table;
};

bool are_aligned(const Batch& batch, Buffers buffers) {
  const Sums& sums = *batch.sums;
  u64 stray_bits = address_of(buffers.dst[0]) % sums.destinations[0].element.size;
  for (size_t j = 0; j < std::min(buffers.src.size(), sums.sources.size()); ++j) {
    stray_bits |= address_of(buffers.src[j]) % sums.sources[j].element.size;
  }
  return stray_bits == 0;
}

class SumProgram final : public Program {
 public:
  SumProgram(DeviceBackend& backend, const Batch& batch) : backend_(backend), batch_(batch) {}

  int run(Buffers buffers, const RunOptions& options) const override {
    if (batch_.dst_bytes == 0) return 0;
    const Resident& resident = this->resident();
    Launcher launcher(backend_, options.stream);
    launcher.reach(resident.table);
    SumLaunch launch = resident.launch;
    launch.dst = address_of(buffers.dst[0]);
    launch.buffer_mask = batch_.shares_buffers ? 0 : ~0u;
    const auto src_of = [&buffers](size_t j) { return address_of(buffers.src[j]); };
    if (buffers.src.size() > ARGUMENT_BUFFERS) {
      launch.address_table = launcher.add_table(buffers.src.size(), src_of);
    } else {
      for (size_t j = 0; j < buffers.src.size(); ++j) launch.srcs[j] = src_of(j);
    }
    Variant variant = resident.variant;
    if (!are_aligned(batch_, buffers)) variant.mode.any |= BYTEWISE;
    launch.factor_table = launcher.add_factors(batch_, options, launch.factors, variant.mode);
    return launcher.launch(backend_.kernel(variant), resident.groups, SUM_THREADS, launch, buffers,
                           backend_.driver().must_wait_by_default(buffers));
  }

  void prepare(const RunOptions& options) const override {
    if (batch_.dst_bytes == 0) return;
    Variant variant = resident().variant;
    variant.mode.include(factors_of(batch_, options, 0).mode);
    backend_.kernel(variant);
  }

  size_t held_bytes() const override { return table_bytes_; }

  std::string explain() const override {
    const Sums& sums = *batch_.sums;
    return concat("hardware: ", backend_.driver().hardware().name,
                  "\nlaunches: ", batch_.dst_bytes != 0, "\nsums: ", sums.terms.size(),
                  " terms of ", sums.sources.size(), " sources, in ", name_of(sums.computed),
                  "\n    tiles of up to ", int{SUM_TILE}, " elements, each for ", int{SUM_THREADS},
                  " threads\n");
  }

  std::vector<Alternative> alternatives() const override { return {}; }

 private:
  // Built on first use, as in program.cc.
  const Resident& resident() const {
    backend_.driver();
    const std::lock_guard lock(mutex_);
    if (resident_) return *resident_;
    backend_.check_arithmetic(batch_, {});
    const Resident& made = resident_.emplace(backend_, SumTables(*batch_.sums));
    table_bytes_ = made.bytes;
    return made;
  }

  DeviceBackend& backend_;
  const Batch& batch_;
  mutable std::mutex mutex_;
  mutable std::optional<Resident> resident_;
  mutable std::atomic<size_t> table_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Program> make_sum_program(DeviceBackend& backend, const Batch& batch) {
  return std::make_unique<SumProgram>(backend, batch);
}

}  // namespace restride::gpu
