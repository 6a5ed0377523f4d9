#include "cpu/survey.h"

#include <algorithm>

#include "restride/detail/message.h"

namespace restride::cpu {

std::string name_of(Policy policy) {
  return concat(policy.prefetch ? "prefetched" : "not prefetched",
                policy.stream ? ", streaming stores" : ", cached stores");
}

std::string name_of(Option option) {
  return concat(option.method->name, ", ", name_of(option.policy));
}

std::vector<Contender> contenders(const Batch& batch, const Settings& settings, Form form) {
  if (batch.dst_bytes == 0) return {};
  const std::vector<int64_t> bytes = bytes_by_recipe(batch);
  const Chooser chooser(settings, touched_bytes(batch), form);
  const Nest nest = chooser.nest_of(batch.recipes[std::ranges::max_element(bytes) - bytes.begin()]);
  std::vector<Contender> found;
  const auto add = [&found](const Estimate& estimate) {
    std::string description = concat(name_of(estimate.option), ", ", estimate.candidate.describe());
    if (std::ranges::find(found, description, &Contender::description) != found.end()) return;
    found.push_back({forcing_of(estimate.option), std::move(description), estimate.nanoseconds});
  };
  chooser.estimate(nest, settings.forcing, size_count, add);
  std::ranges::stable_sort(found, {}, &Contender::nanoseconds);
  return found;
}

Work work_of(const Batch& batch, const Settings& settings, Form form) {
  const Choices choices(batch, settings, form);
  const Chooser chooser(settings, touched_bytes(batch), form);
  std::vector<double> items(batch.recipes.size());
  for (const Item& item : batch.items) ++items[item.recipe];
  Work total;
  for (uint32_t i = 0; i < items.size(); ++i) {
    if (choices[i].candidate == nullptr) continue;
    chooser.estimate(chooser.nest_of(batch.recipes[i]), forcing_of(choices[i].option), size_count,
                     [&](const Estimate& estimate) { total.add(estimate.work, items[i]); });
  }
  return total;
}

}  // namespace restride::cpu
