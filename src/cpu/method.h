// A method is one way to move a recipe, and one row of a table. It offers a candidate for each size
// that suits; the candidates count their work, and the cheapest is chosen.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <span>
#include <string>
#include <type_traits>

#include "cpu/kernels/kernels.h"
#include "cpu/methods/nest.h"
#include "cpu/tuning.h"
#include "cpu/work.h"
#include "cpu/workspace.h"

namespace restride::cpu {

/// What a run's scalars do to an item, as far as that matters to the choice. What is chosen for one
/// form also serves those before it, unless it streams and they read the destination.
enum class Form : uint8_t {
  plain,
  scaled,    ///< By a real alpha.
  computed,  ///< By a complex one, or conjugated.
  updated,   ///< With beta or in place, so the destination is read and cannot be streamed.
  general,   ///< The batch has Values, which only the epilogue makes.
  general_updated,
};
inline constexpr size_t form_count = 6;

inline bool reads_dst(Form form) { return form == Form::updated || form == Form::general_updated; }

/// That of a run with no scalars.
inline Form first_form(const Batch& batch) {
  return batch.values != nullptr ? Form::general : Form::plain;
}

/// All that a method plans from.
struct Problem {
  bool keeps_bits() const { return form == Form::plain && nest.src == nest.dst; }
  /// True unless one writer makes the values.
  bool converts() const {
    if (nest.src != nest.dst || form == Form::computed || form >= Form::general) return true;
    return form != Form::plain &&
           arithmetic_dtype(nest.src.dtype, nest.dst.dtype) != nest.dst.dtype;
  }
  /// True for a plain copy into elements that do not touch.
  bool copies_into_gaps() const { return keeps_bits() && nest.dense_loops() == 0; }
  /// True if one loop makes the values of elements with a step, on either side.
  bool has_spaced_loop() const {
    return form < Form::general &&
           kernels.stages.spaced_for(nest.src, nest.dst, form != Form::plain) != nullptr;
  }
  /// True if its batch is in the caches.
  bool is_near() const { return !tuning.is_far(batch_bytes); }
  bool is_in_l2() const { return tuning.level_of(batch_bytes) == Level::l2; }
  /// True for a plain copy of one run.
  bool is_flat() const {
    return keeps_bits() && nest.loops.size() == 1 && nest.unit_length() == nest.count;
  }
  bool is_small() const {
    const bool is_stepped = is_near() && keeps_bits() && nest.has_stepped_rows();
    return nest.count * std::max(nest.src.size, nest.dst.size) <=
           (is_flat()    ? tuning.small_flat_bytes
            : is_stepped ? tuning.small_stepped_bytes
                         : tuning.small_bytes);
  }
  /// True if one item's source is many times as large as L2.
  bool has_cold_source() const {
    return nest.count > 4 * tuning.machine.l2.bytes / src_pitch(nest.loops, nest.src.size);
  }
  /// True if each thread should take one stretch of the destination. In the caches the order of
  /// the tiles matters little, but two cores that write near each other take each other's lines.
  bool is_shared_by_dst() const {
    return !streams && (is_near() || nest.count * nest.dst.size <= 4 * tuning.machine.l2.bytes);
  }

  const Nest& nest;
  Form form;
  bool streams;
  const Kernels& kernels;
  const Tuning& tuning;
  int64_t batch_bytes = INT64_MAX;  ///< That its batch touches.
  bool is_shared = false;           ///< Several threads move it.
  /// So many of its items follow each other, on average. It is 1 unless they may move in bundles.
  int64_t streak = 1;
  int64_t items = 1;  ///< That share its tables. Only Candidate::prepare is told.
};

/// Holds candidates and their tables side by side, and frees them all at once.
class Arena {
 public:
  Arena() = default;
  explicit Arena(std::span<std::byte> first) : memory_(first.data(), first.size()) {}

  template <class T>
  std::span<T> array(size_t count) {
    static_assert(std::is_trivially_destructible_v<T>);
    used_ += count * sizeof(T);
    return {static_cast<T*>(memory_.allocate(count * sizeof(T), alignof(T))), count};
  }
  template <class T, class... Arguments>
  T* make(Arguments&&... arguments) {
    return std::construct_at(array<T>(1).data(), std::forward<Arguments>(arguments)...);
  }

  /// At most. Each block that it takes is half as large again as the last.
  size_t held_bytes() const { return used_ + used_ / 2; }

 private:
  std::pmr::monotonic_buffer_resource memory_;
  size_t used_ = 0;
};

/// A part of an item that moves as one: it is prefetched whole, and one thread moves it.
struct Tile {
  const std::byte* src;  ///< Where the item's loops start.
  std::byte* dst;
  int64_t index;
  bool streams;
  /// True if the thread moves the item's tile before this one just before it, and the one after it
  /// just after. It may then leave something in the workspace's buffer for that one.
  bool follows = false;
  bool is_followed = false;
};

/// One call that moves a whole item, with no epilogue.
struct BareGather {
  /// The bounds of a bundle: its items, and the planes of each.
  static constexpr int64_t least_bundled = 4;
  static constexpr int64_t most_bundled = 32;
  static constexpr int64_t most_planes = 16;

  Gather gather = nullptr;
  const GatherShape* shape = nullptr;
  int64_t bundled = 0;  ///< The items of a bundle, or 0 if each moves alone. See bundles.h.
};

class Candidate {
 public:
  int64_t tile_count() const { return tile_count_; }
  /// The power of two that the destination's address must be a multiple of.
  virtual int64_t dst_alignment() const { return 1; }

  virtual Traffic traffic(const Problem& problem) const = 0;
  /// In a user's words, such as "tiles of (64, 256)".
  virtual std::string describe() const = 0;

  /// Makes the tables that the rest need, once it is chosen. Returns what to call them on:
  /// itself, or a simpler candidate with the same tiles.
  virtual const Candidate* prepare(const Problem& problem, Arena& arena) = 0;
  /// If run() would do no more than that, the mover may save the time of calling it.
  virtual BareGather bare_gather() const { return {}; }
  /// Adds what the tile reads, and what it writes with ordinary stores, to the workspace's
  /// footprint. Returns the progress that run() will report.
  virtual int64_t footprint(const Tile& tile, Workspace& workspace) const = 0;
  /// The workspace's epilogue is prepared for the tile's item.
  virtual void run(const Tile& tile, Workspace& workspace) const = 0;
  /// The same for all from this one to before `end`, where nothing is prefetched or streamed.
  virtual void run_until(Tile tile, int64_t end, Workspace& workspace) const {
    for (; tile.index < end; ++tile.index) run(tile, workspace);
  }

 protected:
  ~Candidate() = default;

  int64_t tile_count_ = 1;
};

/// A candidate, or why there is none.
struct Offer {
  Offer(Candidate* candidate) : candidate(candidate) {}
  Offer(const char* refusal) : refusal(refusal) {}

  Candidate* candidate = nullptr;
  const char* refusal = nullptr;
};

struct Method {
  const char* name;
  const char* summary;  ///< What it does, for Plan::explain.
  bool can_stream;
  /// Depends on nothing but its arguments.
  Offer (*plan)(const Problem& problem, const Size& size, Arena& arena);
  size_t least_sizes = 1;  ///< That even a small batch tries.
};

/// The table. Its first row takes the items that skip the choice.
std::span<const Method* const> methods();

}  // namespace restride::cpu
