// Knows which of our queued work a device has finished, without waiting for it.
//
// Each piece of work gets a *ticket*, a number that only grows. What is given up while queued work
// may still use it notes the last ticket, and is free once the device has passed that. A stream may
// be destroyed at any time, so its work is marked with an event as soon as it is queued. Only the
// default stream lasts, and is marked when somebody asks.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "gpu/driver.h"

namespace restride::gpu {

using Ticket = uint64_t;

class Timeline {
 public:
  explicit Timeline(Driver& driver) : driver_(driver) {}

  /// Comes before work or memory is given to `stream`. Returns whether it is being captured.
  bool enter(Stream stream);
  /// For work that has just been queued on `stream`, outside any capture.
  void note(Stream stream);
  /// The ticket of the last work.
  Ticket now() noexcept;

  /// Asks the device how far it has got.
  void poll();
  /// All work up to this ticket is known to be done, or else to be on the stream `except`.
  Ticket passed(std::optional<StreamId> except = std::nullopt) const;

  /// As Backend::order. Throws Error if a capture rules that out.
  void order(StreamId first, Stream then);
  /// The same after all streams, for one that is not being captured. Returns the ticket up to which
  /// `then` now comes after all work.
  Ticket order_after_all(Stream then);
  /// Waits for all that it can. Where streams run the host's code, that may use the timeline
  /// meanwhile.
  void wait();

  /// Keeps the owner until the work so far is done. This calls neither the driver nor any deleter.
  void hold(std::shared_ptr<const void> owner);
  /// Lets go of those whose time has come. Their deleters may do anything, so hold no lock.
  void collect();

 private:
  // It stands for the work on one stream from this ticket on, up to its next mark.
  struct Mark {
    Ticket first;
    Event event;
  };

  using Lane = std::deque<Mark>;

  struct Held {
    Ticket ticket;
    std::shared_ptr<const void> owner;
  };

  void wait_unlocked();

  // These expect mutex_ to be held.
  void note_locked(Stream stream);
  void add_mark(Lane& lane, Stream stream, Ticket first);
  void mark_default_stream();
  void retire(Lane& lane);
  void retire_all();

  Driver& driver_;
  std::atomic<Ticket> last_ = 0;
  std::atomic<Ticket> asked_ = 0;  // What now() has last said.

  mutable std::mutex mutex_;
  std::map<StreamId, Lane> lanes_;
  Ticket unmarked_ = 0;  // The first work on the default stream that has no mark, or 0.

  std::mutex held_mutex_;  // Never held during a call of the driver.
  std::deque<Held> held_;
  std::atomic<bool> holds_any_ = false;
};

}  // namespace restride::gpu
