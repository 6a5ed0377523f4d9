// One run on one rank: pack, exchange, unpack.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "dist/request.h"
#include "dist/rounds.h"
#include "dist/route.h"

namespace restride::dist {

using mpi::detail::Direction;
using mpi::detail::Transport;

/// MPI counts in int. Longer pieces go as several messages.
inline constexpr int64_t max_message_bytes = int64_t{1} << 30;

/// Memory that is kept from run to run, since fresh pages cost more than the copy into them.
class Scratch {
 public:
  /// Earlier contents are lost.
  std::byte* reserve(int64_t bytes);
  /// Leaks the memory, for when a message may still be on its way into it.
  void abandon() { new Scratch(std::move(*this)); }

 private:
  std::shared_ptr<void> memory_;
  int64_t bytes_ = 0;
};

class Exchange {
 public:
  /// Takes all the large memory that it needs, and writes nothing. Expects checked tensors that
  /// match the route and do not overlap. All but the views must outlive the exchange.
  Exchange(const Request& request, const Route& route, const View& src, const View& dst,
           const RunOptions& options, Transport& transport, Scratch& scratch);

  /// Collective. Call it once.
  void run();

 private:
  // The sending half of the work, or the receiving half.
  struct Side {
    // The elements of `box`, in the tensor.
    View view_of(const Box& box) const;

    Direction direction;
    View tensor;  // With its axes in the wire's order.
    const Dims& corner;
    RunOptions options;  // Of its copies.
    Rounds rounds;
    std::byte* buffer = nullptr;
    // The current round's pieces that pass through the buffer, in both their places.
    std::vector<View> in_tensor = {};
    std::vector<View> in_buffer = {};
  };

  void start_round(Side& side);
  void finish_round(Side& side);

  const Box& kept_;
  const RunOptions& options_;
  Transport& transport_;
  const bool sender_converts_;
  const Element wire_;
  const int64_t capacity_;  // The elements of one round, in each direction.
  Side sender_;
  Side receiver_;
};

}  // namespace restride::dist
