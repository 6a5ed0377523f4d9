#include "gpu/timeline.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "restride/detail/message.h"

namespace restride::gpu {

bool Timeline::enter(Stream stream) {
  const StreamId id = id_of(stream);
  if (id == StreamId::default_stream) return false;
  if (driver_.is_captured(stream)) return true;
  if (!driver_.hardware().reuses_busy_handles) return false;
  // A lane is in order even if its handle is now another stream's.
  const std::lock_guard lock(mutex_);
  const auto found = lanes_.find(id);
  if (found != lanes_.end() && !found->second.empty())
    driver_.order(found->second.back().event, stream);
  return false;
}

void Timeline::note(Stream stream) {
  const std::lock_guard lock(mutex_);
  note_locked(stream);
}

void Timeline::note_locked(Stream stream) {
  const StreamId id = id_of(stream);
  if (id == StreamId::default_stream) {
    const Ticket ticket = ++last_;
    if (unmarked_ == 0) unmarked_ = ticket;
    return;
  }
  // A program that keeps making new streams leaves no lanes behind.
  if (!lanes_.contains(id)) retire_all();
  add_mark(lanes_[id], stream, ++last_);
}

void Timeline::add_mark(Lane& lane, Stream stream, Ticket first) {
  // If nothing waits for the last mark, it moves on. That is one call in a loop of bound runs.
  if (!lane.empty() && lane.back().first > asked_) {
    lane.back().event = driver_.mark(stream, lane.back().event);
    return;
  }
  retire(lane);
  lane.push_back({first, driver_.mark(stream, nullptr)});
}

void Timeline::mark_default_stream() {
  if (unmarked_ == 0 || !driver_.may_use_default_stream()) return;
  add_mark(lanes_[StreamId::default_stream], nullptr, unmarked_);
  unmarked_ = 0;
}

void Timeline::retire(Lane& lane) {
  for (; !lane.empty() && driver_.has_passed(lane.front().event); lane.pop_front()) {
    driver_.destroy(lane.front().event);
  }
}

void Timeline::retire_all() {
  for (auto& [id, lane] : lanes_) retire(lane);
  std::erase_if(lanes_, [](const auto& entry) { return entry.second.empty(); });
}

Ticket Timeline::now() noexcept { return asked_ = last_.load(); }

void Timeline::poll() {
  const std::lock_guard lock(mutex_);
  mark_default_stream();
  retire_all();
}

Ticket Timeline::passed(std::optional<StreamId> except) const {
  const std::lock_guard lock(mutex_);
  Ticket ticket =
      unmarked_ != 0 && except != StreamId::default_stream ? unmarked_ - 1 : last_.load();
  for (const auto& [id, lane] : lanes_) {
    if (id != except && !lane.empty()) ticket = std::min(ticket, lane.front().first - 1);
  }
  return ticket;
}

void Timeline::order(StreamId first, Stream then) {
  const std::optional<Stream> handle = handle_of(first);
  const bool follows_capture = handle && enter(*handle);
  const bool is_captured = enter(then);
  const bool needs_default = (follows_capture ? id_of(then) : first) == StreamId::default_stream;
  if (needs_default && !is_captured && (follows_capture || !driver_.may_use_default_stream())) {
    fail(ErrorCode::value,
         "this call needs the default stream, which cannot be captured in a graph");
  }

  const std::lock_guard lock(mutex_);
  if (handle && !follows_capture) note_locked(*handle);  // Others may have queued work there too.
  if (first == StreamId::default_stream) mark_default_stream();
  if (const auto found = lanes_.find(first); found != lanes_.end() && !found->second.empty()) {
    // A graph cannot wait for an event outside it, but it runs after what is done by now.
    const Event event = found->second.back().event;
    is_captured || follows_capture ? driver_.wait(event) : driver_.order(event, then);
  }
  if (follows_capture) return driver_.order_in_graph(*handle, then);
  if (!is_captured) note_locked(then);  // Whoever waits for `then` must now wait for `first` too.
}

Ticket Timeline::order_after_all(Stream then) {
  const std::lock_guard lock(mutex_);
  mark_default_stream();
  for (const auto& [id, lane] : lanes_) {
    if (id != id_of(then) && !lane.empty()) driver_.order(lane.back().event, then);
  }
  const Ticket ordered = unmarked_ != 0 ? unmarked_ - 1 : last_.load();
  note_locked(then);
  return ordered;
}

void Timeline::wait() {
  if (driver_.hardware().runs_host_code) return wait_unlocked();
  const std::lock_guard lock(mutex_);
  mark_default_stream();
  for (const auto& [id, lane] : lanes_) {
    if (!lane.empty()) driver_.wait(lane.back().event);
  }
  retire_all();
}

// Another thread may destroy any of the lanes' events meanwhile, so this waits for one of its own.
void Timeline::wait_unlocked() {
  const Ticket ticket = now();
  poll();
  if (passed() >= ticket) return;
  order_after_all(nullptr);
  poll();  // Marks the default stream ahead of that event.
  driver_.wait_for(nullptr);
  poll();
}

void Timeline::hold(std::shared_ptr<const void> owner) {
  const std::lock_guard lock(held_mutex_);
  held_.push_back({now(), std::move(owner)});
  holds_any_ = true;
}

void Timeline::collect() {
  if (!holds_any_ || KeepHeld::is_in_force()) return;
  poll();
  const Ticket ticket = passed();
  std::vector<Held> done;  // They go after the lock.
  const std::lock_guard lock(held_mutex_);
  for (; !held_.empty() && held_.front().ticket <= ticket; held_.pop_front()) {
    done.push_back(std::move(held_.front()));
  }
  holds_any_ = !held_.empty();
}

}  // namespace restride::gpu
