#include "dist/exchange.h"

#include <algorithm>
#include <limits>
#include <new>

#include "core/layout.h"
#include "core/permutation.h"
#include "core/scaling.h"
#include "engine/backends.h"
#include "restride/copy.h"

namespace restride::dist {
namespace {

using mpi::detail::Message;

// All the arithmetic on an element happens in one copy, and the other moves plain bits, so the
// result is that of one machine. The sender does it if that saves traffic or costs none, unless it
// needs the destination's old value.
bool sender_converts(const Request& request, const RunOptions& options) {
  return options.beta[0] == 0.0 && request.dst_dtype.size <= request.src_dtype.size;
}

int64_t round_capacity(const Request& request, Element wire) {
  if (!request.max_scratch_bytes) return std::numeric_limits<int64_t>::max();
  return *request.max_scratch_bytes / 2 / std::max(wire.size, 1);
}

View in_wire_order(View view, const Dims& axes) {
  view.layout = permuted(view.layout, axes);
  return view;
}

bool keeps_values(const RunOptions& options) {
  return !is_scaled(options.alpha[0], options.beta[0]) && !options.conj;
}

void append_messages(int peer, void* data, int64_t bytes, std::vector<Message>& messages) {
  for (int64_t done = 0; done < bytes; done += max_message_bytes) {
    messages.push_back({peer, static_cast<std::byte*>(data) + done,
                        static_cast<int>(std::min(bytes - done, max_message_bytes))});
  }
}

}  // namespace

std::byte* Scratch::reserve(int64_t bytes) {
  if (bytes > bytes_) {
    *this = {};  // First, so that the old and the new never add up.
    memory_ = backend_for(Device{}).allocate(bytes, nullptr);
    bytes_ = bytes;
  }
  return static_cast<std::byte*>(memory_.get());
}

View Exchange::Side::view_of(const Box& box) const {
  View part = tensor;
  int64_t offset = 0;
  for (size_t axis = 0; axis < corner.size(); ++axis) {
    offset += (box.start[axis] - corner[axis]) * tensor.layout.byte_strides[axis];
  }
  part.data = static_cast<std::byte*>(tensor.data) + offset;
  part.layout.shape = box.shape;
  return part;
}

Exchange::Exchange(const Request& request, const Route& route, const View& src, const View& dst,
                   const RunOptions& options, Transport& transport, Scratch& scratch)
    : kept_(route.kept),
      options_(options),
      transport_(transport),
      sender_converts_(sender_converts(request, options)),
      wire_(sender_converts_ ? request.dst_dtype : request.src_dtype),
      capacity_(round_capacity(request, wire_)),
      sender_{.direction = Direction::send,
              .tensor = in_wire_order(src, route.src_axes),
              .corner = route.src_box.start,
              .options = sender_converts_ ? options : RunOptions{},
              .rounds = {route.sends, route.other_order, transport.rank(), capacity_}},
      receiver_{.direction = Direction::receive,
                .tensor = in_wire_order(dst, route.dst_axes),
                .corner = route.dst_box.start,
                .options = sender_converts_ ? RunOptions{} : options,
                .rounds = {route.receives, route.other_order, transport.rank(), capacity_}} {
  const auto buffer_bytes = [&](const Box& box) {
    return std::min(count_of(box) - count_of(kept_), capacity_) * wire_.size;
  };
  const int64_t send_bytes = buffer_bytes(route.src_box);
  int64_t bytes = 0;
  if (__builtin_add_overflow(send_bytes, buffer_bytes(route.dst_box), &bytes)) {
    throw std::bad_alloc();
  }
  sender_.buffer = scratch.reserve(bytes);
  receiver_.buffer = sender_.buffer + send_bytes;
}

void Exchange::run() {
  // Receives go first, so that no message arrives unexpected and is buffered by MPI.
  start_round(receiver_);
  start_round(sender_);

  // The part that stays is copied while the others travel.
  if (count_of(kept_) > 0) {
    const View src = sender_.view_of(kept_);
    const View dst = receiver_.view_of(kept_);
    foreach_copy({&dst, 1}, {&src, 1}, options_);
  }

  // Sends are finished first where there is a choice: most MPIs move nothing while we unpack.
  for (;;) {
    Side& side = sender_.rounds.can_wait(receiver_.rounds) ? sender_ : receiver_;
    if (side.rounds.pieces().empty()) return;
    finish_round(side);
    start_round(side);
  }
}

void Exchange::start_round(Side& side) {
  side.rounds.advance();
  side.in_tensor.clear();
  side.in_buffer.clear();
  if (side.rounds.pieces().empty()) return;

  const bool same_bits = side.tensor.layout.element == wire_ && keeps_values(side.options);
  std::vector<Message> messages;
  std::byte* next = side.buffer;
  for (const auto& [peer, box] : side.rounds.pieces()) {
    const int64_t bytes = count_of(box) * wire_.size;
    View piece = side.view_of(box);
    if (same_bits && is_c_contiguous(piece.layout)) {
      // It lies in the tensor just as it does on the wire.
      append_messages(peer, piece.data, bytes, messages);
      continue;
    }
    append_messages(peer, next, bytes, messages);
    side.in_tensor.push_back(std::move(piece));
    side.in_buffer.emplace_back(next, Layout::contiguous(box.shape, wire_));
    next += bytes;
  }

  if (side.direction == Direction::send && !side.in_tensor.empty()) {
    foreach_copy(side.in_buffer, side.in_tensor, side.options);
  }
  transport_.start(side.direction, messages);
}

void Exchange::finish_round(Side& side) {
  transport_.wait(side.direction);
  if (side.direction == Direction::receive && !side.in_tensor.empty()) {
    foreach_copy(side.in_tensor, side.in_buffer, side.options);
  }
}

}  // namespace restride::dist
