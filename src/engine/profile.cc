#include "engine/profile.h"

#include <atomic>

#include "restride/runtime.h"

namespace restride {
namespace {

std::atomic<int> open_profiles{0};
std::atomic<int64_t> total_copies{0};
std::atomic<int64_t> total_launches{0};
std::atomic<int64_t> total_bytes{0};

Profile::Counts totals() noexcept { return {total_copies, total_launches, total_bytes}; }

}  // namespace

void count_pass(const Batch& batch, const RunOptions& options, int launches) noexcept {
  if (open_profiles.load(std::memory_order_relaxed) == 0 || batch.dst_bytes == 0) return;
  int64_t bytes = batch.src_bytes + batch.dst_bytes;
  for (size_t i = 0; i < batch.items.size(); ++i) {
    if (options.beta[i] != 0.0) bytes += batch.recipe_of(i).count * batch.recipe_of(i).dst.size;
  }
  total_launches += launches;
  count_pass(bytes);
}

void count_pass(int64_t bytes) noexcept {
  if (open_profiles.load(std::memory_order_relaxed) == 0) return;
  total_copies += 1;
  total_bytes += bytes;
}

Profile::Profile() noexcept : start_(totals()) { ++open_profiles; }

Profile::Counts Profile::counts() const noexcept {
  const Counts end = end_.value_or(totals());
  return {end.copies - start_.copies, end.launches - start_.launches, end.bytes - start_.bytes};
}

void Profile::stop() noexcept {
  if (end_) return;
  end_ = totals();
  --open_profiles;
}

}  // namespace restride
