#include "restride/sum.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "engine/addresses.h"
#include "engine/backends.h"
#include "engine/profile.h"
#include "engine/watch.h"
#include "plan/sums.h"
#include "restride/copy.h"

namespace restride {
namespace {

// Each thread keeps the plans of so many sums, if they have no more terms than this.
constexpr size_t most_plans = 32;
constexpr size_t most_kept_terms = 16;

class PlannedSum {
 public:
  PlannedSum(std::span<const Term> terms, const View& dst)
      : batch(describe_sum(terms, dst)),
        program(backend_for(dst.device).compile(batch, Strategy::automatic)),
        terms_(terms.begin(), terms.end()),
        dst_(dst),
        aliases_(aliases_of(terms, dst)) {}

  bool serves(std::span<const Term> terms, const View& dst, std::span<const size_t> aliases) const {
    const auto are_alike = [](const Term& a, const Term& b) {
      // Zeros of different signs give different products.
      return std::memcmp(&a.coefficient, &b.coefficient, sizeof a.coefficient) == 0 &&  // NOLINT
             a.perm == b.perm && same_tensor(a.tensor.layout, b.tensor.layout);
    };
    return dst.device == dst_.device && same_tensor(dst.layout, dst_.layout) &&
           std::ranges::equal(terms, terms_, are_alike) && std::ranges::equal(aliases, aliases_);
  }

  const Batch batch;
  const std::unique_ptr<Program> program;

 private:
  std::vector<Term> terms_;  // Their addresses are out of date.
  View dst_;
  SmallVector<size_t, 8> aliases_;
};

// A destructor that runs after this thread's plans are gone may still add tensors.
thread_local bool are_plans_gone = false;

struct RecentPlans {
  ~RecentPlans() { are_plans_gone = true; }

  std::vector<std::shared_ptr<const PlannedSum>> plans;  // The most recently used first.
};

std::shared_ptr<const PlannedSum> plan_for(std::span<const Term> terms, const View& dst) {
  if (are_plans_gone || terms.size() > most_kept_terms) {
    return std::make_shared<const PlannedSum>(terms, dst);
  }
  thread_local RecentPlans recent;
  auto& plans = recent.plans;
  const SmallVector<size_t, 8> aliases = aliases_of(terms, dst);
  auto found = std::ranges::find_if(
      plans, [&](const auto& plan) { return plan->serves(terms, dst, aliases); });
  if (found == plans.end()) {
    auto made = std::make_shared<const PlannedSum>(terms, dst);
    if (plans.size() == most_plans) plans.pop_back();
    found = plans.insert(plans.end(), std::move(made));
  }
  std::rotate(plans.begin(), found, found + 1);
  return plans.front();
}

// The sum is kept as it was computed, so the second pass rounds as one pass would have.
void sum_through_temporary(std::span<const Term> terms, const View& dst, const Batch& batch,
                           const RunOptions& options) {
  const Layout layout = Layout::contiguous(dst.layout.shape, batch.sums->computed);
  const std::shared_ptr<void> memory =
      backend_for(dst.device).allocate(layout.count() * layout.element.size, options.stream);
  const View sum(memory.get(), layout, dst.device);
  permute_sum(terms, sum, {.conj = options.conj, .stream = options.stream});
  foreach_copy({&dst, 1}, {&sum, 1}, {options.alpha, options.beta, false, options.stream});
}

}  // namespace

void permute_sum(std::span<const Term> terms, const View& dst, const RunOptions& options) {
  if (options.values != nullptr && changes_values(*options.values)) {
    fail(ErrorCode::value, "a sum takes no scale, shift, rounding or saturate");
  }
  std::vector<View> srcs(terms.size());
  std::ranges::transform(terms, srcs.begin(), &Term::tensor);
  const Device device = common_device(srcs, {&dst, 1});
  const std::shared_ptr<const PlannedSum> plan = plan_for(terms, dst);
  const Batch& batch = plan->batch;
  check_scalars(batch, options);
  const Addresses addresses(srcs, {&dst, 1}, nullptr);
  Buffers buffers = addresses.buffers();
  const SumHazard hazard =
      find_sum_hazard(batch, buffers, backend_for(device).room().moves_in_place);
  if (hazard == SumHazard::overwritten) return sum_through_temporary(terms, dst, batch, options);
  buffers.in_place = hazard == SumHazard::in_place;
  Watch::note_writes(batch, buffers);
  count_pass(batch, options, plan->program->run(buffers, options));
}

}  // namespace restride
