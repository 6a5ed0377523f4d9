// Runs the CUDA or the HIP driver, with the real run-time compiler, on the machine of mock/.
//
//   gpu_driver_test cuda|hip [CHECK...]
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <stdexcept>
#include <thread>
#include <utility>

#include "gpu/backend.h"
#include "gpu/checks.h"
#include "gpu/mock/machine.h"
#include "restride/detail/message.h"
#include "restride/detail/tensors.h"
#include "restride/restride.h"

namespace restride::testing {
namespace {

using mock::panel;

DeviceKind kind;
const mock::Counts& counts = panel().counts;
// It goes after the vendor's static objects, and is large enough for the pool to free it.
std::shared_ptr<void> last_memory;

Backend& first_device() { return gpu::backend({kind, 0}); }

// Matrices on a device, and room for their transposes. The mock's memory can be read in place.
class Matrices {
 public:
  explicit Matrices(int64_t rows = 40, Device device = {kind, 0}, int count = 3)
      : count(count), rows_(rows) {
    gpu::backend(device).wait(nullptr);
    mock::finish();  // The host writes to memory that queued work may still have had.
    for (int i = 0; i < count; ++i) {
      srcs.push_back(allocate({rows, columns}, device));
      dsts.push_back(allocate({columns, rows}, device));
      for (int k = 0; k < rows * columns; ++k) at(srcs[i], k) = static_cast<float>(i + k + 1);
      for (int k = 0; k < rows * columns; ++k) at(dsts[i], k) = 0;
    }
  }

  Plan plan() const { return Plan::permute(srcs, {1, 0}, dsts, Strategy::elementwise); }
  void run(int alpha, Stream stream) const { plan().run(srcs, dsts, scaled_by(alpha, stream)); }

  /// Each matrix gets a factor of its own, so that the launch needs a table of them.
  RunOptions scaled_by(int alpha, Stream stream) const {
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

  static constexpr int columns = 9;
  int count;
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

mock::Stream* new_stream(mock::StreamKind how = mock::StreamKind::users) {
  return mock::create_stream(0, how);
}

void missing_compiler() {
  panel().version = 11000;
  require(gpu::list_devices(kind).empty(), "a device that cannot compile was listed");
  require_error(ErrorCode::device, "pip install nvidia-cuda-nvrtc-cu11", [] { Matrices(); });
  panel().version = 0;
}

void devices_are_found() {
  require(gpu::list_devices(kind).size() == 2, "the mock was not loaded");
  require_error(ErrorCode::device, ":2 is not available: this machine has 2 devices", [] {
    Matrices(40, {kind, 2});
  });
}

void work_is_queued_on_the_stream() {
  const Matrices matrices;
  mock::Stream* const stream = new_stream();
  const mock::Counts before = counts;
  matrices.run(2, stream);
  require(counts.launches == before.launches + 1, "the batch was not one launch");
  require(counts.waits == before.waits && matrices.untouched(), "the call waited for the device");
  first_device().wait(stream);
  matrices.require_scaled_by(2);
}

// The second device also stands for ROCm 6.0.
void the_thread_keeps_its_device() {
  mock::current_device() = 0;
  panel().version = kind == DeviceKind::hip ? 60'032'830 : 0;
  const Matrices matrices(40, {kind, 1});
  mock::Stream* const stream = mock::create_stream(1, mock::StreamKind::users);
  mock::begin_capture(stream);
  matrices.run(2, stream);
  const std::shared_ptr<mock::Graph> graph = mock::end_capture(stream);
  panel().version = 0;
  require(mock::current_device() == 0 && !mock::is_relaxed(), "the thread's state was changed");
  graph->run();
  matrices.require_scaled_by(2);
}

// Plans die, and their tables' memory is wanted again, while nothing has run yet.
void queued_launches_keep_their_tables() {
  mock::Stream* const streams[] = {new_stream(), new_stream(), nullptr};
  std::vector<Matrices> batches;
  batches.reserve(12);
  for (int i = 0; i < 12; ++i) batches.emplace_back(30 + i, Device{kind, 0}, i < 6 ? 3 : 60);
  const int64_t waits = counts.waits;
  for (int i = 0; i < 12; ++i) {
    const Matrices& batch = batches[i];
    if (i % 2 == 0) {
      batch.run(2 + i, streams[i % 3]);
    } else {
      batch.plan().bind(batch.srcs, batch.dsts).run(batch.scaled_by(2 + i, streams[i % 3]));
    }
  }
  require(counts.waits == waits, "a call waited for the device");
  mock::finish();
  for (int i = 0; i < 12; ++i) batches[i].require_scaled_by(2 + i);
}

// Together they take several of the pool's segments.
void finished_launches_give_their_tables_back() {
  const Matrices matrices(1, {kind, 0}, 2000);
  const auto run = [&] {
    matrices.run(2, nullptr);
    mock::finish();
  };
  for (int i = 0; i < 30; ++i) run();
  const int64_t allocations = counts.allocations;
  for (int i = 0; i < 30; ++i) run();
  require(counts.allocations == allocations, "each run allocates");
}

void a_bound_plan_only_launches() {
  const Matrices matrices(4, {kind, 0}, 200);
  const BoundPlan bound = matrices.plan().bind(matrices.srcs, matrices.dsts);
  // On another stream, CUDA's run follows the last mark and moves it. HIP's marks go through a
  // stream of our own.
  const std::pair<Stream, int> calls[] = {{nullptr, 1},
                                          {new_stream(), kind == DeviceKind::cuda ? 3 : 5}};
  for (const auto& [stream, expected] : calls) {
    bound.run({.alpha = 2.0, .stream = stream});
    const mock::Counts before = counts;
    bound.run({.alpha = 3.0, .stream = stream});
    require(counts.calls == before.calls + expected && counts.launches == before.launches + 1,
            concat("a run made ", counts.calls - before.calls, " calls"));
  }
}

void a_short_list_travels_in_the_argument() {
  const Matrices matrices(4, {kind, 0}, gpu::ARGUMENT_BUFFERS);
  const Plan plan = matrices.plan();
  plan.run(matrices.srcs, matrices.dsts, {.alpha = 2.0});
  const int64_t calls = counts.calls;
  plan.run(matrices.srcs, matrices.dsts, {.alpha = 2.0});
  require(counts.calls == calls + 1, "the run did more than launch");
}

// Returns the address of memory that is freed while a launch on `stream` has yet to write it.
void* free_under_a_launch(const Matrices& matrices, int64_t bytes, Stream stream) {
  const std::shared_ptr<void> memory = first_device().allocate(bytes, stream);
  const View dst(memory.get(), matrices.dsts[0].layout, {kind, 0});
  permute_copy(matrices.srcs[0], {1, 0}, dst, {.alpha = 2.0, .stream = stream});
  return memory.get();
}

void memory_is_reused_in_the_order_of_streams() {
  constexpr int64_t bytes = 10 << 20;
  const Matrices matrices;
  mock::Stream *const first = new_stream(), *const other = new_stream();
  const mock::Counts before = counts;
  void* const freed = free_under_a_launch(matrices, bytes, first);
  require(free_under_a_launch(matrices, bytes, first) == freed, "its own stream did not get it");
  const std::shared_ptr<void> held = first_device().allocate(bytes, other);
  require(held.get() != freed, "another stream got it too early");
  require(counts.waits == before.waits && counts.frees == before.frees, "freeing waited");
  mock::finish();
  require(first_device().allocate(bytes, other).get() == freed, "another stream never got it");
}

void the_pool_gives_memory_back_after_the_work_on_it() {
  const Matrices matrices;
  const int64_t frees = counts.frees;
  free_under_a_launch(matrices, mock::memory_bytes / 4, new_stream());
  require(counts.frees > frees, "the pool kept a quarter of the device's memory");
  mock::finish();
}

void memory_for_no_stream_has_no_work_on_it() {
  constexpr int64_t bytes = 12 << 20;
  const Matrices matrices;
  void* const freed = free_under_a_launch(matrices, bytes, nullptr);
  require(Tensor::empty({bytes / 4}, {.device = {kind, 0}}).view().data != freed,
          "a launch will write it");
}

void a_result_that_lives_on_keeps_only_itself() {
  const std::vector<int64_t> sizes(20, 3 << 20);
  std::vector<std::shared_ptr<void>> kept{first_device().allocate_each(sizes, nullptr)[7]};
  const int64_t before = counts.allocated_bytes;
  for (int i = 0; i < 10; ++i) kept.push_back(first_device().allocate_each(sizes, nullptr)[i]);
  require(counts.allocated_bytes - before <= 10 * (4 << 20), "each batch took new memory");
}

void a_full_device_gives_up_what_a_dead_graph_held() {
  constexpr int64_t bytes = 100 << 20;
  mock::Stream* const stream = new_stream();
  mock::begin_capture(stream);
  void* const held = first_device().allocate(bytes, stream).get();
  mock::end_capture(stream);
  const size_t largest = std::exchange(panel().largest_allocation, 0);
  void* const found = first_device().allocate(bytes, stream).get();
  panel().largest_allocation = largest;
  require(found == held, "the memory is another's");
}

// CUDA may then give its handle to a new stream, which the mock runs first.
void a_stream_may_go_before_its_work() {
  constexpr int64_t bytes = 14 << 20;
  const Matrices matrices;
  mock::Stream* stream = new_stream();
  free_under_a_launch(matrices, bytes, stream);
  mock::destroy(stream);
  kind == DeviceKind::cuda ? mock::reuse_handle(stream) : void(stream = new_stream());
  const std::shared_ptr<void> memory = first_device().allocate(bytes, stream);
  const View dst(memory.get(), matrices.dsts[0].layout, {kind, 0});
  permute_copy(matrices.srcs[0], {1, 0}, dst, {.alpha = 3.0, .stream = stream});
  mock::finish();
  require(*static_cast<float*>(memory.get()) == 3, "the old stream wrote last");
}

// The replay is work that the library knows nothing of.
void a_stream_waits_for_all_work_on_another() {
  const Matrices matrices;
  mock::Stream *const first = new_stream(), *const then = new_stream();
  mock::begin_capture(first);
  matrices.run(2, first);
  mock::replay(mock::end_capture(first), first);
  first_device().order(id_of(first), then);
  float corner = 0;
  first_device().download(&corner, matrices.dsts[0].data, sizeof corner, then);
  require(corner == 2, "the second stream did not wait");
}

void a_stream_waits_for_no_other_unasked() {
  const Matrices slow, quick;
  mock::Stream *const first = new_stream(), *const then = new_stream();
  slow.run(2, new_stream());
  quick.run(2, first);
  first_device().order(id_of(first), then);
  first_device().wait(then);
  quick.require_scaled_by(2);
  require(slow.untouched(), "it waited for a third stream");
}

void a_capture_spreads_to_the_streams_that_follow_it() {
  const Matrices first, second;
  mock::Stream *const captured = new_stream(), *const other = new_stream();
  mock::begin_capture(captured);
  first.run(2, captured);
  require_error(ErrorCode::value, "cannot be captured",
                [&] { first_device().order(id_of(captured), nullptr); });
  first_device().order(id_of(captured), other);
  second.run(2, other);
  require(mock::end_capture(captured)->nodes.size() == 2, "the graph lacks a launch");
}

// One handle stands for each thread's own stream.
void threads_have_streams_of_their_own() {
  const auto per_thread = reinterpret_cast<Stream>(2);  // NOLINT(performance-no-int-to-ptr)
  const Matrices matrices;
  Tensor result = Tensor::empty({Matrices::columns, 40}, {.device = {kind, 0}});
  std::jthread([&] {
    detail::use_on(result, per_thread);
    permute_copy(matrices.srcs[0], {1, 0}, result.view(), {.alpha = 2.0, .stream = per_thread});
  }).join();
  detail::use_on(result, per_thread);
  float corner = 0;
  first_device().download(&corner, result.view().data, sizeof corner, per_thread);
  require(corner == 2, "this thread's stream did not wait for the other's");
}

// The first run of a plan, which allocates and uploads, is captured too. Work of ours is pending on
// the same stream, and on the default one.
void a_graph_outlives_its_plan() {
  for (const auto how : {mock::StreamKind::users, mock::StreamKind::blocking}) {
    const Matrices matrices, others(33);
    mock::Stream* const stream = new_stream(how);
    others.run(2, stream);
    others.run(2, nullptr);
    mock::begin_capture(stream);
    matrices.plan().bind(matrices.srcs, matrices.dsts).run(matrices.scaled_by(5, stream));
    first_device().allocate(50 << 20, stream);  // The pool asks what has finished.
    const std::shared_ptr<mock::Graph> graph = mock::end_capture(stream);
    require(graph->nodes.size() == 1, concat("the graph has ", graph->nodes.size(), " nodes"));
    for (int i = 0; i < 30; ++i) {
      others.run(7, stream);
      mock::finish();
    }
    require(matrices.untouched(), "the captured launch ran");
    graph->run();
    matrices.require_scaled_by(5);
  }
}

void a_graph_keeps_its_temporaries_until_it_goes() {
  constexpr int64_t bytes = 24 << 20;
  const Matrices matrices;
  mock::Stream* const stream = new_stream();
  int64_t allocations = 0;
  for (int i = 0; i < 10; ++i) {
    if (i == 3) allocations = counts.allocations;
    mock::begin_capture(stream);
    void* const temporary = free_under_a_launch(matrices, bytes, stream);
    const std::shared_ptr<mock::Graph> graph = mock::end_capture(stream);
    require(first_device().allocate(bytes, stream).get() != temporary, "the graph lost its memory");
    graph->run();
  }
  require(counts.allocations == allocations, "each capture leaks");
}

void a_capture_follows_earlier_work_on_a_tensor() {
  const Matrices matrices;
  mock::Stream *const earlier = new_stream(), *const captured = new_stream();
  matrices.run(2, earlier);
  mock::begin_capture(captured);
  first_device().order(id_of(earlier), captured);
  require_error(ErrorCode::value, "cannot be captured", [&] { first_device().wait(captured); });
  mock::end_capture(captured);
  matrices.require_scaled_by(2);
}

void errors_are_clear() {
  const Matrices matrices(1, {kind, 0}, 40'000), elsewhere(1, {kind, 1}, 40'000);
  require_error(ErrorCode::value, "dst[0] is on",
                [&] { matrices.plan().run(matrices.srcs, elsewhere.dsts); });
  require_error(ErrorCode::device, "nonsense", [] {
    gpu::backend({kind, 0}).driver().compile({"#error nonsense", "none"});
  });

  const size_t largest = std::exchange(panel().largest_allocation, 1000);
  require_error(ErrorCode::memory, "out of memory", [&] { matrices.run(2, nullptr); });
  panel().largest_allocation = largest;
  mock::finish();
  require(matrices.untouched(), "a call that failed wrote");
  matrices.run(2, nullptr);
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
      {"a_short_list_travels_in_the_argument", a_short_list_travels_in_the_argument},
      {"memory_is_reused_in_the_order_of_streams", memory_is_reused_in_the_order_of_streams},
      {"the_pool_gives_memory_back_after_the_work_on_it",
       the_pool_gives_memory_back_after_the_work_on_it},
      {"memory_for_no_stream_has_no_work_on_it", memory_for_no_stream_has_no_work_on_it},
      {"a_result_that_lives_on_keeps_only_itself", a_result_that_lives_on_keeps_only_itself},
      {"a_full_device_gives_up_what_a_dead_graph_held",
       a_full_device_gives_up_what_a_dead_graph_held},
      {"a_stream_may_go_before_its_work", a_stream_may_go_before_its_work},
      {"a_stream_waits_for_all_work_on_another", a_stream_waits_for_all_work_on_another},
      {"a_stream_waits_for_no_other_unasked", a_stream_waits_for_no_other_unasked},
      {"a_capture_spreads_to_the_streams_that_follow_it",
       a_capture_spreads_to_the_streams_that_follow_it},
      {"threads_have_streams_of_their_own", threads_have_streams_of_their_own},
      {"a_graph_outlives_its_plan", a_graph_outlives_its_plan},
      {"a_graph_keeps_its_temporaries_until_it_goes", a_graph_keeps_its_temporaries_until_it_goes},
      {"a_capture_follows_earlier_work_on_a_tensor", a_capture_follows_earlier_work_on_a_tensor},
      {"errors_are_clear", errors_are_clear},
      {"a_forked_child_is_refused", a_forked_child_is_refused},
      {"nothing_is_freed_at_exit",
       [] { last_memory = first_device().allocate(mock::memory_bytes / 2, nullptr); }}};
  if (kind == DeviceKind::cuda)
    checks.insert(checks.begin(), {"missing_compiler", missing_compiler});
  for (Check& check : checks) {
    check.run = [run = check.run] {
      run();
      mock::finish();
      for (const std::string& rule : std::exchange(panel().broken_rules, {})) require(false, rule);
    };
  }
  return run_checks(checks, arguments.subspan(1));
}

}  // namespace
}  // namespace restride::testing

int main(int argc, char** argv) {
  return restride::testing::run_program(restride::testing::run, argc, argv);
}
