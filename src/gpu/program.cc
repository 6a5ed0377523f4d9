#include "gpu/program.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cfenv>
#include <complex>
#include <cstddef>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "core/scaling.h"
#include "gpu/schedule.h"
#include "restride/detail/message.h"

namespace restride::gpu {
namespace {

u64 address_of(const void* pointer) { return reinterpret_cast<u64>(pointer); }

// Scalars are rounded to float32 on the host, whatever modes the caller's thread has set.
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

Factors factors_of(const RunOptions& options, size_t item) {
  const std::complex<double> alpha = options.alpha[item], beta = options.beta[item];
  u32 mode = options.conj ? CONJ : 0;
  if (is_scaled(alpha, beta)) {
    mode |= SCALED;
    if (beta != 0.0) mode |= READS_DST;
    if (alpha == 1.0) mode |= ALPHA_IS_ONE;
    if (beta == 1.0) mode |= BETA_IS_ONE;
    if (alpha.imag() != 0) mode |= COMPLEX_ALPHA;
    if (beta.imag() != 0) mode |= COMPLEX_BETA;
  }
  return {{std::bit_cast<u64>(alpha.real()), std::bit_cast<u64>(alpha.imag())},
          {std::bit_cast<u64>(beta.real()), std::bit_cast<u64>(beta.imag())},
          {static_cast<float>(alpha.real()), static_cast<float>(alpha.imag())},
          {static_cast<float>(beta.real()), static_cast<float>(beta.imag())},
          mode};
}

// Compares bits, since zeros of different signs give different products.
bool is_uniform(const Scalars& scalars) {
  using Words = std::array<u64, 2>;
  for (size_t i = 1; i < scalars.size(); ++i) {
    if (std::bit_cast<Words>(scalars[i]) != std::bit_cast<Words>(scalars[0])) return false;
  }
  return true;
}

Addresses addresses_of(Buffers buffers, size_t index) {
  return {address_of(buffers.src[index]), address_of(buffers.dst[index])};
}

// A schedule whose tables are on the device.
struct Resident {
  bool is_aligned(Buffers buffers) const {
    u64 stray_bits = 0;
    for (size_t i = 0; i < outline.alignments.size(); ++i) {
      stray_bits |= address_of(buffers.src[i]) & outline.alignments[i].src;
      stray_bits |= address_of(buffers.dst[i]) & outline.alignments[i].dst;
    }
    return stray_bits == 0;
  }

  Outline outline;
  Table table;
  Launch launch{};  // With the fields that are the same for every run.
};

Resident make_resident(DeviceBackend& backend, Schedule schedule) {
  Resident resident{std::move(schedule.outline), nullptr};
  if (resident.outline.groups == 0) return resident;
  const std::pair<std::span<const std::byte>, u64*> parts[] = {
      {std::as_bytes(std::span(schedule.tasks)), &resident.launch.tasks},
      {std::as_bytes(std::span(schedule.geometries)), &resident.launch.geometries},
      {std::as_bytes(std::span(schedule.digits)), &resident.launch.digits}};
  size_t total = 0;
  for (const auto& [bytes, address] : parts) total += bytes.size();
  resident.table = backend.tables().take(total, false);
  std::vector<std::byte> joined;
  joined.reserve(total);
  for (const auto& [bytes, address] : parts) {
    *address = address_of(resident.table->device) + joined.size();
    joined.insert(joined.end(), bytes.begin(), bytes.end());
  }
  backend.driver().upload_now(resident.table->device, joined.data(), total);
  resident.launch.small_groups = resident.outline.small_groups;
  resident.launch.medium_groups = resident.outline.medium_groups;
  return resident;
}

// Buffers, with what has been worked out about them.
struct Placement {
  Buffers buffers;
  bool aligned;
  Table address_table;  // Only a binding has one.
};

// One run of a program: gathers the kernel's argument and the tables that it reads.
class Run {
 public:
  Run(DeviceBackend& backend, const Resident& resident, Stream stream)
      : backend_(backend),
        driver_(backend.driver()),
        outline_(resident.outline),
        stream_(stream),
        captured_(driver_.is_capturing(stream)),
        launch_(resident.launch),
        tables_{resident.table} {}

  void set_addresses(const Placement& placement) {
    buffers_ = placement.buffers;
    if (!placement.aligned) modes_.any |= BYTEWISE;
    if (outline_.alignments.size() == 1) {
      launch_.addresses = addresses_of(buffers_, 0);
    } else if (placement.address_table) {
      tables_.push_back(placement.address_table);
      launch_.address_table = address_of(placement.address_table->device);
    } else {
      launch_.address_table = add_table(outline_.alignments.size(),
                                        [&](size_t i) { return addresses_of(buffers_, i); });
    }
  }

  void set_factors(const RunOptions& options, size_t items) {
    const DefaultFloatMode float_mode;
    const auto noted_factors = [&](size_t item) {
      const Factors factors = factors_of(options, item);
      modes_.include(factors.mode);
      return factors;
    };
    if (is_uniform(options.alpha) && is_uniform(options.beta)) {
      launch_.factors = noted_factors(0);
    } else {
      launch_.factor_table = add_table(items, noted_factors);
    }
  }

  int launch() {
    const Kernel kernel = backend_.kernel(outline_.variant(modes_));
    try {
      const int launches = queue(kernel);
      if (captured_) {
        backend_.tables().keep_for_ever(tables_);
      } else {
        backend_.tables().keep_while_queued(tables_, stream_);
      }
      return launches;
    } catch (...) {
      backend_.tables().keep_for_ever(tables_);  // We cannot tell what was queued.
      throw;
    }
  }

 private:
  // A table for this run alone. Returns its address on the device.
  template <class MakeRow>
  u64 add_table(size_t rows, MakeRow make_row) {
    using Row = decltype(make_row(0));
    const Table& table = tables_.emplace_back(backend_.tables().take(rows * sizeof(Row), true));
    for (size_t i = 0; i < rows; ++i) static_cast<Row*>(table->host)[i] = make_row(i);
    uploads_.push_back({table->device, table->host, rows * sizeof(Row)});
    return address_of(table->device);
  }

  int queue(Kernel kernel) {
    for (const auto& [device, host, bytes] : uploads_) {
      // A graph gets its tables now, so that its replays copy nothing.
      if (captured_) {
        driver_.upload_now(device, host, bytes);
      } else {
        driver_.copy(Direction::to_device, device, host, bytes, stream_);
      }
    }
    SmallVector<const void*, 3> reached;
    for (const Table& table : tables_) reached.push_back(table->device);
    const Reach reach{buffers_, {reached.data(), reached.size()}};
    const int64_t max_groups = driver_.hardware().max_groups;
    int launches = 0;
    for (int64_t first = 0; first < outline_.groups; first += max_groups, ++launches) {
      launch_.first_group = static_cast<u32>(first);
      driver_.launch(kernel, std::min(max_groups, outline_.groups - first),
                     std::as_bytes(std::span(&launch_, 1)), reach, stream_);
    }
    return launches;
  }

  struct Upload {
    void* device;
    const void* host;
    size_t bytes;
  };

  DeviceBackend& backend_;
  Driver& driver_;
  const Outline& outline_;
  const Stream stream_;
  const bool captured_;
  Launch launch_;
  Buffers buffers_;
  KnownBits modes_;
  std::vector<Table> tables_;
  SmallVector<Upload, 2> uploads_;
};

class DeviceProgram final : public Program {
 public:
  DeviceProgram(DeviceBackend& backend, const Batch& batch, Strategy strategy)
      : backend_(backend), batch_(batch), strategy_(strategy) {}

  int run(Buffers buffers, const RunOptions& options) const override {
    return run(place(buffers), options);
  }

  int run(const Placement& placement, const RunOptions& options) const {
    const Resident& resident = this->resident();
    if (resident.outline.groups == 0) return 0;
    Run run(backend_, resident, options.stream);
    run.set_addresses(placement);
    run.set_factors(options, batch_.items.size());
    return run.launch();
  }

  void prepare(const RunOptions&) const override { resident(); }

  std::unique_ptr<Binding> bind(Buffers buffers) const override;

  size_t held_bytes() const override {
    return batch_.items.size() * sizeof(Task) + batch_.recipes.size() * sizeof(Geometry);
  }

  std::string explain() const override {
    return concat("hardware: ", backend_.driver().hardware().name, "\n",
                  explain_schedule(batch_, strategy_));
  }

  std::vector<Alternative> alternatives() const override {
    std::vector<Alternative> others;
    std::set seen{strategies_of(batch_, strategy_)};
    using enum Strategy;
    for (const Strategy strategy : {automatic, grouptile, threadtile, elementwise}) {
      if (!seen.insert(strategies_of(batch_, strategy)).second) continue;
      others.push_back({concat("strategy ", name_of(strategy)),
                        [this, strategy] { return make_program(backend_, batch_, strategy); }});
    }
    return others;
  }

 private:
  // Built on first use, since a plan may only be explained, or describe more than memory holds.
  const Resident& resident() const {
    backend_.driver();  // Throws in a forked child, before a mutex is touched.
    const std::lock_guard lock(mutex_);
    if (!resident_) resident_ = make_resident(backend_, make_schedule(batch_, strategy_));
    return *resident_;
  }

  Placement place(Buffers buffers) const { return {buffers, resident().is_aligned(buffers), {}}; }

  DeviceBackend& backend_;
  const Batch& batch_;
  const Strategy strategy_;
  mutable std::mutex mutex_;
  mutable std::optional<Resident> resident_;
};

class DeviceBinding final : public Binding {
 public:
  DeviceBinding(const DeviceProgram& program, Placement placement)
      : program_(program), placement_(std::move(placement)) {}

  int run(const RunOptions& options) const override { return program_.run(placement_, options); }

 private:
  const DeviceProgram& program_;
  const Placement placement_;
};

std::unique_ptr<Binding> DeviceProgram::bind(Buffers buffers) const {
  Placement placement = place(buffers);
  if (const size_t count = resident().outline.alignments.size(); count > 1) {
    std::vector<Addresses> rows(count);
    for (size_t i = 0; i < count; ++i) rows[i] = addresses_of(buffers, i);
    const size_t bytes = count * sizeof(Addresses);
    placement.address_table = backend_.tables().take(bytes, false);
    backend_.driver().upload_now(placement.address_table->device, rows.data(), bytes);
  }
  return std::make_unique<DeviceBinding>(*this, std::move(placement));
}

}  // namespace

std::unique_ptr<Program> make_program(DeviceBackend& backend, const Batch& batch,
                                      Strategy strategy) {
  return std::make_unique<DeviceProgram>(backend, batch, strategy);
}

}  // namespace restride::gpu
