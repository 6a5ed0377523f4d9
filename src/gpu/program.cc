#include "gpu/program.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "gpu/launcher.h"
#include "gpu/operands.h"
#include "gpu/schedule.h"
#include "restride/detail/message.h"

namespace restride::gpu {
namespace {

// A schedule whose tables are on the device.
struct Resident {
  Resident(DeviceBackend& backend, const Batch& batch, Schedule schedule)
      : outline(std::move(schedule.outline)), operands(batch) {
    if (outline.groups == 0) return;
    std::vector<std::byte>& bytes = schedule.maps;
    const auto append = [&bytes](std::span<const std::byte> more) {
      bytes.insert(bytes.end(), more.begin(), more.end());
      return bytes.size() - more.size();
    };
    tasks_offset = append(std::as_bytes(std::span(schedule.tasks)));
    loops_offset = append(std::as_bytes(std::span(operands.loops())));
    table = backend.upload_table(bytes);
  }

  bool has_operands() const { return outline.computing.operand.any != 0; }

  bool suits(Buffers buffers) const {
    u64 stray_bits = 0;
    for (size_t i = 0; i < outline.alignments.size(); ++i) {
      stray_bits |= address_of(buffers.src[i]) & outline.alignments[i].src;
      stray_bits |= address_of(buffers.dst[i]) & outline.alignments[i].dst;
    }
    return stray_bits == 0;
  }

  Outline outline;
  OperandTables operands;
  Table table;  // The maps, the tasks, and then the operands' loops.
  size_t tasks_offset = 0;
  size_t loops_offset = 0;
};

// A schedule with its buffers: all of a launch but its scalars.
struct Placement {
  Placement(Driver& driver, const Resident& resident, Buffers buffers, bool is_bytewise)
      : resident(resident),
        buffers(buffers),
        is_bytewise(is_bytewise),
        must_wait_by_default(driver.must_wait_by_default(buffers)) {
    launch.maps = address_of(resident.table.get());
    launch.tasks = launch.maps + resident.tasks_offset;
    launch.small_groups = resident.outline.small_groups;
    launch.medium_groups = resident.outline.medium_groups;
    launch.buffer_mask = count() == 1 ? 0 : ~0u;
    for (size_t i = 0; i < count() && !needs_table(); ++i) launch.addresses[i] = addresses(i);
  }

  size_t count() const { return resident.outline.alignments.size(); }
  bool needs_table() const { return count() > ARGUMENT_BUFFERS; }
  Addresses addresses(size_t i) const {
    return {address_of(buffers.src[i]), address_of(buffers.dst[i])};
  }
  ItemOperands operands(size_t i) const {
    const DefaultFloatMode float_mode;
    return resident.operands.row_of(i, buffers, launch.maps + resident.loops_offset);
  }

  const Resident& resident;
  Buffers buffers;
  bool is_bytewise;
  Launch launch{};
  bool must_wait_by_default;
  // Only a binding has these.
  Table address_table;
  Table operand_table;
};

// One run of a program: completes the kernel's argument.
class Run {
 public:
  Run(DeviceBackend& backend, const Placement& placement, Stream stream)
      : placement_(placement), launcher_(backend, stream), launch_(placement.launch) {
    launcher_.reach(placement.resident.table);
    if (placement.is_bytewise) modes_.any |= BYTEWISE;
    if (placement.address_table) {
      launch_.address_table = launcher_.reach(placement.address_table);
    } else if (placement.needs_table()) {
      launch_.address_table =
          launcher_.add_table(placement.count(), [&](size_t i) { return placement.addresses(i); });
    }
    if (placement.operand_table) {
      launch_.operand_table = launcher_.reach(placement.operand_table);
    } else if (placement.resident.has_operands()) {
      launch_.operand_table =
          launcher_.add_table(placement.count(), [&](size_t i) { return placement.operands(i); });
    }
  }

  void set_factors(const Batch& batch, const RunOptions& options) {
    launch_.factor_table = launcher_.add_factors(batch, options, launch_.factors, modes_);
  }

  /// Once the factors are set.
  Variant variant() const { return placement_.resident.outline.variant(modes_); }

  int launch(Kernel kernel) {
    const Outline& outline = placement_.resident.outline;
    return launcher_.launch(kernel, outline.groups, outline.moving.sizes.threads, launch_,
                            placement_.buffers, placement_.must_wait_by_default);
  }

 private:
  const Placement& placement_;
  Launcher launcher_;
  Launch launch_;
  KnownBits modes_;
};

class DeviceProgram final : public Program {
 public:
  DeviceProgram(DeviceBackend& backend, const Batch& batch, const Choice& choice)
      : backend_(backend), batch_(batch), choice_(choice) {}

  int run(Buffers buffers, const RunOptions& options) const override {
    return run(place(buffers), options);
  }

  int run(const Placement& placement, const RunOptions& options) const {
    if (placement.resident.outline.groups == 0) return 0;
    Run run(backend_, placement, options.stream);
    run.set_factors(batch_, options);
    return run.launch(kernel_for(run.variant(), options));
  }

  void prepare(const RunOptions& options) const override {
    const Outline& outline = resident(true).outline;
    KnownBits modes;
    for (size_t i = 0; i < batch_.items.size(); ++i)
      modes.include(factors_of(batch_, options, i).mode);
    if (outline.groups != 0) kernel_for(outline.variant(modes), options);
  }

  std::unique_ptr<Binding> bind(Buffers buffers) const override;

  size_t held_bytes() const override { return table_bytes_; }

  std::string explain() const override {
    return concat("hardware: ", backend_.driver().hardware().name, "\n",
                  explain_schedule(batch_, choice_));
  }

  std::vector<Alternative> alternatives() const override {
    std::vector<Alternative> others;
    for (const auto& [choice, description] : other_choices(batch_, choice_)) {
      others.push_back(
          {description, [this, other = choice] { return make_program(backend_, batch_, other); }});
    }
    return others;
  }

 private:
  Kernel kernel_for(const Variant& variant, const RunOptions& options) const {
    if (backend_.lack_for(variant) != nullptr) backend_.check_arithmetic(batch_, options);
    return backend_.kernel(variant);
  }

  // Built on first use, since a plan may only be explained, or describe more than memory holds.
  const Resident& resident(bool aligned) const {
    backend_.driver();  // Throws in a forked child, before a mutex is touched.
    const std::lock_guard lock(mutex_);
    std::optional<Resident>& resident = residents_[aligned];
    if (resident) return *resident;
    Schedule schedule = make_schedule(batch_, choice_, aligned);
    table_bytes_ += schedule.maps.size() + schedule.tasks.size() * sizeof(Task);
    return resident.emplace(backend_, batch_, std::move(schedule));
  }

  // One buffer that is not aligned for its wide accesses gives the whole batch narrow ones. Those
  // are still whole lines for each warp, and the kernel needs no code for both.
  Placement place(Buffers buffers) const {
    Driver& driver = backend_.driver();
    const bool is_bytewise =
        buffers.values != nullptr && has_unaligned_cells(batch_, *buffers.values);
    if (const Resident& wide = resident(true); wide.suits(buffers))
      return {driver, wide, buffers, is_bytewise};
    const Resident& narrow = resident(false);
    return {driver, narrow, buffers, is_bytewise || !narrow.suits(buffers)};
  }

  DeviceBackend& backend_;
  const Batch& batch_;
  const Choice choice_;
  mutable std::mutex mutex_;
  mutable std::optional<Resident> residents_[2];
  mutable std::atomic<size_t> table_bytes_ = 0;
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
  const auto upload = [&](auto row_of) {
    std::vector<std::invoke_result_t<decltype(row_of), Placement, size_t>> rows(placement.count());
    for (size_t i = 0; i < rows.size(); ++i) rows[i] = (placement.*row_of)(i);
    return backend_.upload_table(std::as_bytes(std::span(rows)));
  };
  if (placement.needs_table()) placement.address_table = upload(&Placement::addresses);
  if (placement.resident.has_operands()) placement.operand_table = upload(&Placement::operands);
  return std::make_unique<DeviceBinding>(*this, std::move(placement));
}

}  // namespace

std::unique_ptr<Program> make_program(DeviceBackend& backend, const Batch& batch,
                                      const Choice& choice) {
  return std::make_unique<DeviceProgram>(backend, batch, choice);
}

}  // namespace restride::gpu
