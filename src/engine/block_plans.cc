// What plans over blocks and groups do besides their copies: sums, gaps and the way back.
#include <utility>

#include "engine/addresses.h"
#include "engine/backends.h"
#include "engine/plan_state.h"
#include "engine/profile.h"
#include "engine/watch.h"
#include "plan/blocks.h"
#include "plan/gaps.h"
#include "plan/inverse.h"
#include "plan/sums.h"
#include "restride/copy.h"

namespace restride {
namespace {

constexpr size_t most_clearings = 8;

Scalars for_each_item(const Sums& sums, const Scalars& scalars, const char* name) {
  if (scalars.shared()) return scalars;
  if (scalars.size() != sums.groups.size()) {
    fail(ErrorCode::value, name, " has ", scalars.size(), " values for ", sums.groups.size(),
         " groups; expected one for all, or one for each");
  }
  std::vector<std::complex<double>> each;
  for (size_t i = 0; i < scalars.size(); ++i) {
    each.insert(each.end(), sums.groups[i].item_count, scalars[i]);
  }
  return each;
}

}  // namespace

bool are_buffers_apart(const Description& description, Buffers buffers) {
  const Signature& flat = description.signature_of(0);
  const auto src = reinterpret_cast<uintptr_t>(buffers.src[0]);
  const auto dst = reinterpret_cast<uintptr_t>(buffers.dst[0]);
  return src + flat.src.count() * flat.src.element.size <= dst ||
         dst + flat.dst.count() * flat.dst.element.size <= src;
}

struct Plan::State::Clearing {
  Clearing(const Batch& blocks, const View& dst)
      : device(dst.device),
        length(dst.layout.count()),
        batch(gaps_of(blocks, dst.layout)),
        program(backend_for(device).compile(batch, Strategy::automatic)) {}

  void run(void* dst, Stream stream) const {
    const void* const zero = backend_for(device).zero();
    const RunOptions plain{.stream = stream};
    const Buffers buffers{{&zero, 1}, {&dst, 1}};
    Watch::note_writes(batch, buffers);
    count_pass(batch, plain, program->run(buffers, plain));
  }

  Device device;
  int64_t length;
  Batch batch;
  std::unique_ptr<Program> program;
};

std::shared_ptr<const Plan::State::Clearing> Plan::State::clearing_for(const View& dst) const {
  return clearings_.find_or_make(
      most_clearings,
      [&](const auto& each) {
        return each->device == dst.device && each->length == dst.layout.count();
      },
      [&] { return std::make_shared<const Clearing>(description.batch, dst); });
}

void Plan::State::run_blocks(const View& src, const View& dst, const RunOptions& options,
                             Gaps gaps) const {
  std::shared_ptr<const Clearing> clearing;
  if (gaps == Gaps::zero) {
    common_device({&src, 1}, {&dst, 1});
    clearing = clearing_for(dst);
    if (clearing->batch.items.empty()) clearing = nullptr;
  }
  if (clearing != nullptr) clearing->program->prepare({});
  description.batch.sums != nullptr ? run_sums(src, dst, options)
                                    : run_copies({&src, 1}, {&dst, 1}, options);
  // Last, since a source may lie there.
  if (clearing != nullptr) clearing->run(dst.data, options.stream);
}

void Plan::State::run_sums(const View& src, const View& dst, const RunOptions& given) const {
  const Batch& batch = description.batch;
  const Device device = common_device({&src, 1}, {&dst, 1});
  const RunOptions options{for_each_item(*batch.sums, given.alpha, "alpha"),
                           for_each_item(*batch.sums, given.beta, "beta"), given.conj,
                           given.stream};
  check_scalars(batch, options);
  const Addresses addresses({&src, 1}, {&dst, 1}, nullptr);
  Buffers buffers = addresses.buffers();
  Backend& backend = backend_for(device);
  const SumHazard hazard = are_buffers_apart(description, buffers)
                               ? SumHazard::none
                               : find_sum_hazard(batch, buffers, backend.room().moves_in_place);
  buffers.in_place = hazard == SumHazard::in_place;
  std::shared_ptr<void> temporary;
  const void* saved = nullptr;
  if (hazard == SumHazard::overwritten) {
    const int64_t length = std::min(src.layout.count(), description.signature_of(0).src.count());
    const Layout bytes = Layout::contiguous({length * src.layout.element.size}, DType::uint8);
    temporary = backend.allocate(bytes.count(), options.stream);
    permute_copy({src.data, bytes, device}, {0}, {temporary.get(), bytes, device},
                 {.stream = options.stream});
    saved = temporary.get();
    buffers.src = {&saved, 1};
  }
  Watch::note_writes(batch, buffers);
  count_pass(batch, options, program(device).run(buffers, options));
}

Plan Plan::from_blocks(std::span<const Block> blocks, const Permutations& perms, Element src_dtype,
                       const PlanOptions& options) {
  const auto read = [blocks](size_t i, Block& block) { block = blocks[i]; };
  return from_blocks(blocks.size(), read, perms, src_dtype, options);
}

Plan Plan::from_blocks(size_t count, const std::function<void(size_t, Block&)>& read,
                       const Permutations& perms, Element src_dtype, const PlanOptions& options) {
  return Plan(std::make_shared<State>(describe_blocks(count, read, perms, src_dtype, options),
                                      options.strategy, Device{}));
}

Plan Plan::from_groups(std::span<const Group> groups, const Permutations& perms, Element src_dtype,
                       const PlanOptions& options) {
  return Plan(std::make_shared<State>(describe_groups(groups, perms, src_dtype, options),
                                      options.strategy, Device{}));
}

Plan Plan::inverse() const {
  return Plan(std::make_shared<State>(describe_reversed(state_->description, Reversal::inverse),
                                      state_->strategy, state_->home));
}

Plan Plan::adjoint() const {
  return Plan(std::make_shared<State>(describe_reversed(state_->description, Reversal::adjoint),
                                      state_->strategy, state_->home));
}

}  // namespace restride
