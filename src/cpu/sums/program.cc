#include "cpu/sums/program.h"

#include <algorithm>
#include <ranges>

#include "cpu/lazy.h"
#include "cpu/shared_run.h"
#include "cpu/sums/adder.h"
#include "cpu/survey.h"
#include "restride/detail/message.h"

namespace restride::cpu {
namespace {

// All that is chosen for a batch.
struct Way {
  bool operator==(const Way&) const = default;

  int64_t tile_bytes;
  Policy policy;
};

std::string words_for(Way way) {
  return concat("tiles of up to ", way.tile_bytes, " bytes, ", name_of(way.policy));
}

// What the batch takes in a cache.
int64_t touched_bytes(const Batch& batch, const Sums& sums) {
  int64_t bytes = batch.dst_bytes;
  for (const Sums::Group& group : sums.groups) {
    for (const Sums::Block& source : sums.sources_of(group)) {
      if (!source.is_image) bytes += group.count * source.element.size;
    }
  }
  return bytes;
}

template <class Test>
bool all_blocks(const Sums& sums, Test test) {
  return std::ranges::all_of(sums.sources, test, &Sums::Block::element) &&
         std::ranges::all_of(sums.destinations, test, &Sums::Block::element);
}

// That of all the blocks, if the kernel takes it as it is.
DType slot_dtype(const Sums& sums, const Kernels& kernels) {
  if (sums.destinations.empty()) return sums.computed;
  const DType dtype = sums.destinations[0].element.dtype;
  const bool suits = kernels.add_terms[dtype] != nullptr &&
                     all_blocks(sums, [dtype](Element each) { return each == Element(dtype); });
  return suits ? dtype : sums.computed;
}

bool has_factors(const RunOptions& options) {
  return !options.alpha.shared() || !options.beta.shared() ||
         is_scaled(options.alpha[0], options.beta[0]);
}

Way usual_way(const Batch& batch, DType dtype, const Settings& settings) {
  const Tuning& tuning = *settings.tuning;
  const int64_t bytes = touched_bytes(batch, *batch.sums);
  const bool are_large = batch.dst_bytes >= std::ssize(batch.items) * tuning.machine.l1.bytes;
  // The hardware's prefetcher follows a few single runs better by itself, unless they wait while
  // others are converted.
  const Sums& sums = *batch.sums;
  const auto is_one_loop = [](const Sums::Group& group) { return group.extents.size() == 1; };
  const bool is_flat = are_large && std::ranges::all_of(sums.groups, is_one_loop) &&
                       all_blocks(sums, [dtype](Element each) { return each.dtype == dtype; });
  return {tuning.sum_tile_bytes,
          {settings.forcing.prefetch.value_or(tuning.is_far(bytes) && !is_flat),
           settings.forcing.stream.value_or(are_large && !tuning.keeps(bytes, 4))}};
}

bool has_aligned_strides(const Batch& batch) {
  return std::ranges::all_of(batch.recipes, [](const Recipe& recipe) {
    return has_aligned_dst_strides(recipe.loops, recipe.dst.size);
  });
}

Schedule schedule_of(const Sums& sums, const Tuning& tuning) {
  std::vector<int64_t> cost_before{0};
  double cost = 0;
  for (const Sums::Group& group : sums.groups) {
    const auto blocks = static_cast<double>(group.source_count + group.item_count);
    const auto terms = static_cast<double>(sums.first_terms[group.first_item + group.item_count] -
                                           sums.first_terms[group.first_item]);
    const double bytes = static_cast<double>(group.count) * size_of(sums.computed);
    cost += blocks * (2 * bytes + static_cast<double>(tuning.item_bytes)) + terms * bytes / 4;
    cost_before.push_back(static_cast<int64_t>(std::min(cost, 0x1p62)));
  }
  return Schedule(std::move(cost_before));
}

class SumProgram final : public Program {
 public:
  SumProgram(const Batch& batch, const Settings& settings, DType dtype, Way way)
      : batch_(batch),
        settings_(settings),
        way_{way.tile_bytes,
             {way.policy.prefetch,
              way.policy.stream && settings.kernels->can_stream() && has_aligned_strides(batch)}},
        cuts_(*batch.sums, dtype, way.tile_bytes, *settings.tuning),
        schedule_(schedule_of(*batch.sums, *settings.tuning)) {}

  ~SumProgram() override {
    for (Lazy<Transfers>& each : transfers_) each.destroy();
    widened_.destroy();
  }

  int run(Buffers buffers, const RunOptions& options) const override {
    if (batch_.dst_bytes == 0) return 0;
    const Tuning& tuning = *settings_.tuning;
    run_job(serving(options).job_for(buffers, options), schedule_, threads_for(schedule_, tuning),
            tuning);
    return 0;
  }

  void prepare(const RunOptions& options) const override {
    void* const aligned = nullptr;
    if (batch_.dst_bytes != 0)
      workspace_for(serving(options).job_for({{}, {&aligned, 1}}, options));
  }

  size_t held_bytes() const override {
    size_t bytes = (cuts_.reads.items.size() + cuts_.writes.items.size()) * sizeof(Item);
    for (const Lazy<Transfers>& each : transfers_) {
      if (const Transfers* const made = each.peek()) bytes += made->held_bytes();
    }
    const SumProgram* const widened = widened_.peek();
    return bytes + (widened != nullptr ? widened->held_bytes() : 0);
  }

  std::string explain() const override {
    const Sums& sums = *batch_.sums;
    return concat("simd: ", settings_.kernels->name,
                  "\nthreads: ", threads_for(schedule_, *settings_.tuning), "\nlaunches: 0\n",
                  "sums: ", sums.terms.size(), " terms of ", sums.sources.size(), " sources, in ",
                  name_of(sums.computed), "\n    ", words_for(way_),
                  "\n    each source's tile is gathered once, and added in the cache\n");
  }

  std::vector<Alternative> alternatives() const override {
    std::vector<Alternative> all;
    for (const int64_t tile_bytes : {way_.tile_bytes, way_.tile_bytes / 2, way_.tile_bytes / 4}) {
      for (const Policy policy : {Policy{false, false}, {true, false}, {true, true}}) {
        const Way way{std::max(tile_bytes, Addition::least_bytes), policy};
        if (way == way_) continue;
        all.push_back({words_for(way), [this, way] {
                         return std::make_unique<SumProgram>(batch_, settings_, cuts_.dtype, way);
                       }});
      }
    }
    return all;
  }

 private:
  enum Use : uint8_t {
    plain_reads,
    conjugated_reads,
    plain_writes,
    scaled_writes,
    streamed_writes
  };

  // Alpha and beta apply before the sum is rounded, so they need slots of its own dtype.
  const SumProgram& serving(const RunOptions& options) const {
    const DType computed = batch_.sums->computed;
    if (cuts_.dtype == computed || !has_factors(options)) return *this;
    return widened_.get([&] {
      return SumProgram(batch_, settings_, computed, usual_way(batch_, computed, settings_));
    });
  }

  const Transfers& transfers(Use use) const {
    return transfers_[use].get([&] {
      const bool reads = use < plain_writes;
      return Transfers(reads ? cuts_.reads : cuts_.writes,
                       reads ? &Loop::src_stride : &Loop::dst_stride, settings_,
                       use == plain_reads || use == plain_writes ? Form::plain : Form::computed,
                       use == streamed_writes);
    });
  }

  SumJob job_for(Buffers buffers, const RunOptions& options) const {
    const bool updates = !options.beta.shared() || options.beta[0] != 0.0;
    const bool streams = way_.policy.stream && !updates && !buffers.in_place &&
                         bytes_into_line(buffers.dst[0]) % batch_.recipes[0].dst.size == 0;
    const bool conjugates = options.conj && is_complex(batch_.sums->computed);
    return {batch_,
            cuts_,
            transfers(conjugates ? conjugated_reads : plain_reads),
            transfers(streams                ? streamed_writes
                      : has_factors(options) ? scaled_writes
                                             : plain_writes),
            buffers,
            options,
            settings_,
            {way_.policy.prefetch, streams}};
  }

  const Batch& batch_;
  const Settings settings_;
  const Way way_;
  const Cuts cuts_;
  const Schedule schedule_;
  mutable Lazy<Transfers> transfers_[streamed_writes + 1];
  mutable Lazy<SumProgram> widened_;
};

}  // namespace

std::unique_ptr<Program> make_sum_program(const Batch& batch, const Settings& settings) {
  const DType dtype = slot_dtype(*batch.sums, *settings.kernels);
  return std::make_unique<SumProgram>(batch, settings, dtype, usual_way(batch, dtype, settings));
}

}  // namespace restride::cpu
