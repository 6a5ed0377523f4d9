// What the engine asks of a device. The engine has checked everything by then, and has staged the
// sources that a destination overlaps, so a back end may move the bytes in any order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plan/batch.h"
#include "restride/options.h"

namespace restride {

/// Item i starts at src[batch.buffer_of(i)] + batch.items[i].src_offset, and likewise in dst. The
/// buffers of an empty item may be null. In a batch of sums, `src` goes with their sources.
struct Buffers {
  std::span<const void* const> src;
  std::span<void* const> dst;
  /// Some items write each element where they read it. Only for a back end whose Room allows it.
  /// For sums, see SumHazard.
  bool in_place = false;
  /// The numbers and addresses of the operands, if the batch has Values.
  const ValueOptions* values = nullptr;
};

template <class Visit>
void for_each_operand_address(Buffers buffers, Visit visit) {
  if (buffers.values == nullptr) return;
  for_each_tensor(*buffers.values, buffers.dst.size(),
                  [&visit](size_t, size_t, const View& view) { visit(view.data); });
}

/// How a back end would have sources saved that a destination overlaps.
struct Room {
  /// A temporary of this size is used about as fast as a larger one.
  int64_t temporary_bytes;
  /// A smaller item is not worth runs of its own.
  int64_t least_item_bytes;
  bool moves_in_place;
};

/// Tells a device's streams apart. Their handles do not: one of them means the calling thread's
/// own.
enum class StreamId : uintptr_t { default_stream };

StreamId id_of(Stream stream) noexcept;
/// Nullopt for another thread's own stream.
std::optional<Stream> handle_of(StreamId id) noexcept;

/// A call on a GPU may release what was kept for earlier work, whose deleters can wait for any
/// lock. While one of these lives, this thread's calls do not.
class KeepHeld {
 public:
  KeepHeld() noexcept { ++depth(); }
  ~KeepHeld() { --depth(); }
  KeepHeld(const KeepHeld&) = delete;
  KeepHeld& operator=(const KeepHeld&) = delete;

  static bool is_in_force() noexcept { return depth() != 0; }

 private:
  static int& depth() noexcept;
};

/// A program with its buffers. Many threads may run it at once.
class Binding {
 public:
  virtual ~Binding() = default;

  /// Returns the number of GPU kernel launches.
  virtual int run(const RunOptions& options) const = 0;
};

class Program;

/// Another way for a device to move a batch, with the same bits.
struct Alternative {
  std::string description;
  std::function<std::unique_ptr<Program>()> compile;
};

/// A batch compiled for one device. Many threads may run it at once.
class Program {
 public:
  virtual ~Program() = default;

  /// Returns the number of GPU kernel launches.
  virtual int run(Buffers buffers, const RunOptions& options) const = 0;
  /// Does what could fail in this thread's runs with these scalars, which all items share.
  virtual void prepare(const RunOptions& options) const = 0;
  /// The program and the arrays behind `buffers` outlive the binding. By default it calls run().
  virtual std::unique_ptr<Binding> bind(Buffers buffers) const;
  /// The memory of its tables, with those that runs have added so far.
  virtual size_t held_bytes() const = 0;
  /// Lines on how this device moves the batch, for Plan::explain.
  virtual std::string explain() const = 0;
  /// What Plan::tuned times beside this program, the most promising first. This outlives the list.
  virtual std::vector<Alternative> alternatives() const = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  /// The batch outlives the program.
  virtual std::unique_ptr<Program> compile(const Batch& batch, Strategy strategy) = 0;
  virtual Room room() const = 0;
  /// Whether the device has the arithmetic that this conversion needs.
  virtual bool can_convert(Element /*from*/, Element /*to*/) const { return true; }
  /// Throws Error if it lacks that of some item. A program checks its own batch.
  virtual void check_arithmetic(const Batch& /*batch*/, const RunOptions& /*options*/) const {}

  /// Uninitialised memory, aligned to 64 bytes at least, for work on `stream`, or without one on
  /// any. It may be released while our queued work still uses it. Throws Error if there is none.
  virtual std::shared_ptr<void> allocate(int64_t bytes, std::optional<Stream> stream) = 0;
  /// The same for several at once, each of which may be released by itself.
  virtual std::vector<std::shared_ptr<void>> allocate_each(std::span<const int64_t> bytes,
                                                           std::optional<Stream> stream);
  /// An element of any dtype that is 0, for as long as the process lasts.
  virtual const void* zero() const = 0;
  /// Null unless the device is known not to reach the address. Else the words that follow a
  /// tensor's name.
  virtual const char* why_unreachable(const void* /*address*/) { return nullptr; }
  /// Copy plain bytes between the host and this device, after the work queued on `stream`. On
  /// return the host's memory may be read or reused.
  virtual void upload(void* device_dst, const void* host_src, int64_t bytes, Stream stream) = 0;
  virtual void download(void* host_dst, const void* device_src, int64_t bytes, Stream stream) = 0;
  /// Returns once the work queued on `stream` is done.
  virtual void wait(Stream /*stream*/) {}
  /// Says that others have queued work on `stream`, which order() may be asked to wait for.
  virtual void note(Stream /*stream*/) {}
  /// Makes the work queued later on `then` wait for what is now queued on `first`.
  virtual void order(StreamId /*first*/, Stream /*then*/) {}
};

}  // namespace restride
