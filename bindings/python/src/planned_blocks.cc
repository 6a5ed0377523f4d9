// A plan over the blocks of one flat buffer, and the reverse plan that carries its gradient.
#include "blocks.h"
#include "imports.h"
#include "planned.h"

namespace restride::python {
namespace {

struct Blocks {
  BlockTable table;
  Permutations perms;
  Strategy strategy;
};

bool is_differentiable(DType dtype) { return is_float(dtype) || is_complex(dtype); }

Plan plan_forward(const Blocks& blocks, Element from, Element to) {
  const GilRelease release(true);
  return Plan::from_blocks(blocks.table.size(),
                           [&](size_t i, Block& block) { blocks.table.read(i, block); },
                           blocks.perms, from, {to, blocks.strategy});
}

// Moves each block back to where it came from. The forward plan has checked the permutations.
Plan plan_reverse(const Blocks& blocks, Element from, Element to) {
  const auto wrap = [](int64_t axis, size_t rank) { return axis < 0 ? axis + rank : axis; };
  std::vector<Dims> inverses;
  for (size_t i = 0; i < blocks.perms.size(); ++i) {
    const Dims& perm = blocks.perms[i];
    Dims& inverse = inverses.emplace_back(perm.size());
    for (size_t k = 0; k < perm.size(); ++k) inverse[wrap(perm[k], perm.size())] = k;
  }
  const auto read = [&](size_t i, Block& block) {
    blocks.table.read(i, block);
    const Dims shape = block.shape;
    for (size_t k = 0; k < shape.size(); ++k) {
      block.shape[k] = shape[wrap(blocks.perms[i][k], shape.size())];
    }
    std::swap(block.src_offset, block.dst_offset);
    std::swap(block.src_strides, block.dst_strides);
  };
  const Permutations perms =
      blocks.perms.shared() ? Permutations(inverses[0]) : Permutations(std::move(inverses));
  return Plan::from_blocks(blocks.table.size(), read, perms, from, {to, blocks.strategy});
}

class PlannedBlocks final : public Planned {
 public:
  PlannedBlocks(Plan plan, Dtype from, Dtype to, bool warns, std::optional<Blocks> blocks = {})
      : Planned(std::move(plan)),
        from_(std::move(from)),
        to_(std::move(to)),
        warns_(warns),
        blocks_(std::move(blocks)) {}

  void check(const Operands& srcs, const Operands& dsts) const override {
    check_buffer(srcs, from_);
    check_buffer(dsts, to_);
    if (warns_) warn_of_discarded_imaginary_parts();
  }

  nb::object run_fresh(const Operands& srcs, RunArguments& run) const override {
    check_buffer(srcs, from_);
    check_no_beta(run.options);
    if (warns_) warn_of_discarded_imaginary_parts();
    const bool tracked = srcs.find_gradient().has_value();
    if (tracked) prepare_reverse(srcs[0]);

    // Zeroed, since the blocks need not cover it.
    const Layout& layout = plan().dst_layout(0);
    run.options.stream = choose_stream(run.stream, srcs);
    Results results(
        srcs, 1, run.options.stream, [&](size_t) -> const Layout& { return layout; }, true);
    const View dst(results.data()[0], layout, srcs.views()[0].device);
    {
      const GilRelease release({&dst, 1});
      plan().run(srcs.views()[0], dst, run.options);
    }
    if (!tracked) return results.take(srcs.arity());

    static const Imported record("restride._autograd", "record_blocks");
    const nb::object quiet = to_object(std::make_shared<PlannedBlocks>(plan(), from_, to_, false));
    nb::object recorded = record(results.take(Arity::one), srcs[0].object, quiet, reverse_,
                                 to_object(run.options.alpha), run.options.conj);
    return srcs.arity() == Arity::one ? nb::object(recorded[0]) : recorded;
  }

  std::shared_ptr<const Planned> with(Plan tuned) const override {
    return std::make_shared<PlannedBlocks>(std::move(tuned), from_, to_, warns_, blocks_);
  }

 private:
  static void check_buffer(const Operands& side, const Dtype& planned) {
    if (side.size() != 1) {
      fail(ErrorCode::value, "a block plan takes one buffer on each side; found ", side.size());
    }
    const nb::handle found = side[0].opaque;
    if (planned.opaque.is_valid() && !(found.is_valid() && found.equal(planned.opaque))) {
      fail(ErrorCode::value, side.label(0), " does not have the plan's dtype, ", planned.opaque);
    }
  }

  void prepare_reverse(const Operand& src) const {
    if (src.kind != &torch_kind() || !blocks_) {
      throw GradientError("src[0] requires a gradient, which this plan cannot record; detach() it");
    }
    if (reverse_.is_valid()) return;
    try {
      reverse_ = to_object(std::make_shared<PlannedBlocks>(
          plan_reverse(*blocks_, to_.element, from_.element.dtype), to_, from_, false));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::value) throw;
      throw GradientError(
          "src[0] requires a gradient, which cannot be recorded for source blocks that overlap");
    }
  }

  Dtype from_;
  Dtype to_;
  bool warns_;
  std::optional<Blocks> blocks_;  // Kept only where a gradient could ask for the reverse plan.
  mutable nb::object reverse_;    // Set once, under the GIL.
};

}  // namespace

std::shared_ptr<const Planned> plan_blocks(nb::handle blocks, nb::handle perm,
                                           const Dtype& src_dtype, const Dtype& dst_dtype,
                                           Strategy strategy) {
  const Element from = src_dtype.element, to = dst_dtype.element;
  const bool warns = check_conversion(from, src_dtype.opaque, to, dst_dtype.opaque, 0);
  BlockTable table(blocks);
  Permutations perms = parse_permutations(perm, table.size());
  std::optional<Blocks> kept = Blocks{std::move(table), std::move(perms), strategy};
  Plan plan = plan_forward(*kept, from, to);
  if (!is_differentiable(from.dtype) || !is_differentiable(to.dtype)) kept.reset();
  return std::make_shared<PlannedBlocks>(std::move(plan), src_dtype, dst_dtype, warns,
                                         std::move(kept));
}

}  // namespace restride::python
