// Runs the CUDA or the HIP driver, with the real run-time compiler, on the machine of mock/.
//
//   gpu_driver_test cuda|hip [CHECK...]
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "gpu/backend.h"
#include "gpu/checks.h"
#include "gpu/mock/machine.h"
#include "restride/detail/message.h"
#include "restride/restride.h"

namespace restride::testing {
namespace {

using mock::panel;

DeviceKind kind;

// Matrices on a device, and room for their transposes. The mock's memory can be read in place.
class Matrices {
 public:
  explicit Matrices(int64_t rows = 40, Device device = {kind, 0}) : rows_(rows) {
    for (int i = 0; i < count; ++i) {
      srcs.push_back(allocate({rows, columns}, device));
      dsts.push_back(allocate({columns, rows}, device));
      for (int k = 0; k < rows * columns; ++k) at(srcs[i], k) = static_cast<float>(i + k + 1);
      for (int k = 0; k < rows * columns; ++k) at(dsts[i], k) = 0;
    }
  }

  Plan plan() const { return Plan::permute(srcs, {1, 0}, dsts, Strategy::elementwise); }

  /// Each matrix gets a factor of its own, so that the launch needs a table of them.
  static RunOptions scaled_by(int alpha, Stream stream) {
    std::vector<std::complex<double>> alphas(count);
    for (int i = 0; i < count; ++i) alphas[i] = alpha + i;
    return {.alpha = alphas, .stream = stream};
  }

  void require_scaled_by(int alpha) const {
    for (int i = 0; i < count; ++i) {
      for (int k = 0; k < rows_ * columns; ++k) {
        const float expected = at(srcs[i], k % rows_ * columns + k / rows_) * (alpha + i);
        if (at(dsts[i], k) != expected) require(false, concat("matrix ", i, " is wrong at ", k));
      }
    }
  }

  bool untouched() const { return at(dsts[0], 0) == 0; }

  static constexpr int count = 3, columns = 9;
  std::vector<View> srcs, dsts;

 private:
  static float& at(const View& view, int64_t k) { return static_cast<float*>(view.data)[k]; }

  View allocate(const Dims& shape, Device device) {
    memory_.push_back(gpu::backend(device).allocate(rows_ * columns * 4, nullptr));
    return {memory_.back().get(), Layout::contiguous(shape, DType::float32), device};
  }

  int64_t rows_;
  std::vector<std::shared_ptr<void>> memory_;
};

mock::Stream* new_stream() { return mock::create_stream(0, true); }

void missing_compiler() {
  panel().driver_version = 11000;
  require(gpu::count_devices(kind) == 0, "a device that cannot compile was listed");
  require_error(ErrorCode::device, "pip install nvidia-cuda-nvrtc-cu11", [] { Matrices(); });
  panel().driver_version = 13000;
}

void devices_are_found() {
  require(gpu::count_devices(kind) == 2, "the mock was not loaded");
  require_error(ErrorCode::device, ":2 is not available: this machine has 2 devices", [] {
    Matrices(40, {kind, 2});
  });
}

void work_is_queued_on_the_stream() {
  const Matrices matrices;
  mock::Stream* const stream = new_stream();
  const mock::Panel before = panel();
  matrices.plan().run(matrices.srcs, matrices.dsts, Matrices::scaled_by(2, stream));
  require(panel().launches == before.launches + 1, "the batch was not one launch");
  require(panel().waits == before.waits && matrices.untouched(), "the call waited for the device");
  gpu::backend({kind, 0}).driver().wait(stream);
  matrices.require_scaled_by(2);
}

void the_thread_keeps_its_device() {
  mock::current_device() = 0;
  const Matrices matrices(40, {kind, 1});
  matrices.plan().run(matrices.srcs, matrices.dsts, Matrices::scaled_by(2, nullptr));
  require(mock::current_device() == 0 && !mock::is_relaxed(), "the thread's state was changed");
  mock::finish();
  matrices.require_scaled_by(2);
}

// Plans die, and their tables' memory is wanted again, while nothing has run yet.
void queued_launches_keep_their_tables() {
  mock::Stream* const streams[] = {new_stream(), new_stream()};
  std::vector<Matrices> batches;
  batches.reserve(12);
  for (int i = 0; i < 12; ++i) batches.emplace_back(30 + i);
  const int waits = panel().waits;
  for (int i = 0; i < 12; ++i) {
    const Matrices& batch = batches[i];
    const RunOptions options = Matrices::scaled_by(2 + i, streams[i % 2]);
    if (i % 3 == 0) {
      batch.plan().run(batch.srcs, batch.dsts, options);
      continue;
    }
    const BoundPlan bound = batch.plan().bind(batch.srcs, batch.dsts);
    if (i % 3 == 1) {
      // So often that the pool stops following its tables, and no early launch holds them.
      for (int run = 0; run < 40; ++run) bound.run({.alpha = 2.0, .stream = options.stream});
      mock::finish();
    }
    bound.run(options);
  }
  require(panel().waits == waits, "a call waited for the device");
  mock::finish();
  for (int i = 0; i < 12; ++i) batches[i].require_scaled_by(2 + i);
}

void finished_launches_give_their_tables_back() {
  const Matrices matrices;
  const auto run = [&] {
    matrices.plan().run(matrices.srcs, matrices.dsts, Matrices::scaled_by(2, nullptr));
    mock::finish();
  };
  for (int i = 0; i < 3; ++i) run();
  const int allocations = panel().allocations;
  for (int i = 0; i < 100; ++i) run();
  require(panel().allocations == allocations, "each run allocates");
}

void a_bound_plan_only_launches() {
  const Matrices matrices;
  const BoundPlan bound = matrices.plan().bind(matrices.srcs, matrices.dsts);
  for (int i = 0; i < 20; ++i) bound.run({.alpha = 2.0});
  const mock::Panel before = panel();
  bound.run({.alpha = 3.0});
  require(panel().calls == before.calls + 1 && panel().launches == before.launches + 1,
          concat("a run made ", panel().calls - before.calls, " calls"));
}

// The first run of a plan, which allocates and uploads, is captured too.
void a_graph_outlives_its_plan() {
  const Matrices matrices, others(33);
  mock::Stream* const stream = new_stream();
  others.plan().run(others.srcs, others.dsts, Matrices::scaled_by(2, stream));
  mock::begin_capture(stream);
  matrices.plan().bind(matrices.srcs, matrices.dsts).run(Matrices::scaled_by(5, stream));
  const std::vector<mock::Work> graph = mock::end_capture(stream);
  require(graph.size() == 1, concat("the graph has ", graph.size(), " nodes"));
  for (int i = 0; i < 30; ++i) {
    others.plan().run(others.srcs, others.dsts, Matrices::scaled_by(7, stream));
    mock::finish();
  }
  require(matrices.untouched(), "the captured launch ran");
  graph[0]();
  matrices.require_scaled_by(5);
}

void one_stream_waits_for_another() {
  const Matrices matrices;
  mock::Stream *const first = new_stream(), *const then = new_stream();
  matrices.plan().run(matrices.srcs, matrices.dsts, Matrices::scaled_by(2, first));
  Backend& backend = gpu::backend({kind, 0});
  backend.order(first, then);
  float corner = 0;
  backend.download(&corner, matrices.dsts[0].data, sizeof corner, then);
  require(corner == 2, "the second stream did not wait");
}

void errors_are_clear() {
  const Matrices matrices(100'000), elsewhere(100'000, {kind, 1});
  require_error(ErrorCode::value, "dst[0] is on",
                [&] { matrices.plan().run(matrices.srcs, elsewhere.dsts); });
  require_error(ErrorCode::device, "nonsense", [] {
    gpu::backend({kind, 0}).driver().compile({"#error nonsense", "none"});
  });

  const size_t largest = std::exchange(panel().largest_allocation, 1000);
  const Plan plan = matrices.plan();
  const auto run = [&] { plan.run(matrices.srcs, matrices.dsts, Matrices::scaled_by(2, nullptr)); };
  require_error(ErrorCode::memory, "bytes: out of memory", run);
  panel().largest_allocation = largest;
  mock::finish();
  require(matrices.untouched(), "a call that failed wrote");
  run();
  mock::finish();
  matrices.require_scaled_by(2);
}

void a_forked_child_is_refused() {
  const Matrices matrices;
  const Plan plan = matrices.plan();
  const pid_t child = fork();
  if (child == 0) {
    require_error(ErrorCode::device, "spawn", [&] { plan.run(matrices.srcs, matrices.dsts); });
    _exit(42);
  }
  int status = 0;
  waitpid(child, &status, 0);
  require(WIFEXITED(status) && WEXITSTATUS(status) == 42, "the child got no clear error");
}

int run(std::span<const std::string> arguments) {
  if (arguments.empty()) throw std::runtime_error("usage: gpu_driver_test cuda|hip [CHECK...]");
  kind = device_named(arguments[0]).kind;
  std::vector<Check> checks = {
      {"devices_are_found", devices_are_found},
      {"work_is_queued_on_the_stream", work_is_queued_on_the_stream},
      {"the_thread_keeps_its_device", the_thread_keeps_its_device},
      {"queued_launches_keep_their_tables", queued_launches_keep_their_tables},
      {"finished_launches_give_their_tables_back", finished_launches_give_their_tables_back},
      {"a_bound_plan_only_launches", a_bound_plan_only_launches},
      {"a_graph_outlives_its_plan", a_graph_outlives_its_plan},
      {"one_stream_waits_for_another", one_stream_waits_for_another},
      {"errors_are_clear", errors_are_clear},
      {"a_forked_child_is_refused", a_forked_child_is_refused},
      {"no_rule_was_broken", [] {
         for (const std::string& rule : panel().broken_rules) require(false, rule);
       }}};
  if (kind == DeviceKind::cuda)
    checks.insert(checks.begin(), {"missing_compiler", missing_compiler});
  return run_checks(checks, arguments.subspan(1));
}

}  // namespace
}  // namespace restride::testing

int main(int argc, char** argv) {
  return restride::testing::run_program(restride::testing::run, argc, argv);
}
