#include "gpu/pool.h"

#include <algorithm>

#include "restride/error.h"

namespace restride::gpu {
namespace {

// As the drivers align their own allocations, and the pages that they map.
constexpr size_t range_granule = 256;
constexpr size_t segment_granule = size_t{2} << 20;
// While no more than this waits for other streams, the pool grows, so that streams run side by
// side.
constexpr size_t most_waiting_bytes = size_t{256} << 20;

size_t rounded_up(size_t bytes, size_t granule) {
  return (std::max<size_t>(bytes, 1) + granule - 1) / granule * granule;
}

size_t size_for(int64_t bytes) { return rounded_up(bytes, range_granule); }

}  // namespace

std::vector<Pool::Range> Pool::take(std::span<const int64_t> sizes, std::optional<Stream> stream) {
  std::vector<Range> ranges;
  ranges.reserve(sizes.size());
  const size_t most = std::min<size_t>(driver_.hardware().largest_allocation, INT64_MAX);
  try {
    const std::lock_guard lock(mutex_);
    while (!sizes.empty()) {
      size_t count = 1;
      for (size_t bytes = size_for(sizes[0]);
           count < sizes.size() && bytes < most && size_for(sizes[count]) <= most - bytes;) {
        bytes += size_for(sizes[count++]);
      }
      take_together(sizes.first(count), stream, ranges);
      sizes = sizes.subspan(count);
    }
  } catch (...) {
    for (const Range& range : ranges) give_back(range);
    throw;
  }
  return ranges;
}

void Pool::take_together(std::span<const int64_t> sizes, std::optional<Stream> stream,
                         std::vector<Range>& ranges) {
  size_t bytes = 0;
  for (const int64_t size : sizes) bytes += size_for(size);
  std::optional<Range> whole = reuse(bytes, stream);
  // The results that live on from earlier batches leave gaps between them.
  for (const size_t scale = bytes; !whole && !sizes.empty(); sizes = sizes.subspan(1)) {
    const std::optional<Range> gap = find(size_for(sizes[0]), horizon_for(stream), scale);
    if (!gap) break;
    bytes -= ranges.emplace_back(*gap).bytes;
  }
  if (sizes.empty()) return;
  Range range = whole ? *whole : grow(bytes, stream);
  for (const int64_t size : sizes) {
    range.bytes = size_for(size);
    ranges.push_back(range);
    range.start += range.bytes;
  }
}

Ticket Pool::horizon_for(std::optional<Stream> stream) const {
  return stream ? timeline_.passed(id_of(*stream)) : timeline_.passed();
}

// Neighbours are joined only when no range will do, since a loop asks for the same sizes again.
std::optional<Pool::Range> Pool::reuse(size_t bytes, std::optional<Stream> stream) {
  const auto find_merged = [&](Ticket horizon) {
    if (const auto range = find(bytes, horizon, bytes)) return range;
    merge(horizon);
    return find(bytes, horizon, bytes);
  };
  if (const auto range = find_merged(horizon_for(stream))) return range;
  timeline_.poll();
  const Ticket passed = horizon_for(stream);
  if (const auto range = find_merged(passed)) return range;

  size_t waiting = 0;
  for (const Range& range : freed_) waiting += range.bytes;
  for (const auto& [size, range] : idle_) waiting += range.ticket > passed ? size : 0;
  if (waiting <= std::max(most_waiting_bytes, bytes)) return std::nullopt;
  if (stream) return find_merged(timeline_.order_after_all(*stream));
  wait_for_work();
  return find_merged(timeline_.passed());
}

Pool::Range Pool::grow(size_t bytes, std::optional<Stream> stream) {
  try {
    return add_segment(bytes);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::memory) throw;
  }
  free_spare_segments(true);
  const Ticket horizon = horizon_for(stream);
  merge(horizon);
  const auto range = find(bytes, horizon, SIZE_MAX);
  return range ? *range : add_segment(bytes);
}

// The smallest that will do. A small tensor that lives long should not keep a large segment.
std::optional<Pool::Range> Pool::find(size_t bytes, Ticket horizon, size_t scale) {
  admit(horizon);
  for (auto found = idle_.lower_bound(bytes);
       found != idle_.end() && found->first / 4 <= std::max(scale, segment_granule); ++found) {
    Range range = found->second;
    if (range.ticket > horizon) continue;
    if (const size_t rest = range.bytes - bytes; rest != 0) {
      idle_.emplace(rest, Range{range.start + bytes, rest, range.segment, range.ticket});
    }
    idle_.erase(found);
    range.bytes = bytes;
    if (range.segment->used == 0) spare_bytes_ -= range.segment->bytes;
    range.segment->used += bytes;
    return range;
  }
  return std::nullopt;
}

void Pool::admit(Ticket horizon) {
  for (; !freed_.empty() && freed_.front().ticket <= horizon; freed_.pop_front()) {
    idle_.emplace(freed_.front().bytes, freed_.front());
  }
}

void Pool::merge(Ticket horizon) {
  admit(horizon);
  std::vector<Range> ranges;
  ranges.reserve(idle_.size());
  for (const auto& [size, range] : idle_) ranges.push_back(range);
  std::ranges::sort(ranges, {}, &Range::start);
  std::multimap<size_t, Range> merged;
  for (auto next = ranges.begin(); next != ranges.end();) {
    Range range = *next++;
    for (; next != ranges.end() && next->segment == range.segment &&
           next->start == range.start + range.bytes &&
           std::max(range.ticket, next->ticket) <= horizon;
         ++next) {
      range.bytes += next->bytes;
      range.ticket = std::max(range.ticket, next->ticket);
    }
    merged.emplace(range.bytes, range);
  }
  idle_ = std::move(merged);
}

Pool::Range Pool::add_segment(size_t bytes) {
  const size_t size =
      std::clamp(driver_.hardware().largest_allocation, bytes, rounded_up(bytes, segment_granule));
  auto* const start = static_cast<std::byte*>(kind_ == Kind::device ? driver_.allocate(size)
                                                                    : driver_.allocate_host(size));
  Segment& segment = segments_.emplace_back(Segment{start, size, bytes});
  if (size > bytes) idle_.emplace(size - bytes, Range{start + bytes, size - bytes, &segment});
  return {start, bytes, &segment};
}

void Pool::give_back(Range range) {
  const std::lock_guard lock(mutex_);
  range.segment->ticket = range.ticket = timeline_.now();
  freed_.push_back(range);
  range.segment->used -= range.bytes;
  if (range.segment->used == 0) spare_bytes_ += range.segment->bytes;
}

void Pool::trim() {
  const std::lock_guard lock(mutex_);
  if (spare_bytes_ > most_spare_bytes_) free_spare_segments(!driver_.hardware().runs_host_code);
}

// The drivers' free only may wait for the work that uses the memory, so we do.
void Pool::free_spare_segments(bool may_wait) {
  const Ticket ticket = timeline_.now();
  may_wait ? wait_for_work() : timeline_.poll();
  if (timeline_.passed() < ticket) return;
  const auto can_go = [ticket](const Segment& segment) {
    return segment.used == 0 && segment.ticket <= ticket;
  };
  std::erase_if(freed_, [&](const Range& range) { return can_go(*range.segment); });
  std::erase_if(idle_, [&](const auto& entry) { return can_go(*entry.second.segment); });
  segments_.remove_if([&](const Segment& segment) {
    if (!can_go(segment)) return false;
    spare_bytes_ -= segment.bytes;
    kind_ == Kind::device ? driver_.release(segment.start) : driver_.release_host(segment.start);
    return true;
  });
}

// Such code may drop a tensor, and so call give_back().
void Pool::wait_for_work() {
  if (!driver_.hardware().runs_host_code) return timeline_.wait();
  mutex_.unlock();
  const std::unique_ptr<std::mutex, void (*)(std::mutex*)> relock(
      &mutex_, [](std::mutex* mutex) { mutex->lock(); });
  timeline_.wait();
}

}  // namespace restride::gpu
