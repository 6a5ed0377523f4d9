#include "engine/watch.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <mutex>
#include <set>
#include <utility>

#include "plan/hazards.h"

namespace restride {

// The waiting watches by first address, in one set for each power of two of their length. A write
// then looks only at those that start inside it, or less than that length before it.
struct Watch::Registry {
  using Entry = std::pair<uint64_t, Watch*>;

  static Registry& instance() {
    // Never destroyed: tensors may outlive static objects.
    static Registry* const registry = [] {
      const auto unlock = [] { instance().mutex.unlock(); };
      auto* const created = new Registry;
      pthread_atfork([] { instance().mutex.lock(); }, unlock, unlock);
      return created;
    }();
    return *registry;
  }

  static int class_of(const Region& region) { return std::bit_width(region.end() - region.begin); }

  void mark(const Region& written) {
    const uint64_t end = written.end();
    for (uint64_t left = used_classes; left != 0; left &= left - 1) {
      const int size_class = std::countr_zero(left);
      std::set<Entry>& entries = classes[size_class];
      const uint64_t from = written.begin - std::min(written.begin, uint64_t{1} << size_class);
      auto entry = entries.lower_bound({from, nullptr});
      while (entry != entries.end() && entry->first < end) {
        Watch& watch = *(entry++)->second;
        int64_t budget = max_overlap_steps;
        if (watch.region_.end() > written.begin &&
            overlap(watch.region_, written, budget) != Overlap::no) {
          watch.written_ = true;
          remove(watch);
        }
      }
    }
  }

  void insert(Watch& watch) {
    const int size_class = class_of(watch.region_);
    classes[size_class].emplace(watch.region_.begin, &watch);
    used_classes |= uint64_t{1} << size_class;
    ++waiting_;
  }

  void remove(Watch& watch) {
    const int size_class = class_of(watch.region_);
    waiting_ -= classes[size_class].erase({watch.region_.begin, &watch});
    if (classes[size_class].empty()) used_classes &= ~(uint64_t{1} << size_class);
  }

  std::mutex mutex;
  std::array<std::set<Entry>, 64> classes;
  uint64_t used_classes = 0;  ///< A bit for each set that is not empty.
};

Watch::Watch(const View& view) : region_(region_of(view)) {
  if (region_.width == 0) return;
  Registry& registry = Registry::instance();
  const std::lock_guard lock(registry.mutex);
  registry.insert(*this);
}

Watch::~Watch() {
  if (region_.width == 0) return;
  Registry& registry = Registry::instance();
  const std::lock_guard lock(registry.mutex);
  registry.remove(*this);
}

void Watch::note_write(const View& view) {
  if (waiting_.load(std::memory_order_relaxed) == 0) return;
  const Region region = region_of(view);
  if (region.width == 0) return;
  Registry& registry = Registry::instance();
  const std::lock_guard lock(registry.mutex);
  registry.mark(region);
}

void Watch::mark_overlapped(const Batch& batch, Buffers buffers) {
  Registry& registry = Registry::instance();
  const std::lock_guard lock(registry.mutex);
  for (size_t i = 0; i < batch.items.size(); ++i) {
    if (batch.recipe_of(i).count != 0) registry.mark(dst_region(batch, buffers, i));
  }
}

}  // namespace restride
