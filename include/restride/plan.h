// Copies that are planned once and run many times.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "restride/export.h"
#include "restride/layout.h"
#include "restride/options.h"
#include "restride/values.h"

namespace restride {

/// One block of a block-sparse tensor whose blocks all live in one flat buffer. Offsets and strides
/// count elements, and empty strides mean C order.
struct Block {
  Dims shape;  ///< The source's.
  int64_t src_offset = 0;
  int64_t dst_offset = 0;
  Dims src_strides = {};
  Dims dst_strides = {};  ///< They go with the permuted shape.
};

/// Blocks of one shape, where each destination is a sum over the sources:
///
///   dst[i] = sum over j of coefficients[i * src_offsets.size() + j] * permute(src[j])
///
/// The fields are as in Block. Strides are one row for all blocks, or one for each.
struct Group {
  Dims shape;
  std::vector<int64_t> src_offsets;
  std::vector<int64_t> dst_offsets;
  std::vector<std::complex<double>> coefficients;
  PerItem<Dims> src_strides = {};
  PerItem<Dims> dst_strides = {};
};

/// A plan and its tensors, checked once. The caller keeps the tensors' memory alive.
class RESTRIDE_API BoundPlan {
 public:
  void run(const RunOptions& options = {}) const;

 private:
  friend class Plan;
  struct State;
  explicit BoundPlan(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// A batch of copies between layouts.
///
///   const View nchw(images, Layout::contiguous({8, 3, 224, 224}, DType::float32));
///   const Plan to_nhwc = Plan::permute({&nchw, 1}, {0, 2, 3, 1}, {.dtype = DType::float16});
///   to_nhwc.run(nchw, View(out, to_nhwc.dst_layout(0)));
///
/// Building reads layouts and devices only, and throws Error if the request is invalid. A plan is a
/// cheap handle that holds no tensor data and never changes, so many threads and streams may run it
/// at once. It runs on the device of the tensors that it is given.
class RESTRIDE_API Plan {
 public:
  /// Permutes into destinations in C order.
  static Plan permute(std::span<const View> srcs, const Permutations& perms,
                      const PlanOptions& options = {});
  /// Permutes into destinations that are laid out as `dsts`.
  static Plan permute(std::span<const View> srcs, const Permutations& perms,
                      std::span<const View> dsts, Strategy strategy = Strategy::automatic);
  /// Copies each source, broadcast to its destination's shape.
  static Plan copy(std::span<const View> srcs, std::span<const View> dsts,
                   Strategy strategy = Strategy::automatic);

  /// Permutes blocks from one contiguous buffer into another. Such a plan runs on one source and
  /// one destination, the two buffers, and takes its scalars for each block.
  static Plan from_blocks(std::span<const Block> blocks, const Permutations& perms,
                          Element src_dtype, const PlanOptions& options = {});
  /// The same for blocks that are not stored: read(i, block) sets every field of block i.
  static Plan from_blocks(size_t count, const std::function<void(size_t, Block&)>& read,
                          const Permutations& perms, Element src_dtype,
                          const PlanOptions& options = {});

  /// As from_blocks, with sums. It takes its permutations and scalars for each group.
  static Plan from_groups(std::span<const Group> groups, const Permutations& perms,
                          Element src_dtype, const PlanOptions& options = {});

  /// For blocks, the plan that moves them back. A group's matrix is inverted. Throws Error if
  /// sources overlap, or a matrix is not square or is singular within rounding.
  Plan inverse() const;
  /// The same, but a matrix is transposed and conjugated. This plan carries the gradient.
  Plan adjoint() const;

  /// The same plan over tensors with these values, in place of any that it had. The caller keeps
  /// the memory of scale and shift alive, and each run reads what is in it then. If they differ
  /// from this plan's only in their addresses and numbers, nothing is planned again. If they differ
  /// in more, what tuned() found is lost, so call that last.
  Plan with_values(const ValueOptions& values) const;

  /// The number of tensors that a run takes on each side.
  size_t size() const noexcept;
  /// What was planned for tensor i. For blocks, a flat buffer that holds them all.
  const Layout& src_layout(size_t i) const;
  const Layout& dst_layout(size_t i) const;

  /// Throws Error, before it writes anything, if a tensor does not match the plan or destinations
  /// overlap. Where a destination overlaps a source, it is as if every source were read first.
  void run(std::span<const View> srcs, std::span<const View> dsts,
           const RunOptions& options = {}) const;
  void run(const View& src, const View& dst, const RunOptions& options = {}) const {
    run({&src, 1}, {&dst, 1}, options);
  }

  /// Runs into memory just allocated on the sources' device: dsts[i] is laid out as dst_layout(i)
  /// and overlaps nothing, which is not checked. beta must be 0. Gaps between blocks are cleared.
  void run_fresh(std::span<const View> srcs, std::span<void* const> dsts,
                 const RunOptions& options = {}) const;

  /// Does the checks of run() once.
  BoundPlan bind(std::span<const View> srcs, std::span<const View> dsts) const;

  /// Times the ways to run this plan on these tensors, and returns a plan that takes the fastest on
  /// their device. It overwrites `dsts`, and waits for the device. Throws as run() does, and if a
  /// destination overlaps a source.
  Plan tuned(std::span<const View> srcs, std::span<const View> dsts,
             const TuneOptions& options = {}) const;

  /// Text for people: what a run will do, and why. By default for the device of the tensors that
  /// the plan was built from, or tuned on.
  std::string explain(std::optional<Device> device = std::nullopt) const;

 private:
  friend class PlanCache;
  struct State;
  explicit Plan(std::shared_ptr<const State> state,
                std::shared_ptr<const ValueOptions> values = nullptr)
      : state_(std::move(state)), values_(std::move(values)) {}
  // As with_values, for tensors on any device.
  Plan variant(const ValueOptions& values) const;

  std::shared_ptr<const State> state_;
  std::shared_ptr<const ValueOptions> values_;  // Null unless they change something.
};

}  // namespace restride
