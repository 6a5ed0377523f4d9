// A distributed plan: every rank checks and prepares, all agree, and only then do bytes move.
#include <atomic>
#include <charconv>
#include <complex>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "core/permutation.h"
#include "cpu/threads/count.h"
#include "dist/agreement.h"
#include "dist/cores.h"
#include "dist/exchange.h"
#include "dist/tensors.h"
#include "engine/checks.h"
#include "engine/watch.h"
#include "restride/copy.h"
#include "restride/detail/dist.h"
#include "restride/detail/message.h"

namespace restride::mpi::detail {
namespace {

// The shortest text that reads back as this number. Adding 0 makes the two zeros one.
std::string describe(double number) {
  char text[32];
  return {text, std::to_chars(text, text + sizeof text, number + 0.0).ptr};
}

std::string describe(std::complex<double> scalar) {
  if (scalar.imag() == 0) return describe(scalar.real());
  return describe(scalar.real()) + (scalar.imag() < 0 ? "" : "+") + describe(scalar.imag()) + 'j';
}

std::string describe(const RunOptions& options) {
  return "alpha " + describe(options.alpha[0]) + ", beta " + describe(options.beta[0]) +
         (options.conj ? ", conj" : "");
}

// The copy of one element, against which the engine checks the dtypes now and the scalars later.
Batch one_element(const dist::Request& request) {
  const View src(Layout::contiguous({}, request.src_dtype));
  const View dst(Layout::contiguous({}, request.dst_dtype));
  return describe_copy({&src, 1}, {&dst, 1}).batch;
}

View copy_into(dist::Scratch& memory, const View& src) {
  const Layout layout = Layout::contiguous(src.layout.shape, src.layout.element);
  View copy(memory.reserve(layout.count() * layout.element.size), layout);
  foreach_copy({&copy, 1}, {&src, 1});
  return copy;
}

}  // namespace

struct DistPlan::State {
  State(dist::Request checked, std::string_view records, int rank)
      : request(std::move(checked)),
        records(records),
        description(dist::describe(request) + (records.empty() ? "" : ", ") + this->records),
        element(one_element(request)),
        route(dist::find_route(request, rank)),
        src_box(dist::permuted(route.src_box, inverse_permutation(route.src_axes))),
        dst_box(dist::permuted(route.dst_box, inverse_permutation(route.dst_axes))),
        src_layout(Layout::contiguous(src_box.shape, request.src_dtype)),
        dst_layout(Layout::contiguous(dst_box.shape, request.dst_dtype)) {}

  dist::Request request;
  std::string records;
  std::string description;
  Batch element;
  dist::Route route;
  Box src_box;
  Box dst_box;
  Layout src_layout;
  Layout dst_layout;
};

// What a plan shares with its inverses.
struct DistPlan::Channel {
  std::shared_ptr<Transport> transport;
  int threads = 1;

  std::mutex mutex;  // Held for a whole run.
  dist::Scratch scratch;
  std::atomic<bool> broken = false;  // A run stopped halfway: the ranks are out of step for good.
};

DistPlan::DistPlan(std::shared_ptr<Transport> transport, const Dims& shape, const Dims& perm,
                   Element src_dtype, const PlanOptions& options, std::string_view records) {
  dist::agree(*transport, [&] {
    state_ = std::make_shared<State>(
        dist::checked_request(shape, perm, src_dtype, options, transport->size()), records,
        transport->rank());
    channel_ = std::make_shared<Channel>();
    return state_->description;
  });
  channel_->threads = dist::find_core_share(*transport);
  channel_->transport = std::move(transport);
}

const Box& DistPlan::src_box() const noexcept { return state_->src_box; }
const Box& DistPlan::dst_box() const noexcept { return state_->dst_box; }
const Layout& DistPlan::src_layout() const noexcept { return state_->src_layout; }
const Layout& DistPlan::dst_layout() const noexcept { return state_->dst_layout; }

void DistPlan::run(const View& src, const View& dst, const RunOptions& options) const {
  Channel& channel = open_channel();
  const std::lock_guard lock(channel.mutex);
  const cpu::ThreadLimit limit(channel.threads);
  const State& plan = *state_;

  dist::Scratch saved_src;
  std::optional<dist::Exchange> exchange;
  dist::agree(*channel.transport, [&] {
    dist::check_parts(src, plan.src_layout, dst, plan.dst_layout);
    check_scalars(plan.element, options);
    if (options.values != nullptr) {
      fail(ErrorCode::value, "a distributed plan takes no scale, shift, rounding or saturate");
    }
    exchange.emplace(plan.request, plan.route,
                     dist::may_overlap(src, dst) ? copy_into(saved_src, src) : src, dst, options,
                     *channel.transport, channel.scratch);
    return plan.description + ", " + describe(options);
  });

  Watch::note_write(dst);  // Messages may land in it, where the engine does not see them.
  try {
    exchange->run();  // NOLINT(bugprone-unchecked-optional-access): agree() would have thrown.
  } catch (...) {
    channel.broken = true;
    channel.scratch.abandon();
    saved_src.abandon();
    throw;
  }
}

DistPlan DistPlan::inverse() const {
  const int rank = open_channel().transport->rank();
  DistPlan inverse;
  inverse.state_ = std::make_shared<State>(inverse_of(state_->request), state_->records, rank);
  inverse.channel_ = channel_;
  return inverse;
}

void DistPlan::refuse_to_plan(Transport& transport, const Error& error) {
  dist::refuse(transport, error);
}

void DistPlan::refuse_to_run(const Error& error) const {
  Channel& channel = open_channel();
  const std::lock_guard lock(channel.mutex);
  dist::refuse(*channel.transport, error);
}

DistPlan::Channel& DistPlan::open_channel() const {
  if (channel_ == nullptr) fail(ErrorCode::value, "the plan is closed");
  if (channel_->broken) fail(ErrorCode::device, "an earlier run of this plan failed halfway");
  return *channel_;
}

}  // namespace restride::mpi::detail
