#include "engine/watch.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <mutex>
#include <set>
#include <tuple>

#include "plan/hazards.h"

namespace restride {

namespace {

// Stands for no period: no address is so high.
constexpr uint64_t no_period = uint64_t{1} << 63;

// Of the region's strides, the one modulo which it covers the smallest share of all addresses.
uint64_t period_of(const Region& region) {
  uint64_t best = no_period;
  double least = 0.5;
  for (const Step& step : region.steps) {
    if (step.stride == 0) continue;
    const double share = static_cast<double>(width_modulo(region, step.stride)) / step.stride;
    if (share >= least) continue;
    least = share;
    best = step.stride;
  }
  return best;
}

}  // namespace

// The waiting watches, in an order that lets a write pass over those that are far from it. There is
// a set for each power of two of their length, so a write looks only at those that start inside it,
// or less than that length before it. The columns of one matrix all do, but they are apart modulo
// its rows' stride, so within a shelf the same rule holds for that residue.
struct Watch::Registry {
  struct Shelf {
    auto operator<=>(const Shelf&) const = default;

    uint64_t block;  // The first address, over the set's power of two.
    uint64_t period;
    uint64_t most_width;  // Modulo the period; a power of two.
  };
  using Entry = std::tuple<Shelf, uint64_t /* residue */, Watch*>;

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

  static Entry entry_of(Watch& watch) {
    const Region& region = watch.region_;
    const uint64_t period = period_of(region);
    return {{region.begin >> class_of(region), period, std::bit_ceil(width_modulo(region, period))},
            region.begin % period,
            &watch};
  }

  void mark(const Region& written) {
    for (uint64_t left = used_classes; left != 0; left &= left - 1) {
      const int size_class = std::countr_zero(left);
      const std::set<Entry>& entries = classes[size_class];
      const uint64_t first = std::max<uint64_t>(written.begin >> size_class, 1) - 1;
      const uint64_t last = written.end() >> size_class;
      auto next = entries.lower_bound({{first, 0, 0}, 0, nullptr});
      while (next != entries.end() && std::get<Shelf>(*next).block <= last) {
        const Shelf shelf = std::get<Shelf>(*next);
        mark_shelf(entries, shelf, written);
        next = entries.lower_bound({shelf, shelf.period, nullptr});
      }
    }
  }

  void mark_shelf(const std::set<Entry>& entries, Shelf shelf, const Region& written) {
    const auto mark_residues = [&](uint64_t from, uint64_t to) {
      auto entry = entries.lower_bound({shelf, from, nullptr});
      while (entry != entries.end() && *entry < Entry{shelf, to, nullptr}) {
        Watch& watch = *std::get<Watch*>(*entry++);
        int64_t budget = max_overlap_steps;
        if (watch.region_.end() <= written.begin || written.end() <= watch.region_.begin ||
            overlap(watch.region_, written, budget) == Overlap::no) {
          continue;
        }
        watch.written_ = true;
        remove(watch);
      }
    };
    const uint64_t period = shelf.period;
    const uint64_t width = width_modulo(written, period);
    if (width >= period || shelf.most_width >= period - width) return mark_residues(0, period);
    const uint64_t from = (written.begin % period + period - shelf.most_width) % period;
    const uint64_t to = from + shelf.most_width + width;
    mark_residues(from, to);
    if (to > period) mark_residues(0, to - period);
  }

  void insert(Watch& watch) {
    const int size_class = class_of(watch.region_);
    classes[size_class].insert(entry_of(watch));
    used_classes |= uint64_t{1} << size_class;
    ++waiting_;
  }

  void remove(Watch& watch) {
    const int size_class = class_of(watch.region_);
    waiting_ -= classes[size_class].erase(entry_of(watch));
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
