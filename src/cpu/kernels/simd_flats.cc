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
  int64_t at = std::min(item.bytes, bytes_to_line(item.dst));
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
    const int64_t head = std::min(item.bytes, bytes_to_line(item.dst));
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

HWY_INLINE void skip(FlatCopy& rest, int64_t bytes) {
  rest = {rest.src + bytes, rest.dst + bytes, rest.bytes - bytes};
}

HWY_INLINE FlatCopy whole_lines_of(FlatCopy item) {
  skip(item, std::min(item.bytes, bytes_to_line(item.dst)));
  item.bytes &= -line_bytes;
  return item;
}

// Moves what the items have before and after their whole lines. Together these misses overlap.
// Among the streaming stores, each would hold those up.
void move_ends(std::span<const FlatCopy> items) {
  for (const FlatCopy& item : items) {
    const FlatCopy lines = whole_lines_of(item);
    const int64_t head = lines.dst - item.dst, end = head + lines.bytes;
    move_few_bytes(item.dst, item.src, head);
    move_few_bytes(item.dst + end, item.src + end, item.bytes - end);
  }
}

// Streaming stores to nearly the same place in several pages run at under half their speed on
// Zen 3. So `rest` moves on alone, until it is clear of the others.
HWY_INLINE void move_clear(FlatCopy& rest, std::span<const FlatCopy> all) {
  constexpr int64_t clearance = 4 * line_bytes;
  const auto is_near = [&rest](const FlatCopy& other) {
    const uintptr_t distance = address(rest.dst, clearance - 1) - address(other.dst, 0);
    return &other != &rest && distance % least_page < 2 * clearance - 1;
  };
  for (; rest.bytes > 0 && std::ranges::any_of(all, is_near); skip(rest, line_bytes)) {
    stream_line(rest.dst, rest.src);
  }
}

// Streams the next `Lines` of each item, from `at`.
template <int Lines, size_t Ways>
HWY_INLINE void take_turns(const std::array<FlatCopy, Ways>& rests, int64_t at) {
  constexpr int64_t ahead = Ways * line_bytes;
  constexpr size_t group = 4;
  RESTRIDE_UNROLL for (size_t first = 0; first < Ways * Lines; first += group) {
    // All are loaded first, since a load waits for a store to the same place in another page.
    Line lines[group];
    RESTRIDE_UNROLL for (size_t i = first; i < first + group; ++i) {
      const std::byte* const src = rests[i / Lines].src + at + i % Lines * line_bytes;
      prefetch(address(src, ahead));
      copy_line(lines[i - first].bytes, src);
    }
    RESTRIDE_UNROLL for (size_t i = first; i < first + group; ++i) {
      stream_line(rests[i / Lines].dst + at + i % Lines * line_bytes, lines[i - first].bytes);
    }
  }
}

template <size_t Ways>
HWY_NOINLINE void stream_abreast(const std::array<FlatCopy, Ways> rests, int64_t bytes) {
  int64_t at = 0;
  if constexpr (Ways > 4) {
    for (; at + line_bytes < bytes; at += 2 * line_bytes) take_turns<2>(rests, at);
  }
  for (; at < bytes; at += line_bytes) take_turns<1>(rests, at);
}

// The whole lines of so many items move side by side, and as one ends another takes its place. Each
// comes from its own share of the list, so that it is likely to follow its forerunner in memory.
template <size_t Ways>
void stream_shares(std::span<const FlatCopy> items, int64_t ahead) {
  // More would take most of a page to get clear of each other.
  constexpr bool keeps_clear = Ways <= 4;
  const size_t share = items.size() / Ways;
  std::array<FlatCopy, Ways> rests = {};
  for (size_t taken = 0;;) {
    int64_t bytes = INT64_MAX;
    for (FlatCopy& rest : rests) {
      for (; rest.bytes == 0; ++taken) {
        if (taken == items.size()) return stream_items(rests, ahead);
        const size_t index = taken % Ways * share + taken / Ways;
        rest = whole_lines_of(items[index]);
        prefetch(address(items[std::min(index + 1, items.size() - 1)].src, 0));
        // A short item is soon over, but the first ones set the distances for all that follow.
        if (keeps_clear && (taken < Ways || rest.bytes > least_page)) move_clear(rest, rests);
      }
      bytes = std::min(bytes, rest.bytes);
    }
    stream_abreast(rests, bytes);
    for (FlatCopy& rest : rests) skip(rest, bytes);
  }
}

template <size_t Ways>
void stream_items_abreast(std::span<const FlatCopy> items, int64_t ahead) {
  stream_items(items.last(items.size() % Ways), ahead);
  items = items.first(items.size() / Ways * Ways);
  if constexpr (Ways <= 4) {
    move_ends(items);
    stream_shares<Ways>(items, ahead);
  } else {
    // The source of the ends is then in L2. That gains Ice Lake up to a tenth.
    stream_shares<Ways>(items, ahead);
    for (const FlatCopy& item : items) prefetch_ends(item);
    move_ends(items);
  }
}

// On average.
bool are_shorter(std::span<const FlatCopy> items, int64_t bytes) {
  int64_t total = 0;
  for (const FlatCopy& item : items) total += item.bytes;
  return total < std::ssize(items) * bytes;
}

void copy_items(std::span<const FlatCopy> items, FlatTuning tuning) {
  if (tuning.ways == 1 || are_shorter(items, tuning.abreast_bytes)) {
    return stream_items(items, tuning.lead_bytes);
  }
  (tuning.ways == 4 ? stream_items_abreast<4> : stream_items_abreast<8>)(items, tuning.lead_bytes);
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
