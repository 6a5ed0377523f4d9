// Every number that the engine was tuned with. Most are shares of this machine's caches. Those that
// the caches do not foretell are in a Profile.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "cpu/kernels/kernels.h"
#include "cpu/machine.h"
#include "cpu/memory/prefetcher.h"
#include "cpu/values/epilogue.h"
#include "cpu/work.h"

namespace restride::cpu {

/// Where a batch lies between two runs, to judge by its size.
enum class Level : uint8_t { l2, last, partly_last, memory };
inline constexpr size_t level_count = 4;

/// One of the sizes in which each method is tried. Bytes are the source's, but for run_bytes.
struct Size {
  int64_t strip_bytes;
  int64_t tile_bytes;
  /// Of a strip's runs in the destination. At strides of 16 KiB, streamed runs of 64 bytes reach
  /// 0.3 of a flat copy, of 128 bytes 0.5, and of 256 bytes 0.85.
  int64_t run_bytes = 256;
  int64_t height = 1;  ///< The least strips along those runs, in one tile.
  /// The width of a strip of `bands`, or 0 for the tile's. With one, strips of long rows follow the
  /// source.
  int64_t band_bytes = 0;
};
inline constexpr size_t size_count = 15;

/// What was measured on one kind of core. Of its maker's, a machine takes the one whose caches are
/// nearest to its own.
struct Profile {
  const char* name;  ///< Of its file in costs/.
  bool is_intel = false;
  int64_t l1_bytes;
  int64_t l2_bytes;
  Fetching fetching;
  /// With cached stores, a batch in memory is fetched into L1 whatever `fetching` says. Ice Lake
  /// gains up to a fifth, but streaming stores need the buffers in which those lines would wait.
  bool stores_from_l1 = false;
  /// So much of what comes next is prefetched at least.
  int64_t lead_bytes;
  /// Items of a few pages take Fronts. From memory, Ice Lake gains up to 7%.
  bool has_fronts = false;
  /// Unless 0, the lead where both sides are moved in order, slab by slab. L1 then keeps the lines
  /// until they are used, which gains Zen 3 up to a quarter.
  int64_t slab_lead_bytes = 0;
  FlatTuning flats;
  /// From this size, a small item's first and last lines are a small enough share of it to stream.
  int64_t streamed_bytes;
  /// In a batch of many recipes, that size and lead_bytes are so many times as large.
  int64_t ragged_factor = 1;
  /// The share of the last cache in which a batch is worth keeping. It is less on a core that
  /// streams nearly as fast as it stores there.
  double kept_share = 1;
  /// Threads slow each other's streaming, and so keep a batch cached up to a larger size. Each core
  /// of a Xeon has a limit of its own, and two choose best as one does.
  bool shares_bandwidth = true;
  RunTuning runs = {};
  std::optional<RunTuning> l2_runs = {};  ///< If they differ in a batch that L2 holds.
  /// Rows that are added to a few runs are read in the source's order. In the caches, AMD's cores
  /// gain up to a half, and Ice Lake loses as much.
  bool rows_follow_source = true;
  /// Bands with cached stores go down, where their columns start at up to four places in a page.
  /// Going across them takes Zen 5 up to four times as long, and Zen 3 no longer. So do the blocks
  /// of a gather that writes the destination itself. See StripPlan::descent_columns.
  bool descends_aliased_columns = false;
  /// Short rows are woven: see weave_rows. Zen 5 gains up to a half. No other core has timed it.
  bool weaves_rows = false;
  /// With cached stores, the hardware alone follows a large item that is moved nearly in order.
  /// Prefetching it too takes Zen 3 up to half as long again.
  bool follows_large_items = false;
  /// It follows nearly any large item that is in the last cache, and so outruns streaming there.
  /// Prefetching takes Zen 5 half as long again, and Ice Lake up to a third.
  bool follows_last_cache = false;
  /// Past L2, the source of the next small item is fetched early. On Zen 5 that is nearly free if
  /// the last cache has kept the batch, and else gains up to a half.
  bool fetches_next_item = false;
  /// Unless 0, a transpose straight into the destination asks for its lines early. If its gather
  /// cannot, a strip of up to this size may fetch all those of the next. Ice Lake waits for stores
  /// that miss L1 nearly one by one, and gains up to four fifths.
  int64_t leading_bytes = 0;
  /// The most of a strip that merges a few planes and is streamed. Nothing is written while one is
  /// gathered, and shorter pauses gain Zen 3 up to a twentieth.
  int64_t merged_bytes = INT64_MAX;
  /// Less work than this takes no longer than handing it to another thread.
  int64_t thread_bytes = 128 << 10;
  /// The choice tries so many of Tuning::sizes: those that the costs were fitted with.
  size_t fitted_sizes = 13;
  /// In nanoseconds, for each level.
  std::array<Work, level_count> costs;
};

/// A batch of so many recipes is ragged.
inline constexpr int64_t many_recipes = 64;

struct Tuning {
  explicit Tuning(const Machine& machine);

  /// These eight are for a batch that touches so many bytes.
  Level level_of(int64_t bytes) const;
  /// The weight of each level's costs. A batch between the middles of two levels has some of both.
  std::array<double, level_count> blend_for(int64_t bytes) const;
  Work costs_for(int64_t bytes) const;
  /// True if it fits L2, or so many quarters of the share of the last cache that is worth keeping.
  bool keeps(int64_t bytes, int quarters) const;
  /// True if even small items are worth prefetching.
  bool is_far(int64_t bytes) const {
    return bytes > std::max(machine.l2.bytes, machine.last_bytes / 2);
  }
  Fetching fetching_for(int64_t bytes, bool streams) const;
  const RunTuning& runs_for(int64_t bytes) const {
    return profile.l2_runs && level_of(bytes) == Level::l2 ? *profile.l2_runs : profile.runs;
  }
  /// Costs are those of one thread, so this keeps the tiles small enough to share out evenly. Only
  /// a tile that `transposes` gains much from its size.
  int64_t most_tile_bytes(int64_t bytes, bool transposes, bool is_shared) const {
    const int64_t alone = transposes || bytes < 2 * profile.thread_bytes ? 128 << 10 : 32 << 10;
    const int64_t shared = transposes ? std::clamp<int64_t>(bytes / 16, 32 << 10, alone) : 16 << 10;
    return std::max(is_shared ? shared : alone, bytes / 32);
  }
  /// For rows that are not prefetched: the one of `sizes` whose strips take the most of them.
  size_t size_for_rows(int64_t row_bytes) const { return profile.runs.leads(row_bytes) ? 2 : 0; }
  /// What the caller moves while the other threads start, and tell that they are done.
  int64_t head_start_bytes() const { return profile.thread_bytes / 5; }

  Machine machine;
  Profile profile;
  /// The most often useful first, since a small batch tries only a few.
  std::array<Size, size_count> sizes;
  /// Up to this size an item is moved whole, and skips the choice.
  int64_t small_bytes;
  /// The same for a plain copy of one run, and for stepped rows in the caches. They need no table.
  int64_t small_flat_bytes;
  int64_t small_stepped_bytes;
  /// Of a tile of a sum, and of all those that a thread holds at once.
  int64_t sum_tile_bytes;
  int64_t slots_bytes;
  /// As Profile::streamed_bytes, for a plain copy of one run.
  int64_t streamed_flat_bytes = 512;
  /// From this length, a row that is contiguous on both sides is read as fast where it is as from
  /// the buffer.
  int64_t long_row_bytes = 512;
  /// The least that a thread leaves for others to take over, if it is late or slow.
  int64_t part_bytes = 512 << 10;
  /// A thread's share of the temporary of a call that works in place.
  int64_t staged_bytes = 256 << 10;
  /// Starting an item takes about as long as moving this many bytes.
  int64_t item_bytes = 512;
  /// Trying every method in one size takes about as long as moving this many bytes. A batch tries
  /// no more than its bytes pay for.
  int64_t choice_bytes = 128 << 10;
};

/// For this_machine().
const Tuning& usual_tuning();

}  // namespace restride::cpu
