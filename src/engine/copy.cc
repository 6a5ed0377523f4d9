#include "restride/copy.h"

#include <algorithm>
#include <bit>
#include <list>
#include <unordered_map>

#include "core/hash.h"
#include "engine/checks.h"
#include "engine/plan_state.h"
#include "engine/profile.h"
#include "engine/unplanned.h"
#include "restride/detail/small.h"

namespace restride {
namespace {

// All that the cache holds for a plan, but for its programs.
size_t bytes_of(const Description& description, const Permutations& perms) {
  size_t bytes = held_bytes(description) + description.batch.items.size() * 2 * sizeof(void*);
  for (size_t i = 0; i < perms.size(); ++i) bytes += sizeof(Dims) + heap_bytes(perms[i]);
  return bytes;
}

}  // namespace

// The plans of one thread's recent one-shot calls. Being per thread, it needs no lock.
class PlanCache {
 public:
  enum class Call : uint8_t { permute_fresh, permute, copy };

  struct Request {
    Call call;
    std::span<const View> srcs;
    std::span<const View> dsts;
    const Permutations* perms;  // Null for a copy.
    const Element* dtype;       // Null unless fresh results are converted.
  };

  static Plan plan_for(const Request& request) {
    return with_entry(request, [](const Entry& entry) { return entry.plan; });
  }

  static void run(const Request& request, const RunOptions& options) {
    if (options.values != nullptr) [[unlikely]]
      return plan_for(request).run(request.srcs, request.dsts, options);
    with_entry(request, [&](Entry& entry) {
      entry.plan.state_->run_matched(request.srcs, request.dsts, options, nullptr, &entry.known);
    });
  }

  // For a request that can go unplanned, and so needs no more checks once it has a plan.
  static void run_small(const Request& request, const RunOptions& options,
                        const detail::Allocate& allocate) {
    const View& src = request.srcs[0];
    if (transpose_unplanned(src, (*request.perms)[0], allocate)) return;
    PlanCache* const cache = own_.cache;
    Entry* const entry = cache != nullptr ? cache->find(request) : nullptr;
    if (entry != nullptr) entry->is_passing = false;
    if (entry == nullptr && cache != nullptr && cache->is_crowded()) {
      return permute_unplanned(src, (*request.perms)[0], allocate);
    }
    // A copy, since allocating may run a finalizer that makes calls of its own.
    const Plan plan = entry != nullptr ? entry->plan : plan_for(request);
    const Description& description = plan.state_->description;
    const void* const from = src.data;
    void* const to = allocate(description.signatures[0].dst.shape);
    const int launches = plan.state_->program(src.device).run({{&from, 1}, {&to, 1}}, options);
    count_pass(description.batch, options, launches);
  }

  // Most shapes that are not here then find an empty bucket.
  PlanCache() { by_hash_.max_load_factor(0.25); }
  ~PlanCache() { own_ = {nullptr, true}; }

 private:
  static constexpr size_t max_plans = 1024;
  // A plan that has waited for so many changes of plan is taken to be of no more use.
  static constexpr uint64_t stale_turns = 4 * max_plans;
  static constexpr size_t max_bytes = size_t{64} << 20;
  // A program makes its tables as it runs. Until then, a recipe is taken to need this much.
  static constexpr size_t guessed_table_bytes = 4 << 10;

  struct Entry {
    Call call;
    Permutations perms;
    std::optional<Element> dtype;
    Plan plan;
    size_t plan_bytes;
    size_t program_bytes;
    uint64_t hash = 0;
    uint32_t turns = 0;  // The times that it has left the front.
    uint64_t last_turn = 0;
    // For one tensor, and used just once. Not while it runs: a lent pool may make calls meanwhile.
    bool is_passing = false;
    KnownApart known = {};
  };
  using Entries = std::list<Entry>;

  // A destructor that runs after this thread's cache is gone may still copy tensors.
  struct Own {
    PlanCache* cache;
    bool is_gone;
  };

  template <class Use>
  static auto with_entry(const Request& request, Use use) -> std::invoke_result_t<Use, Entry&> {
    if (PlanCache* const cache = own_.cache; cache != nullptr) [[likely]] {
      if (Entry* const entry = cache->find(request)) {
        entry->is_passing = false;
        return use(*entry);
      }
    }
    Entries uncached;
    const struct FirstUse {
      ~FirstUse() { entry.is_passing = entry.plan.size() == 1; }
      Entry& entry;
    } first{add(request, uncached)};
    return use(first.entry);
  }

  static Entry new_entry(const Request& request) {
    const Permutations perms = request.perms != nullptr ? *request.perms : Permutations();
    const auto dtype = request.dtype != nullptr ? std::optional(*request.dtype) : std::nullopt;
    const Plan plan = request.call == Call::copy ? Plan::copy(request.srcs, request.dsts)
                      : request.call == Call::permute
                          ? Plan::permute(request.srcs, perms, request.dsts)
                          : Plan::permute(request.srcs, perms, {.dtype = dtype});
    const Description& description = plan.state_->description;
    const size_t tables = description.batch.recipes.size() * guessed_table_bytes;
    return {request.call,
            perms,
            dtype,
            plan,
            bytes_of(description, perms),
            std::min(tables, max_bytes / 2)};
  }

  static bool serves(const Entry& entry, const Request& request) {
    const Description& description = entry.plan.state_->description;
    const size_t count = description.tensor_count();
    const bool fresh = request.call == Call::permute_fresh;
    if (entry.call != request.call || request.srcs.size() != count ||
        (!fresh && request.dsts.size() != count) ||
        (request.dtype != nullptr ? entry.dtype != *request.dtype : entry.dtype.has_value())) {
      return false;
    }
    for (size_t i = 0; i < count; ++i) {
      const Signature& signature = description.signature_of(i);
      if (!same_tensor(request.srcs[i].layout, signature.src)) return false;
      if (!fresh && !same_tensor(request.dsts[i].layout, signature.dst)) return false;
    }
    return request.perms == nullptr || entry.perms == *request.perms;
  }

  static uint64_t hash_of(const Request& request) {
    Hash hash;
    for (const std::span<const View> side : {request.srcs, request.dsts}) {
      for (const View& view : side) {
        const Layout& layout = view.layout;
        hash.add(std::bit_cast<uint64_t>(layout.element));
        // The layout is not checked yet.
        for (size_t k = 0; k < std::min(layout.shape.size(), layout.byte_strides.size()); ++k) {
          hash.add(layout.shape[k] ^ (layout.shape[k] > 1 ? layout.byte_strides[k] << 24 : 0));
        }
      }
    }
    for (size_t i = 0; request.perms != nullptr && i < request.perms->size(); ++i) {
      for (const int64_t axis : (*request.perms)[i]) hash.add(axis);
    }
    return hash.value();
  }

  // Brings it to the front.
  [[gnu::always_inline]] Entry* find(const Request& request) {
    if (entries_.empty()) return nullptr;
    return serves(entries_.front(), request) ? &entries_.front() : find_by_hash(request);
  }

  [[gnu::noinline]] Entry* find_by_hash(const Request& request) {
    weigh(entries_.front());
    entries_.front().last_turn = ++turn_;
    const uint64_t hash = hash_of(request);
    for (auto found = by_hash_.find(hash); found != by_hash_.end() && found->first == hash;
         ++found) {
      if (!serves(*found->second, request)) continue;
      entries_.splice(entries_.begin(), entries_, found->second);
      trim();
      return &entries_.front();
    }
    return nullptr;
  }

  // If the cache does not keep the entry, `uncached` does.
  [[gnu::noinline]] static Entry& add(const Request& request, Entries& uncached) {
    Entry& entry = uncached.emplace_back(new_entry(request));
    if (own_.is_gone || entry.plan_bytes > max_bytes) return entry;
    thread_local PlanCache cache;
    own_.cache = &cache;
    entry.hash = hash_of(request);
    cache.make_room();
    cache.by_hash_.emplace(entry.hash, uncached.begin());
    cache.entries_.splice(cache.entries_.begin(), uncached);
    cache.bytes_ += entry.plan_bytes + entry.program_bytes;
    cache.trim();
    return entry;
  }

  // With more shapes in turn than there is room for, dropping the oldest would drop each just
  // before it is needed. So until that one is stale, a passing plan gives its place to the next.
  void make_room() {
    if (entries_.size() < max_plans) return;
    drop(entries_.front().is_passing && is_crowded() ? entries_.begin() : --entries_.end());
  }

  bool is_crowded() const {
    return entries_.size() >= max_plans && turn_ - entries_.back().last_turn < stale_turns;
  }

  void trim() {
    while (bytes_ > max_bytes && entries_.size() > 1) drop(--entries_.end());
  }

  // Its first run makes most of its tables, and later ones seldom add any.
  void weigh(Entry& entry) {
    if (entry.turns++ % 8 != 0 && entry.program_bytes < max_bytes / max_plans) return;
    bytes_ -= entry.program_bytes;
    entry.program_bytes = entry.plan.state_->program_bytes();
    bytes_ += entry.program_bytes;
  }

  void drop(Entries::iterator entry) {
    auto found = by_hash_.equal_range(entry->hash).first;
    while (found->second != entry) ++found;
    by_hash_.erase(found);
    bytes_ -= entry->plan_bytes + entry->program_bytes;
    entries_.erase(entry);
  }

  Entries entries_;  // The most recently used first.
  std::unordered_multimap<uint64_t, Entries::iterator> by_hash_;
  size_t bytes_ = 0;
  uint64_t turn_ = 0;
  static inline thread_local Own own_ = {};
};

void batched_permute(std::span<const View> srcs, const Permutations& perms,
                     std::span<const View> dsts, const RunOptions& options) {
  PlanCache::run({PlanCache::Call::permute, srcs, dsts, &perms, nullptr}, options);
}

void foreach_copy(std::span<const View> dsts, std::span<const View> srcs,
                  const RunOptions& options) {
  PlanCache::run({PlanCache::Call::copy, srcs, dsts, nullptr, nullptr}, options);
}

Plan cached_permute_plan(std::span<const View> srcs, const Permutations& perms,
                         std::optional<Element> dtype) {
  return PlanCache::plan_for(
      {PlanCache::Call::permute_fresh, srcs, {}, &perms, dtype ? &*dtype : nullptr});
}

void detail::permute_small(const View& src, const Permutations& perm, const RunOptions& options,
                           const Allocate& allocate) {
  const PlanCache::Request request{PlanCache::Call::permute_fresh, {&src, 1}, {}, &perm, nullptr};
  if (can_go_unplanned(src, perm, options)) return PlanCache::run_small(request, options, allocate);
  const Plan plan = PlanCache::plan_for(request);
  void* const dst = allocate(plan.dst_layout(0).shape);
  plan.run_fresh({&src, 1}, {&dst, 1}, options);
}

}  // namespace restride
