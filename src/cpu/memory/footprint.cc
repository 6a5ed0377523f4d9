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

void Footprint::pool(Run run) {
  run.bytes = (run.bytes + line_bytes - 1) & -line_bytes;
  pool_.push_back(run);
  pool_bytes_ += run.bytes;
  if (pool_bytes_ >= fetching_.pooled_bytes) push_pool();
}

// The rest of the run that lies so many bytes into the pool.
Footprint::Run Footprint::pooled_from(int64_t at) const {
  const Run* run = pool_.begin();
  for (; at >= run->bytes; ++run) at -= run->bytes;
  return {run->first + at, run->bytes - at};
}

void Footprint::push_pool() {
  int64_t part = pool_bytes_ / Sequences::count & -line_bytes;
  // Long parts of one run start a quarter of a page apart, so that they do not all come to a new
  // page at once.
  if (pool_.size() == 1 && part > 2 * least_page)
    part -= (part - least_page / 4 - line_bytes) % least_page;
  for (int64_t at = 0, bytes; at < part; at += bytes) {
    std::array<uintptr_t, Sequences::count> starts;
    bytes = part - at;
    for (int k = 0; k < Sequences::count; ++k) {
      const Run run = pooled_from(k * part + at);
      starts[k] = run.first;
      bytes = std::min(bytes, run.bytes);
    }
    push<line_bytes>(starts, bytes);
  }
  for (int64_t at = Sequences::count * part; at < pool_bytes_;) {
    const Run run = pooled_from(at);
    push_in_order(run);
    at += run.bytes;
  }
  pool_.clear();
  pool_bytes_ = 0;
}

// The last line of a page misleads the hardware's prefetcher least.
void Footprint::touch_pages(const std::byte* start, int64_t bytes) const {
  if (!fetching_.pages || 2 * bytes < page_bytes_) return;
  const auto first = reinterpret_cast<uintptr_t>(start);
  for (uintptr_t at = first | (page_bytes_ - 1); at < first + bytes; at += page_bytes_) {
    prefetch(at, *fetching_.pages);
  }
}

void Footprint::touch_pages(const std::byte* base, const Cover& cover) {
  if (!fetching_.pages || 2 * cover.bytes < page_bytes_) return;
  for (const int64_t offset : list_runs(cover)) touch_pages(base + offset, cover.bytes);
}

}  // namespace restride::cpu
