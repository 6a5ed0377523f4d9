#include "restride/plan.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <utility>

#include "core/scaling.h"
#include "engine/addresses.h"
#include "engine/backends.h"
#include "engine/checks.h"
#include "engine/plan_state.h"
#include "engine/profile.h"
#include "engine/staged_run.h"
#include "engine/tournament.h"
#include "engine/watch.h"
#include "plan/hazards.h"
#include "plan/sums.h"
#include "restride/detail/message.h"

namespace restride {
namespace {

constexpr size_t most_variants = 8;
constexpr size_t most_staged_runs = 4;

bool has_values(const Description& description, const ValueOptions& values) {
  return description.asked_values != nullptr
             ? differ_only_in_data(*description.asked_values, values)
             : !changes_values(values);
}

RunOptions without_values(RunOptions options) {
  options.values = nullptr;
  return options;
}

Hazards hazards_of(const Description& description, Buffers buffers, Device device) {
  if (buffers.values != nullptr) [[unlikely]] {
    check_operands_usable(description, *buffers.values, device);
    check_operands_apart(description.batch, buffers);
  }
  if (description.batch.shares_buffers && are_buffers_apart(description, buffers)) return {};
  return find_hazards(description.batch, buffers);
}

Match check_both_match(const Description& description, std::span<const View> srcs,
                       std::span<const View> dsts) {
  const Match src_match = check_match(description, &Signature::src, srcs);
  return std::max(src_match, check_match(description, &Signature::dst, dsts));
}

const Signature& signature_at(const Description& description, size_t i) {
  if (i >= description.tensor_count()) {
    fail(ErrorCode::value, "asked for tensor ", i, " of a plan for ", description.tensor_count());
  }
  return description.signature_of(i);
}

}  // namespace

Plan::State::State(Description description, Strategy strategy, Device home)
    : description(std::move(description)), strategy(strategy), home(home) {
  if (strategy > Strategy::grouptile) {
    fail(ErrorCode::value, "unknown strategy ", static_cast<int>(strategy));
  }
}

const Program& Plan::State::program(Device device) const {
  const auto is_there = [device](const Compiled& each) { return each.device == device; };
  if (const Compiled* const found = compiled_.find(is_there)) return *found->program;
  // Threads that race here each add a program, and all of them work.
  return adopt(device, backend_for(device).compile(description.batch, strategy));
}

const Program& Plan::State::adopt(Device device, std::unique_ptr<Program> program) const {
  return *compiled_.add({device, std::move(program)}).program;
}

std::shared_ptr<const Plan::State> Plan::State::variant(const ValueOptions& values) const {
  return variants_.find_or_make(
      most_variants, [&](const auto& each) { return has_values(each->description, values); },
      [&] {
        return std::make_shared<const State>(describe_values(description, values), strategy, home);
      });
}

std::shared_ptr<const StagedRun> Plan::State::staged_run(Buffers buffers, Hazards hazards,
                                                         Device device) const {
  StagedItems items(description.batch, buffers, std::move(hazards), backend_for(device));
  return staged_runs_.find_or_make(
      most_staged_runs, [&](const auto& each) { return each->items() == items; },
      [&] {
        return std::make_shared<const StagedRun>(description.batch, std::move(items), strategy);
      });
}

size_t Plan::State::program_bytes() const {
  size_t bytes = 0;
  compiled_.for_each([&](const Compiled& each) { bytes += each.program->held_bytes(); });
  staged_runs_.for_each([&](const auto& each) { bytes += each->held_bytes(); });
  variants_.for_each([&](const std::shared_ptr<const State>& each) {
    bytes += held_bytes(each->description) + each->program_bytes();
  });
  return bytes;
}

void Plan::State::run_copies(std::span<const View> srcs, std::span<const View> dsts,
                             const RunOptions& options, const ValueOptions* values,
                             KnownApart* known) const {
  const Batch& batch = description.batch;
  const Device device = common_device(srcs, dsts);
  check_scalars(batch, options);
  const Addresses addresses(srcs, dsts, values);
  Buffers buffers = addresses.buffers();
  Hazards hazards;
  if (known == nullptr || !known->holds(buffers, device)) {
    hazards = hazards_of(description, buffers, device);
    if (!hazards.empty()) leave_in_place(batch, backend_for(device), hazards.overwritten, buffers);
    if (known != nullptr && hazards.empty()) known->remember(buffers, device);
  } else {
    buffers.in_place = known->in_place();
  }
  Watch::note_writes(batch, buffers);
  if (hazards.empty()) {
    count_pass(batch, options, program(device).run(buffers, options));
  } else {
    staged_run(buffers, std::move(hazards), device)->run(buffers, options);
  }
}

Plan Plan::permute(std::span<const View> srcs, const Permutations& perms,
                   const PlanOptions& options) {
  return Plan(std::make_shared<State>(describe_permute(srcs, perms, options.dtype),
                                      options.strategy, common_device(srcs, {})));
}

Plan Plan::permute(std::span<const View> srcs, const Permutations& perms,
                   std::span<const View> dsts, Strategy strategy) {
  return Plan(std::make_shared<State>(describe_permute(srcs, perms, dsts), strategy,
                                      common_device(srcs, dsts)));
}

Plan Plan::copy(std::span<const View> srcs, std::span<const View> dsts, Strategy strategy) {
  return Plan(
      std::make_shared<State>(describe_copy(srcs, dsts), strategy, common_device(srcs, dsts)));
}

Plan Plan::with_values(const ValueOptions& values) const {
  Plan plan = variant(values);
  check_operand_devices(plan.state_->description, values, state_->home);
  return plan;
}

Plan Plan::variant(const ValueOptions& values) const {
  return Plan(has_values(state_->description, values) ? state_ : state_->variant(values),
              changes_values(values) ? std::make_shared<const ValueOptions>(values) : nullptr);
}

size_t Plan::size() const noexcept { return state_->description.tensor_count(); }

const Layout& Plan::src_layout(size_t i) const { return signature_at(state_->description, i).src; }

const Layout& Plan::dst_layout(size_t i) const { return signature_at(state_->description, i).dst; }

void Plan::run(std::span<const View> srcs, std::span<const View> dsts,
               const RunOptions& options) const {
  if (options.values != nullptr) [[unlikely]]
    return variant(*options.values).run(srcs, dsts, without_values(options));
  if (check_both_match(state_->description, srcs, dsts) == Match::exact) {
    return state_->run_matched(srcs, dsts, options, values_.get());
  }
  State(describe_recoded(state_->description, srcs, dsts), state_->strategy, state_->home)
      .run_matched(srcs, dsts, options, values_.get());
}

void Plan::run_fresh(std::span<const View> srcs, std::span<void* const> dsts,
                     const RunOptions& options) const {
  if (options.values != nullptr) [[unlikely]]
    return variant(*options.values).run_fresh(srcs, dsts, without_values(options));
  const Description& description = state_->description;
  if (check_match(description, &Signature::src, srcs) == Match::recoded) {
    const Plan recoded(std::make_shared<State>(describe_recoded(description, srcs, {}),
                                               state_->strategy, state_->home),
                       values_);
    return recoded.run_fresh(srcs, dsts, options);
  }
  if (dsts.size() != srcs.size()) {
    fail(ErrorCode::value, "got ", dsts.size(), " destinations, but the plan takes ", srcs.size());
  }
  for (size_t i = 0; i < dsts.size(); ++i) {
    check_not_null(dsts[i], description.signature_of(i).dst, {"dst", i});
  }
  if (!description.batch.shares_buffers) check_scalars(description.batch, options);
  for (size_t i = 0; i < options.beta.size(); ++i) {
    if (options.beta[i] != 0.0) {
      fail(ErrorCode::value, "beta is not 0 for ", Label{"dst", i},
           ", which is new and has no values to add to; pass a destination");
    }
  }
  const Device device = common_device(srcs, {});
  if (description.batch.shares_buffers) [[unlikely]]
    return state_->run_blocks(srcs[0], {dsts[0], dst_layout(0), device}, options, Gaps::zero);
  if (values_ != nullptr) check_operands_usable(description, *values_, device);
  const Program& program = state_->program(device);
  const Addresses addresses(srcs, {}, values_.get());
  Buffers buffers = addresses.buffers();
  buffers.dst = dsts;
  count_pass(description.batch, options, program.run(buffers, options));
}

struct BoundPlan::State {
  Plan plan;
  const Batch& batch;
  Addresses addresses;
  bool in_place = false;
  // One of these three.
  std::unique_ptr<Binding> binding = nullptr;
  std::shared_ptr<const StagedRun> staged = nullptr;
  std::vector<View> buffers = {};  // Of sums or gaps, whose plan has next to nothing to check.
  // Whether all items have been seen to take real scalars, and complex ones.
  mutable std::atomic<bool> takes_scalars[2] = {};
};

BoundPlan Plan::bind(std::span<const View> srcs, std::span<const View> dsts) const {
  const Description& description = state_->description;
  if (check_both_match(description, srcs, dsts) == Match::recoded) {
    const Plan recoded(std::make_shared<State>(describe_recoded(description, srcs, dsts),
                                               state_->strategy, state_->home),
                       values_);
    return recoded.bind(srcs, dsts);
  }
  const Device device = common_device(srcs, dsts);
  const std::shared_ptr<BoundPlan::State> bound(
      new BoundPlan::State{*this, description.batch, Addresses(srcs, dsts, values_.get())});
  if (description.batch.sums != nullptr || description.gaps == Gaps::zero) {
    bound->buffers = {srcs[0], dsts[0]};
    return BoundPlan(bound);
  }
  Buffers buffers = bound->addresses.buffers();
  Hazards hazards = hazards_of(description, buffers, device);
  leave_in_place(description.batch, backend_for(device), hazards.overwritten, buffers);
  if (hazards.empty()) {
    bound->binding = state_->program(device).bind(buffers);
  } else {
    bound->in_place = buffers.in_place;
    bound->staged = state_->staged_run(buffers, std::move(hazards), device);
  }
  return BoundPlan(bound);
}

void BoundPlan::run(const RunOptions& options) const {
  if (options.values != nullptr) {
    fail(ErrorCode::value, "a bound plan keeps its plan's values; bind plan.with_values(...)");
  }
  if (const std::vector<View>& buffers = state_->buffers; !buffers.empty()) {
    return state_->plan.run(buffers[0], buffers[1], options);
  }
  const Scalars &alpha = options.alpha, &beta = options.beta;
  if (!alpha.shared() || !beta.shared()) {
    check_scalars(state_->batch, options);
  } else if (is_scaled(alpha[0], beta[0])) {
    std::atomic<bool>& is_known =
        state_->takes_scalars[alpha[0].imag() != 0 || beta[0].imag() != 0];
    if (!is_known) {
      check_scalars(state_->batch, options);
      is_known = true;
    }
  }
  Buffers buffers = state_->addresses.buffers();
  buffers.in_place = state_->in_place;
  Watch::note_writes(state_->batch, buffers);
  if (state_->staged) return state_->staged->run(buffers, options);
  count_pass(state_->batch, options, state_->binding->run(options));
}

Plan Plan::tuned(std::span<const View> srcs, std::span<const View> dsts,
                 const TuneOptions& options) const {
  if (!(options.seconds > 0) || std::isinf(options.seconds)) {
    fail(ErrorCode::value, "seconds is ", options.seconds, "; expected a finite number above 0");
  }
  const Description& planned = state_->description;
  const bool exact = check_both_match(planned, srcs, dsts) == Match::exact;
  const Device device = common_device(srcs, dsts);
  const auto state = std::make_shared<State>(
      exact ? planned : describe_recoded(planned, srcs, dsts), state_->strategy, device);
  const Batch& batch = state->description.batch;
  const Addresses addresses(srcs, dsts, values_.get());
  if (batch.sums != nullptr &&
      find_sum_hazard(batch, addresses.buffers(), true) != SumHazard::none) {
    fail(ErrorCode::value, Label{"src", 0}, " overlaps ", Label{"dst", 0},
         ", and tuning would overwrite it many times; pass a separate destination");
  }
  const Hazards hazards = batch.sums != nullptr
                              ? Hazards()
                              : hazards_of(state->description, addresses.buffers(), device);
  if (!hazards.repeats.empty()) {
    fail(ErrorCode::value, Label{"dst", hazards.repeats[0].item}, " overlaps ",
         Label{"dst", hazards.repeats[0].original}, "; tuning takes separate destinations");
  }
  if (!hazards.overwritten.empty()) {
    fail(ErrorCode::value, Label{batch.shares_buffers ? "blocks" : "src", hazards.overwritten[0]},
         " overlaps a destination, and tuning would overwrite it many times; pass separate "
         "destinations");
  }

  Backend& backend = backend_for(device);
  const RunOptions plain{.stream = options.stream};
  const auto stopwatch = [&](const Program& program, int64_t runs) {
    const std::unique_ptr<Binding> binding = program.bind(addresses.buffers());
    program.prepare(plain);  // Compiling a kernel does not count.
    backend.wait(options.stream);
    const auto start = std::chrono::steady_clock::now();
    for (int64_t i = 0; i < runs; ++i) count_pass(batch, plain, binding->run(plain));
    backend.wait(options.stream);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  Watch::note_writes(batch, addresses.buffers());
  Winner winner =
      hold_tournament(backend.compile(batch, state->strategy), stopwatch, options.seconds);
  state->adopt(device, std::move(winner.program));
  state->trials = std::move(winner.report);
  return Plan(state, values_);
}

std::string Plan::explain(std::optional<Device> device) const {
  const Batch& batch = state_->description.batch;
  const Device where = device.value_or(state_->home);
  const size_t shapes = batch.recipes.size();
  return concat("items: ", batch.items.size(), ", of ", shapes, shapes == 1 ? " shape" : " shapes",
                "\nbytes: ", batch.src_bytes, " read, ", batch.dst_bytes, " written\n",
                "device: ", where, "\n", state_->program(where).explain(),
                where == state_->home ? state_->trials : "");
}

}  // namespace restride
