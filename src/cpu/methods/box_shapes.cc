#include "cpu/methods/box_shapes.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "cpu/memory/crowding.h"
#include "cpu/methods/parts.h"

namespace restride::cpu {
namespace {

// A cast makes a vector at a time, and takes many times as long to make less.
constexpr int64_t least_cast_bytes = 32;

// Grows a box to about `volume` elements, a loop at a time. The extent along loop k stays a
// multiple of granule(k, wanted).
template <class Order, class Granule>
void grow(const Nest& nest, const Order& order, int64_t volume, Granule granule, Box& box) {
  for (const size_t k : order) {
    const int64_t extent = nest.loops[k].extent;
    if (box[k] == extent) continue;
    const int64_t wanted = divide_nearest(volume, volume_of(box) / box[k]);
    if (wanted <= box[k]) return;
    box[k] = std::max(box[k], even_part(extent, wanted, granule(k, wanted)));
    if (box[k] < extent) return;
  }
}

auto dst_order(const Nest& nest) { return std::views::iota(size_t{0}, nest.loops.size()); }

// Sizes are in bytes of the source, unless the destination's elements are far wider, or have gaps.
int64_t volume_in(int64_t bytes, const Nest& nest) {
  // A row that repeats one element passes the gap after it only once.
  const int64_t repeats = nest.loops[0].src_stride == 0 ? nest.loops[0].extent : 1;
  const int64_t pitch = src_pitch(nest.loops, nest.src.size) / repeats;
  const int64_t dst =
      nest.dense_loops() > 0
          ? nest.dst.size / 4
          : std::max<int64_t>(nest.dst.size, std::min(nest.loops[0].dst_stride, line_bytes));
  return bytes / std::max<int64_t>({pitch, nest.src.size, dst});
}

// L1 must hold a line of each run that the rows add to.
bool can_follow_source(const Problem& problem) {
  constexpr int64_t most_runs = 64;
  const Nest& nest = problem.nest;
  const int64_t row = nest.unit_length();
  if (!problem.tuning.profile.rows_follow_source) return false;
  if (problem.streams || row * nest.src.size < line_bytes || nest.dense_loops() < 2) return false;
  StepList steps;
  int64_t runs = 1;
  for (const uint8_t k : nest.by_src) {
    const Loop& loop = nest.loops[k];
    if (loop.src_stride == 0) return false;
    if (k == 1) break;
    if (k == 0) continue;
    steps.push_back({loop.extent, loop.dst_stride});
    runs *= loop.extent;
  }
  return runs > 1 && runs <= most_runs &&
         runs * row * nest.src.size <= problem.tuning.machine.l1.bytes &&
         crowding(problem.tuning.machine.l1, steps, runs, 0) == 0;
}

// True for rows of a line or more that repeat one element, and for rows of two lines or more that
// are repeated many times. If they reach the epilogue ungathered, it converts each only once.
bool has_long_repeats(const Problem& problem) {
  const Nest& nest = problem.nest;
  if (!problem.converts() || problem.form >= Form::updated || problem.streams) return false;
  if (const Loop& inner = nest.loops[0]; inner.src_stride == 0) {
    return inner.extent >= 16 && inner.extent * nest.dst.size >= line_bytes;
  }
  return nest.loops.size() > 1 && nest.loops[1].src_stride == 0 && nest.loops[1].extent >= 8 &&
         nest.dst_unit_bytes() >= 2 * line_bytes;
}

// True for rows with a step, whose cast reads its elements where they are.
bool is_converted_spaced(const Problem& problem) {
  const Nest& nest = problem.nest;
  const Loop& inner = nest.loops[0];
  const int64_t step = std::abs(inner.src_stride);
  if (problem.keeps_bits() || problem.streams || !problem.has_spaced_loop() || inner.extent < 32 ||
      !nest.is_gathered()) {
    return false;
  }
  // With gaps to leave, the same loop would follow the gather.
  const bool has_gaps = inner.dst_stride != nest.dst.size;
  if (has_gaps && nest.by_src[0] == 0) return step <= line_bytes;
  // Vectors are faster for narrow elements, and to saturate.
  if (nest.src.size < (nest.src.dtype == nest.dst.dtype ? 8 : 4) ||
      (is_integer(nest.dst.dtype) && !is_integer(nest.src.dtype))) {
    return false;
  }
  // Vectors reverse words faster.
  if (nest.by_src[0] == 0) return step > 4 && step <= line_bytes;
  // A transpose comes back to each line, so the caches must keep it. Vectors are faster where they
  // both transpose and convert in a few steps.
  const bool is_kept = step <= line_bytes || (problem.is_near() && step % (4 * line_bytes) != 0);
  const bool suits_vectors = !has_gaps && (nest.src == DType::float64 || nest.src.size == 4) &&
                             std::abs(nest.loops[nest.by_src[0]].src_stride) == nest.src.size;
  return is_kept && !suits_vectors;
}

// A weave gains a tenth in L2. Beyond it, whole rows are faster if the last cache has lost them.
bool is_best_woven(const Problem& problem) {
  return problem.is_in_l2() && problem.keeps_bits() && !problem.streams &&
         weaves(problem, Path::unbuffered);
}

// Null if they may not.
const char* why_rows_beat_direct(const Problem& problem, int64_t row_bytes) {
  if (row_bytes >= problem.tuning.long_row_bytes && row_bytes % 16 != 0) {
    return "only the epilogue aligns the stores of such rows";
  }
  if (row_bytes >= 2 * line_bytes && can_follow_source(problem)) {
    return "the rows are best read in the source's order";
  }
  return nullptr;
}

// Wide units go down a strip's rows, and come back to each row's line for the next column, unless
// they happen to end it. True if L1 has lost that line by then.
bool loses_rows(const Problem& problem, const Box& strip) {
  const Nest& nest = problem.nest;
  if (problem.streams || nest.src_unit_bytes() < 16) return false;
  StepList steps;
  int64_t rows = 1;
  const size_t first = nest.unit_length() > 1 ? 1 : 0;
  for (size_t k = first; k < strip.size() && k != nest.by_src[first]; ++k) {
    steps.push_back({strip[k], nest.loops[k].src_stride});
    rows *= strip[k];
  }
  return crowding(problem.tuning.machine.l1, steps, rows, 0) > 1;
}

// True if a strip needs no room in L1, and so is as large as a tile.
bool fills_tile(const Problem& problem, Path path) {
  const Nest& nest = problem.nest;
  const Loop& inner = nest.loops[0];
  if (path == Path::unbuffered) {
    return inner.src_stride == 0 && inner.extent * nest.dst.size >= problem.tuning.long_row_bytes;
  }
  // Every cut in one row makes a joint, and rows fetch each other only within a strip. Shorter ones
  // would need long tables.
  const bool copies_rows =
      !problem.streams && problem.keeps_bits() && nest.src_unit_bytes() > 4 * line_bytes;
  return path == Path::ungathered && (nest.loops.size() == 1 || copies_rows);
}

int64_t strip_bytes(const Problem& problem, Path path, const Size& size) {
  const Nest& nest = problem.nest;
  if (fills_tile(problem, path)) return size.tile_bytes;
  if (path == Path::ungathered) return 2 * size.strip_bytes;
  if (problem.streams && nest.merges_planes_of(line_bytes)) {
    return std::min(size.strip_bytes, problem.tuning.profile.merged_bytes);
  }
  return size.strip_bytes;
}

Box strip_for(const Problem& problem, Path path, const Size& size) {
  const Nest& nest = problem.nest;
  const Loop& inner = nest.loops[0];
  const int64_t bytes = strip_bytes(problem, path, size);
  // Whole lines, where that is a small step, and else whole blocks of the gather.
  const auto granule = [&nest](size_t k, int64_t wanted) {
    const Loop& loop = nest.loops[k];
    const auto steps = [&loop](int64_t bytes) {
      return bytes / std::gcd(loop.src_stride | loop.dst_stride, bytes);
    };
    int64_t granule = steps(line_bytes);
    while (2 * granule > wanted && granule > std::min(steps(16), wanted)) granule /= 2;
    return granule;
  };
  Box box(nest.loops.size(), 1);
  if (follows_source(problem, path)) {
    grow(nest, nest.by_src, volume_in(bytes, nest), granule, box);
    return box;
  }
  // A strip takes a few repeats however long the row is, so that it is made only once for them.
  const auto repeated = [&](size_t k, int64_t repeats) {
    box[k] = repeats;
    grow(nest, dst_order(nest), volume_in(2 * bytes, nest), granule, box);
    return box;
  };
  if (path == Path::ungathered && inner.src_stride != 0 && nest.dst.size <= nest.src.size &&
      has_long_repeats(problem)) {
    return repeated(1, even_part(nest.loops[1].extent, 8, 8));
  }
  if (const size_t k = path == Path::buffered ? nest.repeating_loop() : 0; k != 0) {
    return repeated(k, even_part(nest.loops[k].extent, 16, 1));
  }
  // A few rows are enough for the destination, and the source is then read nearly in order.
  const auto band_of = [&](int64_t run) {
    Box band(nest.loops.size(), 1);
    grow(nest, dst_order(nest), std::min(run, volume_in(bytes, nest)), granule, band);
    grow(nest, nest.by_src, volume_in(bytes, nest), granule, band);
    return band;
  };
  if (path == Path::unbuffered && weaves(problem, path)) {
    box = band_of(GatherShape::woven_rows * nest.unit_length());
  } else if (size.band_bytes != 0 && nest.src_unit_bytes() >= line_bytes) {
    box = band_of(size.run_bytes / nest.dst.size);
  } else {
    // A fill of a line or more takes so long that it does not matter where its source lies.
    if (path != Path::ungathered &&
        (inner.src_stride != 0 || inner.extent * nest.dst.size < line_bytes)) {
      const int64_t rows = divide_up(size.run_bytes, nest.dst_unit_bytes());
      const int64_t width = std::clamp<int64_t>(bytes / rows, 16, line_bytes);
      grow(nest, nest.by_src, width / nest.src.size, granule, box);
    }
    grow(nest, dst_order(nest), volume_in(bytes, nest), granule, box);
  }
  return loses_rows(problem, box) ? band_of(problem.tuning.machine.l1.ways * nest.unit_length())
                                  : box;
}

Box tile_for(const Problem& problem, Path path, const Box& strip, const Size& size) {
  const Nest& nest = problem.nest;
  const auto granule = [&strip](size_t k, int64_t) { return strip[k]; };
  Box box = strip;
  const int64_t height = nest.loops.size() > 1 && !fills_tile(problem, path) ? size.height : 1;
  grow(nest, dst_order(nest), height * volume_of(strip), granule, box);
  // Threads that write the parts of many short runs take each other's lines at every cut.
  if (problem.is_shared && problem.is_shared_by_dst()) {
    for (size_t k = 0; k < nest.dense_loops(); ++k) {
      const Loop& loop = nest.loops[k];
      const bool leaves_some = volume_of(box) / box[k] * loop.extent < nest.count;
      if (leaves_some && loop.extent * loop.dst_stride <= least_page) box[k] = loop.extent;
    }
  }
  grow(nest, nest.by_src, volume_in(size.tile_bytes, nest), granule, box);
  return box;
}

// A strip that is streamed ends in two joints, and rows need no room in L1. So it takes up to four
// times as much of a run, if its tile has that anyway.
void lengthen(const Nest& nest, const Box& tile, Box& strip) {
  const size_t k =
      std::ranges::mismatch(strip, nest.loops, {}, {}, &Loop::extent).in1 - strip.begin();
  if (k == strip.size()) return;
  int64_t factor = 4;
  while (tile[k] != nest.loops[k].extent && tile[k] % (factor * strip[k]) != 0) --factor;
  strip[k] = std::min(factor * strip[k], tile[k]);
}

}  // namespace

const char* refusal_of(const Problem& problem, Path path) {
  const Nest& nest = problem.nest;
  const Loop& inner = nest.loops[0];
  const int64_t row_bytes = inner.src_stride == nest.src.size ? inner.extent * nest.src.size : 0;
  const bool is_one_row = row_bytes != 0 && nest.loops.size() == 1;
  if (problem.copies_into_gaps()) {
    const bool has_rows = path == Path::ungathered || inner.src_stride == nest.src.size;
    return path != Path::unbuffered && has_rows ? "only a gather can leave the gaps" : nullptr;
  }
  if (!is_one_row && row_bytes >= line_bytes && inner.extent * nest.dst.size < least_cast_bytes) {
    if (path == Path::ungathered) return "a converted row is shorter than a vector";
  } else if (problem.form >= Form::general && inner.extent < 256 && nest.dense_loops() > 1) {
    if (path == Path::ungathered) return "each short row would look up its own scale";
  } else if (has_long_repeats(problem)) {
    if (path == Path::buffered) return "what is repeated is best converted once";
  } else if (is_converted_spaced(problem)) {
    if (path == Path::buffered) return "the cast takes its elements where they are";
  } else if (path == Path::ungathered) {
    if (row_bytes < line_bytes && !is_one_row) return "no row of a cache line stays as it is";
  } else if (row_bytes >= problem.tuning.small_bytes || is_one_row) {
    return "the rows are long enough as they are";
  } else if (path == Path::buffered && !problem.streams && row_bytes >= 4 * line_bytes) {
    const int64_t length = nest.unit_length();
    if (length >= 64 || (nest.dst.size < nest.src.size && length * nest.dst.size >= line_bytes)) {
      return "a gather would take longer than writing the rows from where they are";
    }
  }
  if (path == Path::buffered) return nullptr;
  if (path == Path::ungathered) return is_best_woven(problem) ? "a weave is faster" : nullptr;
  if (!problem.keeps_bits()) return "the values change";
  return is_best_woven(problem) ? nullptr : why_rows_beat_direct(problem, row_bytes);
}

BoxShapes shapes_for(const Problem& problem, Path path, const Size& size) {
  BoxShapes shapes{strip_for(problem, path, size), {}};
  shapes.tile = tile_for(problem, path, shapes.strip, size);
  if (path == Path::ungathered && problem.streams && size.band_bytes == 0) {
    lengthen(problem.nest, shapes.tile, shapes.strip);
  }
  return shapes;
}

bool follows_source(const Problem& problem, Path path) {
  return path == Path::ungathered && can_follow_source(problem);
}

}  // namespace restride::cpu
