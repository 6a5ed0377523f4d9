// Many small flat copies with streaming stores, for each instruction set.
#include <algorithm>
#include <array>

#include "cpu/kernels/simd.h"
#include "cpu/memory/move_bytes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/simd_flats.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace restride::cpu::HWY_NAMESPACE {
namespace {

#if RESTRIDE_TARGET_HAS_VECTORS
#include "cpu/kernels/vectors-inl.h"

// For a prefetch, which may point anywhere.
HWY_INLINE uintptr_t address(const std::byte* start, int64_t at) {
  return reinterpret_cast<uintptr_t>(start) + at;
}

// The bytes before the destination's first whole line.
HWY_INLINE int64_t head_of(const FlatCopy& item) {
  return std::min(item.bytes, bytes_to_line(item.dst));
}

// The first and the last line are seldom whole, and get ordinary stores.
HWY_INLINE void prefetch_ends(const FlatCopy& item) {
  prefetch(address(item.dst, 0));
  prefetch(address(item.dst, item.bytes - 1));
}

HWY_INLINE void stream_item(const FlatCopy item, const FlatCopy next, int64_t ahead) {
  const auto src_at = [&](int64_t at) {
    return at < item.bytes ? address(item.src, at) : address(next.src, at - item.bytes);
  };
  prefetch_ends(next);
  int64_t at = head_of(item);
  move_few_bytes(item.dst, item.src, at);
  for (; at + line_bytes <= item.bytes; at += line_bytes) {
    // This starts the walks of the page table early, and the hardware's prefetcher on the next
    // page.
    if (address(item.src, at) % least_page < line_bytes) {
      for (int k = 0; k < 4; ++k) prefetch<Into::l2>(src_at(at + least_page) + k * line_bytes);
      prefetch<Into::l2>(address(next.dst, std::min(at, next.bytes)) | (least_page - 1));
    }
    prefetch<Into::l2>(src_at(at + ahead));
    stream_line(item.dst + at, item.src + at);
  }
  move_few_bytes(item.dst + at, item.src + at, item.bytes - at);
}

// Prefetches a list of items in order, a line's worth in each step.
class Lead {
 public:
  explicit Lead(std::span<const FlatCopy> items) : rest_(items) {}

  HWY_INLINE void step() {
    if (at_ >= end_) {
      if (rest_.empty()) return;
      const FlatCopy& item = rest_.front();
      rest_ = rest_.subspan(1);
      prefetch_ends(item);
      prefetch(address(item.src, item.bytes - 1));
      at_ = address(item.src, 0);
      end_ = at_ + item.bytes;
    }
    prefetch(at_);
    at_ += line_bytes;
  }

 private:
  std::span<const FlatCopy> rest_;
  uintptr_t at_ = 0;
  uintptr_t end_ = 0;
};

// A lead of a page or more starts the walks of the page table early by itself.
void stream_items_far_ahead(std::span<const FlatCopy> items, int64_t ahead) {
  Lead lead(items);
  for (int64_t at = 0; at < ahead; at += line_bytes) lead.step();
  for (const FlatCopy item : items) {
    const int64_t head = head_of(item);
    move_few_bytes(item.dst, item.src, head);
    int64_t at = head;
    for (; at + line_bytes <= item.bytes; at += line_bytes) {
      lead.step();
      stream_line(item.dst + at, item.src + at);
    }
    move_few_bytes(item.dst + at, item.src + at, item.bytes - at);
    for (at -= head; at < item.bytes; at += line_bytes) lead.step();
  }
}

void stream_items(std::span<const FlatCopy> items, int64_t ahead) {
  if (ahead >= least_page) return stream_items_far_ahead(items, ahead);
  for (size_t i = 0; i < items.size(); ++i) {
    stream_item(items[i], items[std::min(i + 1, items.size() - 1)], ahead);
  }
}

// What is left of the item from `at` on.
HWY_INLINE FlatCopy from(const FlatCopy& item, int64_t at) {
  return {item.src + at, item.dst + at, item.bytes - at};
}

HWY_INLINE FlatCopy whole_lines_of(FlatCopy item) {
  item = from(item, head_of(item));
  item.bytes &= -line_bytes;
  return item;
}

// Moves what the item has before and after its whole lines.
HWY_INLINE void move_ends(const FlatCopy& item) {
  const int64_t head = head_of(item), end = head + whole_lines_of(item).bytes;
  move_few_bytes(item.dst, item.src, head);
  move_few_bytes(item.dst + end, item.src + end, item.bytes - end);
}

using Abreast = std::array<FlatCopy, 4>;

// Streaming stores to nearly the same place in several pages run at under half their speed on
// Zen 3. So `rest` moves on alone, until it is clear of the others.
HWY_INLINE void move_clear(FlatCopy& rest, const Abreast& all) {
  constexpr int64_t clearance = 4 * line_bytes;
  const auto is_near = [&rest](const FlatCopy& other) {
    const uintptr_t distance = address(rest.dst, clearance - 1) - address(other.dst, 0);
    return &other != &rest && distance % least_page < 2 * clearance - 1;
  };
  for (; rest.bytes > 0 && std::ranges::any_of(all, is_near); rest = from(rest, line_bytes)) {
    stream_line(rest.dst, rest.src);
  }
}

// Streams `Count` lines, of which line(i) has the source and the destination. All are loaded first,
// since a load waits for a store to the same place in another page.
template <size_t Count>
HWY_INLINE void stream_lines(const auto& line, int64_t ahead) {
  Line lines[Count];
  RESTRIDE_UNROLL for (size_t i = 0; i < Count; ++i) {
    prefetch(address(line(i).src, ahead));
    copy_line(lines[i].bytes, line(i).src);
  }
  RESTRIDE_UNROLL for (size_t i = 0; i < Count; ++i) stream_line(line(i).dst, lines[i].bytes);
}

HWY_NOINLINE void stream_abreast(const Abreast rests, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += line_bytes) {
    stream_lines<rests.size()>([&](size_t i) { return from(rests[i], at); }, 4 * line_bytes);
  }
}

// Four items move side by side, and as one ends another takes its place. Each comes from its own
// quarter of the list, so that it is likely to follow its forerunner in memory.
void stream_items_abreast(std::span<const FlatCopy> items, int64_t ahead) {
  Abreast rests = {};
  const size_t share = items.size() / rests.size();
  stream_items(items.subspan(share * rests.size()), ahead);
  items = items.first(share * rests.size());
  // Together these misses overlap. Among the streaming stores, each would hold those up.
  for (const FlatCopy& item : items) move_ends(item);
  for (size_t taken = 0;;) {
    int64_t bytes = INT64_MAX;
    for (FlatCopy& rest : rests) {
      for (; rest.bytes == 0; ++taken) {
        if (taken == items.size()) return stream_items(rests, ahead);
        const size_t index = taken % rests.size() * share + taken / rests.size();
        rest = whole_lines_of(items[index]);
        prefetch(address(items[std::min(index + 1, items.size() - 1)].src, 0));
        // A short item is soon over, but the first ones set the distances for all that follow.
        if (taken < rests.size() || rest.bytes > least_page) move_clear(rest, rests);
      }
      bytes = std::min(bytes, rest.bytes);
    }
    stream_abreast(rests, bytes);
    for (FlatCopy& rest : rests) rest = from(rest, bytes);
  }
}

// Goes through some items of a list in order, and leaves their whole lines to its owner. An item's
// ends are fetched once it has passed, and moved an item later, when they hold up no store.
class Front {
 public:
  Front() = default;
  explicit Front(std::span<const FlatCopy> items) : items_(items) {}

  // Returns false, with every end moved, if there are no more lines.
  HWY_INLINE bool has_lines() {
    for (; rest.bytes == 0; ++taken_) {
      if (taken_ >= 2) move_ends(items_[taken_ - 2]);
      if (taken_ == items_.size()) {
        if (taken_ >= 1) move_ends(items_.back());
        return false;
      }
      if (taken_ >= 1) {
        prefetch_ends(items_[taken_ - 1]);
        prefetch(address(items_[taken_ - 1].src, 0));
      }
      rest = whole_lines_of(items_[taken_]);
    }
    return true;
  }

  FlatCopy rest = {};

 private:
  std::span<const FlatCopy> items_;
  size_t taken_ = 0;
};

template <size_t Lines>
HWY_INLINE void take_turns(std::span<const Front> fronts, int64_t at) {
  for (const Front& front : fronts) {
    const FlatCopy rest = front.rest;
    stream_lines<Lines>([&](size_t i) { return from(rest, at + i * line_bytes); }, 8 * line_bytes);
  }
}

// Twelve fronts take turns, each with an equal share of the `total` bytes.
void stream_items_at_fronts(std::span<const FlatCopy> items, int64_t total) {
  std::array<Front, 12> all;
  for (size_t i = 0; i < all.size(); ++i) {
    const int64_t kept = total - total / static_cast<int64_t>(all.size() - i);
    size_t count = 0;
    while (total > kept) total -= items[count++].bytes;
    all[i] = Front(items.first(count));
    items = items.subspan(count);
  }
  for (std::span<Front> fronts = all;;) {
    int64_t bytes = INT64_MAX;
    for (size_t i = fronts.size(); i-- > 0;) {
      if (fronts[i].has_lines()) {
        bytes = std::min(bytes, fronts[i].rest.bytes);
      } else {
        fronts[i] = fronts.back();
        fronts = fronts.first(fronts.size() - 1);
      }
    }
    if (fronts.empty()) return;
    int64_t at = 0;
    for (; at + line_bytes < bytes; at += 2 * line_bytes) take_turns<2>(fronts, at);
    if (at < bytes) take_turns<1>(fronts, at);
    for (Front& front : fronts) front.rest = from(front.rest, bytes);
  }
}

void copy_items(std::span<const FlatCopy> items, FlatTuning tuning) {
  if (tuning.order == FlatOrder::one_by_one) return stream_items(items, tuning.lead_bytes);
  int64_t total = 0;
  for (const FlatCopy& item : items) total += item.bytes;
  if (total < std::ssize(items) * tuning.least_bytes) return stream_items(items, tuning.lead_bytes);
  if (tuning.order == FlatOrder::abreast) return stream_items_abreast(items, tuning.lead_bytes);
  stream_items_at_fronts(items, total);
}

void add_flats(Kernels& table) { table.streaming.copy_items = copy_items; }
#else
void add_flats(Kernels&) {}
#endif

}  // namespace
}  // namespace restride::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::cpu {

void add_simd_flats(int64_t target, Kernels& table) {
  RESTRIDE_VERSION_FOR(target, add_flats)(table);
}

}  // namespace restride::cpu
#endif
