// The compiled half of restride/mpi.h. The library links no MPI: it plans, packs and unpacks, and
// moves bytes through a Transport that the program compiles against its own MPI.
// Include restride/mpi.h. What is in namespace detail may change.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "restride/error.h"
#include "restride/export.h"
#include "restride/layout.h"
#include "restride/options.h"

namespace restride::mpi {

/// A part of a tensor: along axis k, the indices in [start[k], start[k] + shape[k]).
struct Box {
  bool operator==(const Box&) const = default;

  Dims start;
  Dims shape;
};

/// A grid gives the number of ranks along each axis. Ranks fill it in C order, and an axis is split
/// as numpy.array_split splits it.
struct PlanOptions {
  Dims src_grid = {};
  Dims dst_grid = {};  ///< Goes with the permuted shape.
  /// The result's dtype. By default the source's.
  std::optional<Element> dtype = std::nullopt;
  /// A bound on each rank's send and receive buffers together. By default all goes in one round.
  std::optional<int64_t> max_scratch_bytes = std::nullopt;
};

namespace detail {

enum class Direction : uint8_t { send, receive };

struct Message {
  int peer;
  std::byte* data;
  int bytes;
};

/// A group of ranks with a channel of their own.
class RESTRIDE_API Transport {
 public:
  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// Collective: replaces each value with its maximum over all ranks.
  virtual void take_maximum(std::span<int64_t> values) = 0;
  /// Collective: replaces each value with its sum over the ranks of this machine.
  virtual void sum_on_machine(std::span<int64_t> values) = 0;

  /// Starts messages, without waiting. Between two ranks they match in the order of starting.
  virtual void start(Direction direction, std::span<const Message> messages) = 0;
  /// Waits for all that was started in one direction, while both directions make progress.
  virtual void wait(Direction direction) = 0;
};

/// mpi::Plan on any transport.
class RESTRIDE_API DistPlan {
 public:
  /// `records` is a front end's name for an opaque dtype, on which the ranks must agree too.
  DistPlan(std::shared_ptr<Transport> transport, const Dims& shape, const Dims& perm,
           Element src_dtype, const PlanOptions& options, std::string_view records = {});

  const Box& src_box() const noexcept;
  const Box& dst_box() const noexcept;
  const Layout& src_layout() const noexcept;
  const Layout& dst_layout() const noexcept;

  void run(const View& src, const View& dst, const RunOptions& options = {}) const;
  DistPlan inverse() const;
  /// Lets go of the transport and the scratch memory, which a plan shares with its inverses.
  void close() noexcept { channel_.reset(); }

  /// What a front end calls instead of the constructor, or of run(), when it could not read this
  /// rank's arguments. It returns, and the other ranks throw.
  static void refuse_to_plan(Transport& transport, const Error& error);
  void refuse_to_run(const Error& error) const;

 private:
  struct State;
  struct Channel;
  DistPlan() = default;
  Channel& open_channel() const;

  std::shared_ptr<const State> state_;
  std::shared_ptr<Channel> channel_;
};

}  // namespace detail
}  // namespace restride::mpi
