#include "gpu/backend.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <future>
#include <utility>
#include <vector>

#include "core/scaling.h"
#include "gpu/parts.h"
#include "gpu/program.h"
#include "gpu/signals.h"
#include "gpu/sum_program.h"
#include "plan/sums.h"
#include "restride/detail/message.h"

namespace restride::gpu {
namespace {

// So much may lie unused: this share of the device's memory, and the tables of some 30 GB of
// tensors.
constexpr size_t spare_share = 8;
constexpr size_t spare_table_bytes = size_t{64} << 20;

// Asking for the process's number would be a tenth of a bound run.
std::atomic<unsigned> forks{0};
[[maybe_unused]] const int count_forks = pthread_atfork(nullptr, nullptr, [] { ++forks; });

std::atomic<bool> is_exiting{false};

void finish_at_exit(Timeline& timeline) {
  static auto& timelines = *new std::vector<std::pair<Timeline*, unsigned>>;
  timelines.emplace_back(&timeline, forks);  // Devices are opened one at a time.
  std::atexit([] {
    const auto [timeline, forks_before] = timelines.back();
    timelines.pop_back();
    // On a new thread, since exit has destroyed what the runtime keeps for this one.
    if (forks == forks_before) std::async(std::launch::async, &Timeline::wait, timeline).wait();
  });
}

}  // namespace

DeviceBackend::DeviceBackend(Device device, std::unique_ptr<Driver> driver)
    : device_(device),
      driver_(std::move(driver)),
      forks_(forks),
      timeline_(*driver_),
      tensors_(*driver_, timeline_, Pool::Kind::device,
               driver_->hardware().memory_bytes / spare_share),
      tables_(*driver_, timeline_, Pool::Kind::device, spare_table_bytes),
      pinned_(*driver_, timeline_, Pool::Kind::pinned, spare_table_bytes),
      zero_(upload_table(std::array<std::byte, ACCESS_BYTES>{})) {
  if (driver_->hardware().must_finish_before_exit) finish_at_exit(timeline_);
  // This runs before the vendor's static destructors, one of which releases HIP's devices.
  std::atexit([] { is_exiting = true; });
}

void refuse_after_fork(Device device) {
  fail(ErrorCode::device, "the driver of ", device,
       " was started before this process was forked, and GPU drivers do not survive a fork; "
       "start workers with the \"spawn\" method");
}

Driver& DeviceBackend::driver() {
  if (forks != forks_) refuse_after_fork(device_);
  return *driver_;
}

bool DeviceBackend::may_call_driver() const noexcept { return forks == forks_ && !is_exiting; }

std::unique_ptr<Program> DeviceBackend::compile(const Batch& batch, Strategy strategy) {
  if (batch.sums != nullptr) return make_sum_program(*this, batch);
  return make_program(*this, batch, {.strategy = strategy});
}

std::shared_ptr<void> DeviceBackend::share(Pool& pool, const Pool::Range& range) {
  return {range.start, [this, &pool, range](void*) {
            if (!may_call_driver()) return;
            try {
              pool.give_back(range);
              // A thread's plans die with it, when a runtime may have forgotten that thread.
              if (&pool == &tensors_) pool.trim();
            } catch (const std::exception&) {
              // The memory is lost to this process. A fault of the device shows in the next call.
            }
          }};
}

std::shared_ptr<void> DeviceBackend::allocate(int64_t bytes, std::optional<Stream> stream) {
  return std::move(allocate_each({&bytes, 1}, stream)[0]);
}

std::vector<std::shared_ptr<void>> DeviceBackend::allocate_each(std::span<const int64_t> bytes,
                                                                std::optional<Stream> stream) {
  driver();
  const bool is_captured = stream && timeline_.enter(*stream);
  const std::optional<Stream> user =
      is_captured ? std::nullopt : stream;  // A graph may run on any.
  std::vector<Pool::Range> ranges;
  try {
    ranges = tensors_.take(bytes, user);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::memory) throw;
    timeline_.collect();  // The pool has waited, so what was held for our work can go.
    ranges = tensors_.take(bytes, user);
  }
  std::vector<std::shared_ptr<void>> each;
  each.reserve(ranges.size());
  for (const Pool::Range& range : ranges) each.push_back(share(tensors_, range));
  if (is_captured) keep_with_graph(*stream, std::make_shared<decltype(each)>(each));
  return each;
}

std::shared_ptr<void> DeviceBackend::allocate_table(size_t bytes, Pool::Kind kind) {
  Pool& pool = kind == Pool::Kind::device ? tables_ : pinned_;
  pool.trim();
  return share(pool, pool.take(std::array{static_cast<int64_t>(bytes)}, std::nullopt)[0]);
}

std::shared_ptr<void> DeviceBackend::upload_table(std::span<const std::byte> bytes) {
  std::shared_ptr<void> table = allocate_table(bytes.size(), Pool::Kind::device);
  driver_->upload_now(table.get(), bytes.data(), bytes.size());
  return table;
}

// The graph's end only hands the memory to the timeline, which frees it during a later call.
void DeviceBackend::keep_with_graph(Stream stream, std::shared_ptr<const void> memory) {
  const void* const address = memory.get();
  driver_->keep_with_graph(stream,
                           {address, [this, memory = std::move(memory)](const void*) mutable {
                              if (may_call_driver()) timeline_.hold(std::move(memory));
                            }});
}

void DeviceBackend::upload(void* device_dst, const void* host_src, int64_t bytes, Stream stream) {
  transfer(Direction::to_device, device_dst, host_src, bytes, stream);
}

void DeviceBackend::download(void* host_dst, const void* device_src, int64_t bytes, Stream stream) {
  transfer(Direction::to_host, host_dst, device_src, bytes, stream);
}

void DeviceBackend::transfer(Direction direction, void* dst, const void* src, int64_t bytes,
                             Stream stream) {
  if (bytes == 0) return;
  check_not_captured(stream);
  driver_->copy(direction, dst, src, bytes, stream);
  wait(stream);
}

void DeviceBackend::check_not_captured(Stream stream) {
  if (!driver().is_captured(stream)) return;
  fail(ErrorCode::value, "this call waits for ", device_, ", which cannot be captured in a graph");
}

void DeviceBackend::wait(Stream stream) {
  check_not_captured(stream);
  timeline_.poll();  // So that the timeline learns of this wait too.
  driver_->wait_for(stream);
  timeline_.collect();
}

void DeviceBackend::note(Stream stream) {
  driver();
  if (!timeline_.enter(stream)) timeline_.note(stream);
}

void DeviceBackend::order(StreamId first, Stream then) {
  driver();
  timeline_.order(first, then);
}

void DeviceBackend::hold(const std::shared_ptr<const void>& owner) noexcept {
  if (!may_call_driver()) return;
  try {
    timeline_.hold(owner);
    timeline_.collect();
  } catch (const std::exception&) {
    // A fault of the device shows in the next call.
  }
}

const char* DeviceBackend::lack_for(const Variant& variant) const {
  const Hardware& hardware = driver_->hardware();
  const u32 formats = variant.src.any | variant.dst.any;
  const bool scaled = variant.mode.any & SCALED;
  const bool wide_integers = (variant.src.any & INTEGER) && (variant.src.any & (4 | 8));
  if (!hardware.has_float64 && scaled && ((formats & FLOAT64) || wide_integers)) {
    return "has no float64 arithmetic, in which these dtypes are scaled";
  }
  if (!hardware.has_subnormals && (scaled || ((variant.mode.any & RECODED) && (formats & FLOAT)))) {
    return "flushes subnormals to zero, so it cannot convert or scale floats exactly";
  }
  return nullptr;
}

const char* DeviceBackend::lack_for(Element from, Element to, bool scaled) const {
  const u32 mode = (scaled ? SCALED : 0) | (from.dtype != to.dtype ? RECODED : 0);
  return lack_for({{format_of(from, from.size)}, {format_of(to, to.size)}, {mode}});
}

bool DeviceBackend::can_convert(Element from, Element to) const {
  return lack_for(from, to, false) == nullptr;
}

void DeviceBackend::check_arithmetic(const Batch& batch, const RunOptions& options) const {
  for (size_t i = 0; i < batch.items.size(); ++i) {
    const Recipe& recipe = batch.recipe_of(i);
    const bool scaled = is_scaled(options.alpha[i], options.beta[i]) ||
                        batch.operands_of(i) != nullptr || batch.sums != nullptr;
    const char* const lack = lack_for(recipe.src, recipe.dst, scaled);
    if (lack == nullptr || recipe.count == 0) continue;
    fail(ErrorCode::type, batch.shares_buffers ? label_of_block(batch, i) : Label{"dst", i},
         " has dtype ", recipe.dst, " and its source ", recipe.src, ", but ", device_, " (",
         driver_->hardware().name, ") ", lack);
  }
}

Kernel DeviceBackend::kernel(Variant variant) {
  variant.has_float64 = driver_->hardware().has_float64;
  std::unique_lock kernels_lock(kernels_mutex_);
  CachedKernel& cached = kernels_[variant];
  kernels_lock.unlock();
  const std::lock_guard lock(cached.mutex);
  if (cached.kernel == nullptr) {
    const KeptSignals signals;
    cached.kernel = driver_->compile(move_source(variant));
  }
  return cached.kernel;
}

}  // namespace restride::gpu
