#include "cpu/work.h"

#include <algorithm>

#include "cpu/memory/line.h"
#include "cpu/memory/prefetcher.h"

namespace restride::cpu {
namespace {

// The hardware's prefetcher has lost track of a strip that has this many runs.
constexpr double scattered_runs = 64;
// It takes so many lines of a run to get up to speed, and to help our own prefetches.
constexpr double leading_lines = 128;

// How far these lines pass a share of a cache, in caches.
double overflow(double lines, const Cache& cache, double share) {
  return std::clamp(lines * line_bytes / cache.bytes - share, 0.0, 1.5);
}

void count_fetches(const Traffic& traffic, bool with_dst, const Machine& machine, Work& work) {
  const Side& src = traffic.src;
  const Side dst = with_dst ? traffic.dst : Side{};
  work.fetched_src_lines = src.lines;
  work.fetched_src_runs = src.runs;
  work.fetched_src_pages = std::max(src.runs, src.lines * line_bytes / machine.page_bytes);
  work.leading_src_lines = std::min(src.lines, src.runs * leading_lines);
  work.fetched_dst_lines = dst.lines;
  work.fetched_dst_runs = dst.runs;
  work.crowded_fetches = src.lines * src.l2_crowding + dst.lines * dst.l2_crowding;
  const double lines = src.lines + dst.lines;
  work.fetch_distance = lines * overflow(lines / traffic.tiles, machine.l2, 0);
  work.l2_overflow = lines * overflow(lines / traffic.tiles, machine.l2, 0.3);
}

// The hardware's prefetcher follows a band along its rows, if those are few, long and apart.
bool is_followed(const Traffic& band) {
  const double rows = band.src.strip_runs / band.strips;
  return band.descending_lines == 0 && rows > 2 && rows < 20 && band.src.lines >= 8 * band.src.runs;
}

void count_misses(const Traffic& traffic, bool with_dst, bool converts, Work& work) {
  const Side& src = traffic.src;
  const Side dst = with_dst && !traffic.leads_dst ? traffic.dst : Side{};
  if (traffic.leads_dst) {
    work.led_lines = traffic.dst.strip_lines;
    work.led_runs = traffic.dst.strip_runs;
    work.led_crossed_lines = traffic.crossed_lines;
  } else {
    work.crossed_lines = traffic.crossed_lines;
  }
  const auto scattered = [&traffic](const Side& side) {
    return side.lines * std::min(1.0, side.strip_runs / traffic.strips / scattered_runs);
  };
  // One run that is read in order is what the hardware's prefetcher was made for.
  const bool is_flat =
      traffic.starts == 0 && traffic.written_runs <= traffic.strips && src.runs <= traffic.tiles;
  (traffic.band_columns > 0 ? work.unfetched_band_lines
   : !is_flat               ? work.unfetched_src_lines
   : converts               ? work.unfetched_cast_lines
                            : work.unfetched_flat_lines) = src.lines;
  // Such a run gets up to speed slowly, and only a long one goes in parts.
  if (is_flat) work.leading_flat_lines = std::min(src.lines, src.runs * 4 * leading_lines);
  work.unfetched_src_runs = src.runs;
  work.scattered_src_lines = scattered(src);
  work.crowded_src_lines = src.lines * src.channel_crowding;
  work.unfetched_dst_lines = dst.lines;
  work.unfetched_dst_runs = dst.strip_runs;
  work.scattered_dst_lines = scattered(dst);
  // A loop over a long run asks for its own lines.
  const auto in_short_runs = [](const Side& side) {
    return side.strip_lines * line_bytes > side.strip_runs * long_run_bytes ? 0 : side.lines;
  };
  if (traffic.band_columns == 0) {
    work.short_src_lines = traffic.starts == 0 ? in_short_runs(src) : src.lines;
    work.short_dst_lines = in_short_runs(dst);
  } else if (!is_followed(traffic)) {
    work.unfollowed_band_lines = src.lines;
  }
}

void count_bands(const Traffic& traffic, bool streams, Work& work) {
  const double lines = traffic.dst.strip_lines;
  (streams ? work.band_lines : work.stored_band_lines) = lines;
  work.band_tiles = streams ? std::max(traffic.tiles, traffic.seam_groups) : traffic.tiles;
  work.split_band_lines = traffic.split_band_lines;
  work.sliced_band_lines = traffic.sliced_band_lines;
  work.descending_lines = traffic.descending_lines;
  work.narrow_band_lines = lines * std::min(1.0, 4 / traffic.band_columns);
  work.crowded_band_loads = traffic.src.strip_lines * traffic.src.l1_crowding;
  // The more columns a strip writes side by side, the more their strides matter.
  const double across = lines - traffic.descending_lines;
  const double spread = traffic.stacked_lines > 0 ? 0 : std::min(1.0, traffic.band_columns / 8);
  // A tile's first stack is gathered while nothing is written.
  work.stacked_lines = traffic.stacked_lines * (1 + traffic.tiles / traffic.strips);
  work.stacked_runs = traffic.stacked_lines > 0 ? traffic.dst.strip_runs : 0;
  work.crowded_stacked_runs = work.stacked_runs * traffic.dst.channel_crowding;
  // A stack asks again for the lines that L2 has lost.
  work.crowded_narrow_fetches = traffic.split_band_lines * traffic.src.l2_crowding;
  if (streams) {
    work.crowded_band_stores = lines * traffic.dst.channel_crowding * spread;
    work.crowded_across_lines = across * traffic.dst.channel_crowding;
    work.aliased_band_stores = lines * traffic.dst.aliasing * std::min(1.0, 2 * spread);
    // A column's next line comes too late to go to memory with this one.
    work.wide_band_lines = across * std::min(1.0, traffic.band_columns / 64);
    work.crowded_wide_lines =
        across * traffic.dst.channel_crowding * std::min(1.0, traffic.band_columns / 256);
    work.scattered_band_stores = across * traffic.dst.l2_crowding;
    // A tile that is one run of the source stays in L1 while narrow strips come back to its lines.
    if (traffic.src.runs <= traffic.tiles) {
      work.compact_square_lines = traffic.square_band_lines;
      work.compact_across_lines = across;
    }
  } else {
    work.crowded_stores = lines * traffic.dst.channel_crowding * spread;
    // More columns start at one place in a page than a set of L1 holds.
    if (traffic.dst.aliasing > 0 && traffic.stacked_lines == 0) {
      work.overflowing_band_lines = lines * std::max(0.0, traffic.dst.l1_crowding - 1);
    }
    work.stored_seam_groups = traffic.seam_groups;
    work.scattered_band_lines = across * traffic.dst.l2_crowding;
  }
  work.relayed_lines = traffic.relayed_lines;
  work.seams = traffic.seams;
}

void count_strips(const Traffic& traffic, bool streams, const Machine& machine, Work& work) {
  const Side& src = traffic.src;
  const Side& dst = traffic.dst;
  work.buffered_lines = traffic.buffered_lines;
  const double in_l1 = (src.strip_lines + traffic.buffered_lines) / traffic.strips;
  work.l1_overflow = traffic.buffered_lines * overflow(in_l1, machine.l1, 0.4);
  if (traffic.written_runs == 0) {  // The gather's destination takes the buffer's place.
    const double both = (src.strip_lines + dst.strip_lines) / traffic.strips;
    work.direct_overflow = dst.strip_lines * overflow(both, machine.l1, 0.4);
  }
  work.crowded_loads = src.strip_lines * src.l1_crowding;
  work.crowded_stores = dst.strip_lines * dst.l1_crowding;
  if (streams) {
    work.streamed_lines = dst.strip_lines;
    work.streamed_runs = dst.strip_runs;
    work.crowded_streams = dst.strip_runs * dst.channel_crowding;
  } else {
    work.stored_lines = dst.strip_lines;
    work.stored_runs = traffic.written_runs;
  }
}

}  // namespace

Work work_of(const Traffic& traffic, Policy policy, bool converts, const Machine& machine) {
  Work work{.tiles = traffic.tiles,
            .strips = traffic.strips,
            .offsets = traffic.offsets,
            .shuffles = traffic.shuffles,
            .moves = traffic.moves,
            .starts = traffic.starts,
            .loaded_lines = traffic.src.strip_lines,
            .loaded_runs = traffic.src.strip_runs};
  if (converts) {
    work.converted_lines =
        traffic.written_runs > 0 ? std::max(traffic.src.lines, traffic.dst.lines) : 0;
    const double joints = traffic.joints + traffic.odd_row_joints;
    work.converted_runs = traffic.written_runs + (policy.stream ? 2 * joints : 0);
  }
  if (policy.stream) {
    work.streamed_tile_runs = traffic.dst.runs;
    work.joints = traffic.joints;
    work.lost_joints = traffic.lost_joints;
    work.even_row_joints = traffic.even_row_joints;
    work.odd_row_joints = traffic.odd_row_joints;
  }
  policy.prefetch ? count_fetches(traffic, !policy.stream, machine, work)
                  : count_misses(traffic, !policy.stream, converts, work);
  traffic.band_columns > 0 ? count_bands(traffic, policy.stream, work)
                           : count_strips(traffic, policy.stream, machine, work);
  return work;
}

void Work::add(const Work& other, double factor) {
#define RESTRIDE_ADD(name) name += other.name * factor;  // NOLINT(bugprone-macro-parentheses)
  RESTRIDE_COUNTS(RESTRIDE_ADD)
#undef RESTRIDE_ADD
}

double time_of(const Work& counts, const Work& costs) {
  double time = 0;
#define RESTRIDE_TERM(name) time += counts.name * costs.name;
  RESTRIDE_COUNTS(RESTRIDE_TERM)
#undef RESTRIDE_TERM
  return time;
}

}  // namespace restride::cpu
