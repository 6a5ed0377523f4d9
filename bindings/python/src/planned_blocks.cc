// A plan over the blocks or groups of one flat buffer, and the plans that go the other way.
#include <algorithm>
#include <variant>

#include "blocks.h"
#include "groups.h"
#include "planned.h"
#include "results.h"

namespace restride::python {
namespace {

struct Groups {
  std::string words;
  std::vector<Group> list;
};

// What a plan was made of.
struct Blocks {
  size_t size() const {
    const Groups* const groups = std::get_if<Groups>(&table);
    return groups != nullptr ? groups->list.size() : std::get<BlockTable>(table).size();
  }

  // Of a group, its shape and the strides of its first destination.
  void read(size_t i, Block& block) const {
    if (const BlockTable* const blocks = std::get_if<BlockTable>(&table))
      return blocks->read(i, block);
    const Group& group = std::get<Groups>(table).list[i];
    block.shape = group.shape;
    block.dst_strides = group.dst_strides.size() != 0 ? group.dst_strides[0] : Dims();
  }

  Plan plan(Element from) const {
    const GilRelease release(true);
    if (const Groups* const groups = std::get_if<Groups>(&table)) {
      return Plan::from_groups(groups->list, perms, from, options);
    }
    return Plan::from_blocks(
        size(), [this](size_t i, Block& block) { read(i, block); }, perms, from, options);
  }

  std::variant<BlockTable, Groups> table;
  Permutations perms = {};
  PlanOptions options = {};
};

bool is_differentiable(DType dtype) { return is_float(dtype) || is_complex(dtype); }

class PlannedBlocks final : public Planned, public std::enable_shared_from_this<PlannedBlocks> {
 public:
  /// It is what so many inversions make of the plan of `blocks`, which is null for a reverse.
  PlannedBlocks(Plan plan, Dtype from, Dtype to, std::shared_ptr<const Blocks> blocks,
                int inversions = 0)
      : Planned(std::move(plan)),
        from_(std::move(from)),
        to_(std::move(to)),
        blocks_(std::move(blocks)),
        inversions_(inversions) {}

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

    const Layout& layout = plan().dst_layout(0);
    // The pages of a result that is mostly gaps are best left untouched.
    const bool is_sparse = layout.count() / 2 > plan().src_layout(0).count();
    run.options.stream = choose_stream(run.stream, srcs);
    Results results(
        srcs, 1, run.options.stream, [&](size_t) -> const Layout& { return layout; }, is_sparse);
    const View dst(results.data()[0], layout, src.device);
    {
      const GilRelease release({&dst, 1});
      is_sparse ? plan().run(src, dst, run.options)
                : plan().run_fresh({&src, 1}, results.data(), run.options);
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
    return std::make_shared<PlannedBlocks>(std::move(tuned), from_, to_, blocks_, inversions_);
  }

  nb::object arguments() const override {
    if (!blocks_) fail(ErrorCode::type, "the reverse of a plan has no arguments");
    nb::dict stored;
    if (const Groups* const groups = std::get_if<Groups>(&blocks_->table)) {
      stored["groups"] = nb::bytes(groups->words.data(), groups->words.size());
    } else {
      stored["blocks"] = std::get<BlockTable>(blocks_->table).to_bytes();
    }
    const PlanOptions& options = blocks_->options;
    stored["perm"] = to_object(blocks_->perms);
    stored["src_dtype"] = to_stored(inversions_ % 2 == 0 ? from_ : to_);
    stored["dtype"] = to_stored(inversions_ % 2 == 0 ? to_ : from_);
    stored["strategy"] = to_object(name_of(options.strategy));
    if (options.dst_size) stored["dst_size"] = *options.dst_size;
    if (options.gaps == Gaps::zero) stored["gaps"] = "zero";
    if (options.fused != PerItem<Dims>()) stored["fused"] = to_object(options.fused);
    if (inversions_ != 0) stored["inversions"] = inversions_;
    return stored;
  }

  std::pair<const char*, size_t> items() const override {
    if (!blocks_) return {"block", 0};
    return {blocks_->table.index() == 0 ? "block" : "group", blocks_->size()};
  }

  std::shared_ptr<const Planned> inverse() const override {
    const auto inverted = [this] {
      const GilRelease release(true);
      return plan().inverse();
    };
    return std::make_shared<PlannedBlocks>(inverted(), to_, from_, blocks_, inversions_ + 1);
  }

  std::shared_ptr<const Planned> reverse() const override {
    if (reverse_) return reverse_;
    if (!blocks_ || !is_differentiable(from_.element.dtype) ||
        !is_differentiable(to_.element.dtype)) {
      refuse_to_record();
    }
    try {
      return reverse_ = std::make_shared<PlannedBlocks>(plan().adjoint(), to_, from_, nullptr);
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
  int inversions_;
  mutable std::shared_ptr<const Planned> reverse_;  // Set once, under the GIL.
};

Groups read_groups(nb::handle words) {
  const auto bytes = nb::cast<nb::bytes>(words);
  return {{bytes.c_str(), bytes.size()}, groups_in(bytes)};
}

// The permutations without their groups of axes, and how many axes each of those had, or None.
nb::object split_perm(nb::handle perm, const Blocks& blocks) {
  static const Imported split("restride._blocks", "split_perm");
  const auto is_listed = [](const nb::object& first) {
    return first.is_none() || is_sequence(first);
  };
  if (!is_sequence(perm) || nb::len(perm) == 0 || !is_listed(perm[nb::int_(0)])) {
    return nb::make_tuple(perm, nb::none());
  }
  Block block;
  return split(perm, blocks.size(), tuple_of(std::min(blocks.size(), max_rank), [&](size_t i) {
                 blocks.read(i, block);
                 return nb::make_tuple(block.shape.size(), block.dst_strides.size());
               }));
}

std::shared_ptr<const Planned> plan_table(Blocks blocks, const BlockArguments& arguments,
                                          nb::handle fused) {
  const auto& [perm, from, to, strategy, dst_size, gaps] = arguments;
  const size_t count = blocks.size();
  Block block;
  blocks.perms = Perms(perm, count).for_ranks(count, [&](size_t i) {
    blocks.read(i, block);
    return block.shape.size();
  });
  PlanOptions& options = blocks.options = {to.element, strategy};
  if (!dst_size.is_none()) options.dst_size = parse_integer(dst_size, "dst_size");
  const std::string_view name = PyUnicode_Check(gaps.ptr()) ? utf8_of(gaps) : "";
  if (name != "keep" && name != "zero") {
    fail(ErrorCode::value, R"(gaps must be "keep" or "zero"; found )", gaps);
  }
  options.gaps = name == "zero" ? Gaps::zero : Gaps::keep;
  if (!fused.is_none())
    options.fused = Perms(fused, count).for_ranks(count, [](size_t) { return 0; });
  const auto shared = std::make_shared<const Blocks>(std::move(blocks));
  return std::make_shared<PlannedBlocks>(shared->plan(from.element), from, to, shared);
}

std::shared_ptr<const Planned> plan_as_given(Blocks blocks, BlockArguments arguments) {
  check_conversion(arguments.src_dtype, arguments.dst_dtype, 0);
  const nb::object split = split_perm(arguments.perm, blocks);
  const nb::object perm = split[0], fused = split[1];
  arguments.perm = perm;
  return plan_table(std::move(blocks), arguments, fused);
}

}  // namespace

std::shared_ptr<const Planned> plan_blocks(nb::handle blocks, const BlockArguments& arguments) {
  return plan_as_given({BlockTable(blocks)}, arguments);
}

std::shared_ptr<const Planned> plan_groups(nb::handle words, const BlockArguments& arguments) {
  return plan_as_given({read_groups(words)}, arguments);
}

std::shared_ptr<const Planned> replan_blocks(const nb::dict& arguments) {
  const auto get = [&](const char* key) { return arguments.attr("get")(key); };
  const nb::object gaps = arguments.attr("get")("gaps", "keep");
  std::shared_ptr<const Planned> planned = plan_table(
      arguments.contains("groups")
          ? Blocks{read_groups(get("groups"))}
          : Blocks{BlockTable::from_bytes(nb::cast<nb::bytes>(get("blocks")))},
      {nb::object(arguments["perm"]), parse_stored_dtype(nb::object(arguments["src_dtype"])),
       parse_stored_dtype(nb::object(arguments["dtype"])),
       strategy_named(utf8_of(nb::object(arguments["strategy"]))), get("dst_size"), gaps},
      get("fused"));
  for (int left = nb::cast<int>(arguments.attr("get")("inversions", 0)); left > 0; --left) {
    planned = planned->inverse();
  }
  return planned;
}

}  // namespace restride::python
