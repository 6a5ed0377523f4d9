// What moving an item takes, as counts. Their product with Tuning's costs is the predicted time.
#pragma once

#include "cpu/machine.h"

namespace restride::cpu {

/// How memory is treated, whatever the method.
struct Policy {
  bool operator==(const Policy&) const = default;
  void operator|=(Policy other) { *this = {prefetch || other.prefetch, stream || other.stream}; }

  bool prefetch;  ///< The lines of the next tile are asked for while this one moves.
  bool stream;    ///< Stores bypass the caches, and save reading the lines that they overwrite.
};

/// One side of an item, as a candidate goes through it.
struct Side {
  double runs = 0;   ///< Contiguous within a tile.
  double lines = 0;  ///< That those runs touch.
  /// The same within a strip. A line that two strips share counts twice.
  double strip_runs = 0;
  double strip_lines = 0;
  /// How far the lines in use at once overfill their sets, and the memory's channels; see
  /// crowding.h.
  double l1_crowding = 0;
  double l2_crowding = 0;
  double channel_crowding = 0;
  double aliasing = 0;
};

/// What a candidate does for one item, under any policy.
struct Traffic {
  double tiles = 0;
  double strips = 0;
  Side src = {};
  Side dst = {};
  /// As in GatherKernel.
  double shuffles = 0;
  double moves = 0;
  double starts = 0;
  double crossed_lines = 0;      ///< Of the destination, which the gather writes many at a time.
  double offsets = 0;            ///< Listed while it runs.
  double written_runs = 0;       ///< By the epilogue,
  double buffered_lines = 0;     ///< and what it reads from the buffer.
  double band_columns = 0;       ///< That a band kernel writes side by side, or 0.
  double split_band_lines = 0;   ///< Made by blocks that are narrower than a line of the source.
  double square_band_lines = 0;  ///< By blocks that load 16 whole lines before they store any.
  double sliced_band_lines = 0;  ///< Made of parts of short rows.
  double descending_lines = 0;   ///< In strips that go down a tile, a few columns at a time.
  double stacked_lines = 0;      ///< Written a column at a time, from L1.
  double relayed_lines = 0;
  double seams = 0;
  double seam_groups = 0;  ///< Of columns. Each calls the kernels as often as a tile does.
  double joints = 0;       ///< With streaming stores,
  double lost_joints = 0;  ///< and those of them whose two sides will not meet.
  /// Those between rows that are written one after the other, and do not wait: where the rows are
  /// multiples of 16 bytes, and where they are not.
  double even_row_joints = 0;
  double odd_row_joints = 0;
  bool leads_dst = false;  ///< Unless tiles are prefetched, strips ask for the destination's lines.
};

// clang-format off
/// The kinds of work. `make tune` fits a cost to each, so a new one needs only a count in work_of.
#define RESTRIDE_COUNTS(X)                                                                        \
  /* The core's own work. */                                                                      \
  X(tiles) X(strips) X(offsets) X(shuffles) X(moves) X(starts) X(converted_lines)                 \
  X(converted_runs)                                                                               \
  /* Between L2 and L1. */                                                                        \
  X(loaded_lines) X(loaded_runs) X(buffered_lines) X(l1_overflow) X(crowded_loads)                \
  X(crowded_stores) X(direct_overflow)                                                            \
  /* From further away, with prefetching. */                                                      \
  X(fetched_src_lines) X(fetched_src_runs) X(fetched_src_pages) X(leading_src_lines)              \
  X(fetched_dst_lines) X(fetched_dst_runs) X(fetch_distance) X(l2_overflow) X(crowded_fetches)    \
  /* And without: the hardware follows a few long runs, but not many short ones. */               \
  X(unfetched_src_lines) X(unfetched_src_runs) X(scattered_src_lines) X(crowded_src_lines)        \
  X(unfetched_flat_lines) X(unfetched_cast_lines) X(unfetched_dst_lines) X(unfetched_dst_runs)    \
  X(scattered_dst_lines) X(short_src_lines) X(short_dst_lines) X(unfollowed_band_lines)           \
  X(led_lines) X(led_runs) X(crossed_lines) X(led_crossed_lines) X(leading_flat_lines)            \
  /* Stores. */                                                                                   \
  X(stored_lines) X(stored_runs) X(streamed_lines) X(streamed_runs) X(streamed_tile_runs)         \
  X(crowded_streams) X(joints) X(lost_joints) X(even_row_joints) X(odd_row_joints)                \
  /* Band kernels, whose loads and stores overlap, and whose stores are single lines. */          \
  X(band_lines) X(unfetched_band_lines) X(narrow_band_lines) X(crowded_band_loads)                \
  X(crowded_band_stores) X(relayed_lines) X(seams) X(stored_band_lines) X(split_band_lines)       \
  X(scattered_band_stores) X(sliced_band_lines) X(band_tiles) X(descending_lines)                 \
  X(scattered_band_lines) X(crowded_across_lines) X(stacked_lines) X(stacked_runs)                \
  X(crowded_stacked_runs) X(crowded_narrow_fetches) X(aliased_band_stores) X(wide_band_lines)     \
  X(crowded_wide_lines) X(stored_seam_groups) X(compact_square_lines) X(compact_across_lines)     \
  X(overflowing_band_lines)
// clang-format on

/// A number for each kind of work: how much of it there is, or what one costs.
struct Work {
  /// Adds `other`, times a factor.
  void add(const Work& other, double factor);

#define RESTRIDE_FIELD(name) double name = 0;
  RESTRIDE_COUNTS(RESTRIDE_FIELD)
#undef RESTRIDE_FIELD
};

Work work_of(const Traffic& traffic, Policy policy, bool converts, const Machine& machine);

/// The sum of each count times its cost.
double time_of(const Work& counts, const Work& costs);

}  // namespace restride::cpu
