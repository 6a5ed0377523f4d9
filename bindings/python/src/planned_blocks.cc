// A plan over the blocks of one flat buffer, and the reverse plan that carries its gradient.
#include "blocks.h"
#include "planned.h"
#include "results.h"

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

class PlannedBlocks final : public Planned, public std::enable_shared_from_this<PlannedBlocks> {
 public:
  /// `blocks` is null for the reverse of a plan.
  PlannedBlocks(Plan plan, Dtype from, Dtype to, std::shared_ptr<const Blocks> blocks)
      : Planned(std::move(plan)),
        from_(std::move(from)),
        to_(std::move(to)),
        blocks_(std::move(blocks)) {}

  void check(const Sides& sides, const RunArguments& run) const override {
    check_buffer(sides.srcs, from_);
    check_buffer(sides.dsts, to_);
    run.warn_if(discards());
  }

  nb::object run_fresh(const Operands& srcs, RunArguments& run) const override {
    check_buffer(srcs, from_);
    check_no_beta(run.options);
    run.warn_if(discards());
    const View& src = run.sources(srcs)[0];
    const bool tracked = srcs.find_gradient() != nullptr;
    if (tracked && srcs[0].kind != &torch_kind()) refuse_to_record();
    if (tracked) reverse();

    // Zeroed, since the blocks need not cover it.
    const Layout& layout = plan().dst_layout(0);
    run.options.stream = choose_stream(run.stream, srcs);
    Results results(
        srcs, 1, run.options.stream, [&](size_t) -> const Layout& { return layout; }, true);
    const View dst(results.data()[0], layout, src.device);
    {
      const GilRelease release({&dst, 1});
      plan().run(src, dst, run.options);
    }
    if (!tracked) return finished(results.take(srcs.arity()), srcs.arity(), srcs, {});

    static const Imported record("restride._torch.autograd", "record_blocks");
    const nb::object recorded =
        record(results.take(Arity::one), srcs[0].object, PlanObject{shared_from_this()},
               to_object(run.options.alpha), run.conj[0] != 0);
    return finished(srcs.arity() == Arity::one ? nb::object(recorded[0]) : recorded, srcs.arity(),
                    srcs, {});
  }

  std::shared_ptr<const Planned> with(Plan tuned) const override {
    return std::make_shared<PlannedBlocks>(std::move(tuned), from_, to_, blocks_);
  }

  nb::object arguments() const override {
    if (!blocks_) fail(ErrorCode::type, "the reverse of a plan has no arguments");
    nb::dict stored;
    stored["blocks"] = blocks_->table.to_bytes();
    stored["perm"] = to_object(blocks_->perms);
    stored["src_dtype"] = to_stored(from_);
    stored["dtype"] = to_stored(to_);
    stored["strategy"] = to_object(name_of(blocks_->strategy));
    return stored;
  }

  std::optional<size_t> block_count() const override { return blocks_ ? blocks_->table.size() : 0; }

  std::shared_ptr<const Planned> reverse() const override {
    if (reverse_) return reverse_;
    if (!blocks_ || !is_differentiable(from_.element.dtype) ||
        !is_differentiable(to_.element.dtype)) {
      refuse_to_record();
    }
    try {
      return reverse_ = std::make_shared<PlannedBlocks>(
                 plan_reverse(*blocks_, to_.element, from_.element.dtype), to_, from_, nullptr);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::value) throw;
      refuse_gradient(Label{"src", 0}, " requires a gradient, which cannot be recorded for source ",
                      "blocks that overlap");
    }
  }

 private:
  bool discards() const { return discards_imaginary_part(from_.element.dtype, to_.element.dtype); }

  [[noreturn]] static void refuse_to_record() {
    refuse_gradient(Label{"src", 0},
                    " requires a gradient, which this plan cannot record; detach() it");
  }

  static void check_buffer(const Operands& side, const Dtype& planned) {
    if (side.size() != 1) {
      fail(ErrorCode::value, "a block plan takes one buffer on each side; found ", side.size());
    }
    const nb::handle found = side[0].opaque;
    if (planned.opaque.is_valid() && !(found.is_valid() && found.equal(planned.opaque))) {
      fail(ErrorCode::value, side.label(0), " does not have the plan's dtype, ", planned.opaque);
    }
  }

  Dtype from_;
  Dtype to_;
  std::shared_ptr<const Blocks> blocks_;
  mutable std::shared_ptr<const Planned> reverse_;  // Set once, under the GIL.
};

std::shared_ptr<const Planned> plan_table(BlockTable table, nb::handle perm, const Dtype& from,
                                          const Dtype& to, Strategy strategy) {
  Block block;
  const auto rank_of = [&](size_t i) {
    table.read(i, block);
    return block.shape.size();
  };
  Permutations perms = Perms(perm, table.size()).for_ranks(table.size(), rank_of);
  auto blocks =
      std::make_shared<const Blocks>(Blocks{std::move(table), std::move(perms), strategy});
  Plan plan = plan_forward(*blocks, from.element, to.element);
  return std::make_shared<PlannedBlocks>(std::move(plan), from, to, std::move(blocks));
}

}  // namespace

std::shared_ptr<const Planned> plan_blocks(nb::handle blocks, nb::handle perm,
                                           const Dtype& src_dtype, const Dtype& dst_dtype,
                                           Strategy strategy) {
  check_conversion(src_dtype, dst_dtype, 0);
  return plan_table(BlockTable(blocks), perm, src_dtype, dst_dtype, strategy);
}

std::shared_ptr<const Planned> replan_blocks(const nb::dict& arguments) {
  return plan_table(BlockTable::from_bytes(nb::cast<nb::bytes>(arguments["blocks"])),
                    nb::object(arguments["perm"]),
                    parse_stored_dtype(nb::object(arguments["src_dtype"])),
                    parse_stored_dtype(nb::object(arguments["dtype"])),
                    strategy_named(utf8_of(nb::object(arguments["strategy"]))));
}

}  // namespace restride::python
