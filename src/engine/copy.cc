#include "restride/copy.h"

#include <algorithm>
#include <vector>

#include "engine/checks.h"
#include "engine/plan_state.h"

namespace restride {

// The plans of one thread's recent one-shot calls. Being per thread, it needs no lock.
class PlanCache {
 public:
  enum class Call : uint8_t { permute_fresh, permute, copy };

  struct Request {
    Call call;
    std::span<const View> srcs;
    std::span<const View> dsts;
    const Permutations& perms;
    std::optional<Element> dtype;
  };

  static Plan plan_for(const Request& request) {
    std::unique_ptr<Entry> uncached;
    return entry_for(request, uncached).plan;
  }

  static void run(const Request& request, const RunOptions& options) {
    std::unique_ptr<Entry> uncached;
    Entry& entry = entry_for(request, uncached);
    entry.plan.state_->run_matched(request.srcs, request.dsts, options, &entry.known);
  }

  ~PlanCache() { gone_ = true; }

 private:
  static constexpr size_t max_plans = 16;
  static constexpr size_t max_bytes = size_t{64} << 20;

  struct Entry {
    Call call;
    Permutations perms;
    std::optional<Element> dtype;
    Plan plan;
    size_t bytes;
    KnownApart known;
  };

  explicit PlanCache(bool& gone) : gone_(gone) {}

  // If the cache does not keep the entry, `uncached` owns it.
  static Entry& entry_for(const Request& request, std::unique_ptr<Entry>& uncached) {
    // A destructor that runs after this thread's cache is gone may still copy tensors.
    thread_local bool gone = false;
    if (gone) return *(uncached = new_entry(request));
    thread_local PlanCache cache(gone);
    Entry* const found = cache.find(request);
    return found != nullptr ? *found : cache.add(request, uncached);
  }

  static std::unique_ptr<Entry> new_entry(const Request& request) {
    const Plan plan = build(request);
    const size_t bytes = bytes_of(plan.state_->description, request.perms);
    return std::make_unique<Entry>(
        Entry{request.call, request.perms, request.dtype, plan, bytes, {}});
  }

  static Plan build(const Request& request) {
    if (request.call == Call::copy) return Plan::copy(request.srcs, request.dsts);
    if (request.call == Call::permute) {
      return Plan::permute(request.srcs, request.perms, request.dsts);
    }
    return Plan::permute(request.srcs, request.perms, {.dtype = request.dtype});
  }

  static bool serves(const Entry& entry, const Request& request) {
    const Description& description = entry.plan.state_->description;
    const size_t count = description.tensor_count();
    const bool fresh = request.call == Call::permute_fresh;
    if (entry.call != request.call || request.srcs.size() != count ||
        (!fresh && request.dsts.size() != count) || entry.dtype != request.dtype) {
      return false;
    }
    for (size_t i = 0; i < count; ++i) {
      const Signature& signature = description.signature_of(i);
      if (!same_tensor(request.srcs[i].layout, signature.src)) return false;
      if (!fresh && !same_tensor(request.dsts[i].layout, signature.dst)) return false;
    }
    return entry.perms == request.perms;
  }

  // Roughly, with room for what a back end keeps for each item and recipe.
  static size_t bytes_of(const Description& description, const Permutations& perms) {
    return description.batch.items.size() * (2 * sizeof(Item) + 2 * sizeof(void*)) +
           description.batch.recipes.size() * 4 * sizeof(Recipe) +
           description.signatures.size() * sizeof(Signature) + perms.size() * sizeof(Dims);
  }

  Entry* find(const Request& request) {
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      if (!serves(**entry, request)) continue;
      if (entry != entries_.begin()) std::rotate(entries_.begin(), entry, entry + 1);
      return entries_.front().get();
    }
    return nullptr;
  }

  [[gnu::noinline]] Entry& add(const Request& request, std::unique_ptr<Entry>& uncached) {
    uncached = new_entry(request);
    if (uncached->bytes > max_bytes) return *uncached;
    entries_.insert(entries_.begin(), std::move(uncached));
    bytes_ += entries_.front()->bytes;
    for (; entries_.size() > max_plans || bytes_ > max_bytes; entries_.pop_back()) {
      bytes_ -= entries_.back()->bytes;
    }
    return *entries_.front();
  }

  std::vector<std::unique_ptr<Entry>> entries_;  // The most recently used first.
  size_t bytes_ = 0;
  bool& gone_;
};

void batched_permute(std::span<const View> srcs, const Permutations& perms,
                     std::span<const View> dsts, const RunOptions& options) {
  PlanCache::run({PlanCache::Call::permute, srcs, dsts, perms, std::nullopt}, options);
}

void foreach_copy(std::span<const View> dsts, std::span<const View> srcs,
                  const RunOptions& options) {
  PlanCache::run({PlanCache::Call::copy, srcs, dsts, {}, std::nullopt}, options);
}

Plan cached_permute_plan(std::span<const View> srcs, const Permutations& perms,
                         std::optional<Element> dtype) {
  return PlanCache::plan_for({PlanCache::Call::permute_fresh, srcs, {}, perms, dtype});
}

}  // namespace restride
