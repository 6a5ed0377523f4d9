// What a Plan is: a description, and its program for each device that it has run on.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <string>

#include "engine/growing_list.h"
#include "engine/staged_run.h"
#include "plan/backend.h"
#include "plan/describe.h"
#include "restride/plan.h"

namespace restride {

/// The buffers of a run that turned out to need no temporary. The same plan need not check them
/// again, and a training loop passes the same tensors at every step.
class KnownApart {
 public:
  bool holds(Buffers buffers, Device device) const {
    if (device != device_ || dst_.size() != buffers.dst.size()) return false;
    for (size_t i = 0; i < dst_.size(); ++i) {
      if (src_[i] != buffers.src[i] || dst_[i] != buffers.dst[i]) return false;
    }
    return true;
  }
  void remember(Buffers buffers, Device device) {
    dst_.clear();  // If an allocation fails, nothing is known.
    src_.assign(buffers.src.begin(), buffers.src.end());
    dst_.assign(buffers.dst.begin(), buffers.dst.end());
    device_ = device;
    in_place_ = buffers.in_place;
  }
  bool in_place() const { return in_place_; }

 private:
  SmallVector<const void*, 2> src_;
  SmallVector<void*, 2> dst_;
  Device device_;
  bool in_place_ = false;
};

/// For a plan over blocks: true if its two buffers share no byte, which settles it for all blocks.
bool are_buffers_apart(const Description& description, Buffers buffers);

struct Plan::State {
  State(Description description, Strategy strategy, Device home);

  /// Compiles on first use.
  const Program& program(Device device) const;

  /// Makes this the device's program.
  const Program& adopt(Device device, std::unique_ptr<Program> program) const;

  /// The same copies with these values. The first few are kept, for calls that repeat.
  std::shared_ptr<const State> variant(const ValueOptions& values) const;

  /// For buffers with these hazards. The first few are kept too.
  std::shared_ptr<const StagedRun> staged_run(Buffers buffers, Hazards hazards,
                                              Device device) const;

  /// The memory of its programs' tables so far, and of its variants.
  size_t program_bytes() const;

  /// Runs on tensors that are known to match exactly.
  void run_matched(std::span<const View> srcs, std::span<const View> dsts,
                   const RunOptions& options, const ValueOptions* values,
                   KnownApart* known = nullptr) const {
    description.batch.shares_buffers ? run_blocks(srcs[0], dsts[0], options, description.gaps)
                                     : run_copies(srcs, dsts, options, values, known);
  }
  /// The same for a plan over blocks or groups, whatever it says of the gaps.
  void run_blocks(const View& src, const View& dst, const RunOptions& options, Gaps gaps) const;

  const Description description;
  const Strategy strategy;
  const Device home;   ///< Where the tensors were that the plan was built from.
  std::string trials;  ///< What Plan::tuned tried there.

 private:
  struct Compiled {
    Device device;
    std::unique_ptr<Program> program;
  };
  struct Clearing;

  void run_copies(std::span<const View> srcs, std::span<const View> dsts, const RunOptions& options,
                  const ValueOptions* values = nullptr, KnownApart* known = nullptr) const;
  void run_sums(const View& src, const View& dst, const RunOptions& options) const;
  /// Of this buffer's gaps. The first few are kept.
  std::shared_ptr<const Clearing> clearing_for(const View& dst) const;

  mutable GrowingList<Compiled> compiled_;
  mutable GrowingList<std::shared_ptr<const Clearing>> clearings_;
  mutable GrowingList<std::shared_ptr<const StagedRun>> staged_runs_;
  mutable GrowingList<std::shared_ptr<const State>> variants_;
};

}  // namespace restride
