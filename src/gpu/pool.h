// Memory that is taken from the driver in segments, and reused in the order of the streams.
//
// The drivers' own calls are slow, and freeing waits for the whole device. Here a range that is
// freed only notes the last ticket. It serves the next call at once if all unfinished work before
// that ticket is on the call's own stream, and otherwise once that work is done.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "gpu/timeline.h"

namespace restride::gpu {

class Pool {
 public:
  enum class Kind : uint8_t { device, pinned };

  /// Once the segments that are wholly unused pass `most_spare_bytes`, trim() frees them all.
  Pool(Driver& driver, Timeline& timeline, Kind kind, size_t most_spare_bytes)
      : driver_(driver), timeline_(timeline), kind_(kind), most_spare_bytes_(most_spare_bytes) {}

  struct Segment {
    std::byte* start;
    size_t bytes;
    size_t used = 0;
    Ticket ticket = 0;  ///< When a range of it was last freed.
  };

  struct Range {
    std::byte* start;
    size_t bytes;
    Segment* segment;
    Ticket ticket = 0;  ///< When it was last freed.
  };

  /// A range for each size, with one allocation at most. They are for work on `stream`; or without
  /// one, for any use at once.
  std::vector<Range> take(std::span<const int64_t> sizes, std::optional<Stream> stream);
  /// Calls no driver.
  void give_back(Range range);
  /// It waits for our work if it frees anything, or where a destructor may not wait, frees only if
  /// that work is done.
  void trim();

 private:
  // These expect mutex_ to be held.
  void take_together(std::span<const int64_t> sizes, std::optional<Stream> stream,
                     std::vector<Range>& ranges);
  Ticket horizon_for(std::optional<Stream> stream) const;
  std::optional<Range> reuse(size_t bytes, std::optional<Stream> stream);
  Range grow(size_t bytes, std::optional<Stream> stream);
  /// From a range that was freed up to `horizon`, and is not much larger than `scale`.
  std::optional<Range> find(size_t bytes, Ticket horizon, size_t scale);
  void admit(Ticket horizon);
  void merge(Ticket horizon);
  Range add_segment(size_t bytes);
  void free_spare_segments(bool may_wait);
  /// Where streams run the host's code, it lets go of mutex_ meanwhile.
  void wait_for_work();

  Driver& driver_;
  Timeline& timeline_;
  const Kind kind_;
  const size_t most_spare_bytes_;

  std::mutex mutex_;
  std::list<Segment> segments_;
  size_t spare_bytes_ = 0;
  std::deque<Range> freed_;            // By ticket, until some stream may use them.
  std::multimap<size_t, Range> idle_;  // By size, from then on.
};

}  // namespace restride::gpu
