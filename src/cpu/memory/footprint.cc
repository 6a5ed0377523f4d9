#include "cpu/memory/footprint.h"

#include <algorithm>
#include <cstdlib>

namespace restride::cpu {

Cover::Cover(int64_t element_bytes, std::span<const Steps> loops, int64_t gap)
    : bytes(element_bytes) {
  for (; !loops.empty(); loops = loops.subspan(1)) {
    const auto [count, stride] = loops.front();
    if (count > 1 && std::abs(stride) >= bytes + gap) break;
    start += std::min<int64_t>(0, (count - 1) * stride);
    bytes += (count - 1) * std::abs(stride);
  }
  outer = loops;
  for (const Steps& steps : outer) runs *= steps.stride == 0 ? 1 : steps.count;
}

std::span<const int64_t> Footprint::list_runs(const Cover& cover) {
  offsets_[0] = cover.start;
  int64_t count = 1;
  for (const Steps& steps : cover.outer) {
    if (steps.stride == 0) continue;
    const int64_t inner = count;
    count = std::min(std::ssize(offsets_), inner * steps.count);
    for (int64_t i = inner; i < count; ++i) offsets_[i] = offsets_[i - inner] + steps.stride;
  }
  return {offsets_, static_cast<size_t>(count)};
}

void Footprint::add(const std::byte* base, const Cover& cover) {
  if (!fetches_lines) return;
  const std::span<const int64_t> offsets = list_runs(cover);
  add(base, offsets.data(), std::ssize(offsets), cover.bytes);
}

void Footprint::add(const std::byte* base, const int64_t* offsets, int64_t count, int64_t bytes) {
  if (!fetches_lines) return;
  int64_t i = 0;
  for (; i + Sequences::count <= count; i += Sequences::count) {
    std::array<uintptr_t, Sequences::count> starts;
    int64_t skew = 0;
    for (int k = 0; k < Sequences::count; ++k) {
      const std::byte* const start = base + offsets[i + k];
      starts[k] = reinterpret_cast<uintptr_t>(start) & -line_bytes;
      skew = std::max(skew, bytes_into_line(start));
    }
    push<line_bytes>(starts, skew + bytes);
  }
  for (; i < count; ++i) add(base + offsets[i], bytes);
}

void Footprint::add_in_parts(const std::byte* start, int64_t bytes) {
  const auto first = reinterpret_cast<uintptr_t>(start) & -line_bytes;
  constexpr int64_t step_bytes = Sequences::count * line_bytes;
  const int64_t all = bytes_into_line(start) + bytes;
  int64_t part = (all + step_bytes - 1) / step_bytes * line_bytes;
  // Long parts start a quarter of a page apart, so that they do not all come to a new page at once.
  if (part > 2 * least_page) part -= (part - least_page / 4 - line_bytes) % least_page;
  push<line_bytes>({first, first + part, first + 2 * part, first + 3 * part}, part);
  const uintptr_t rest = first + Sequences::count * part;
  if (rest < first + all) push_in_order(rest, first + all - rest);
}

// The last line of a page misleads the hardware's prefetcher least.
void Footprint::touch_pages(const std::byte* start, int64_t bytes) const {
  if (2 * bytes < page_bytes_) return;
  const auto first = reinterpret_cast<uintptr_t>(start);
  for (uintptr_t at = first | (page_bytes_ - 1); at < first + bytes; at += page_bytes_) {
    prefetch(at, fetching_.pages);
  }
}

void Footprint::touch_pages(const std::byte* base, const Cover& cover) {
  if (2 * cover.bytes < page_bytes_) return;
  for (const int64_t offset : list_runs(cover)) touch_pages(base + offset, cover.bytes);
}

}  // namespace restride::cpu
