#include "cpu/tiling.h"

#include <algorithm>
#include <numeric>

#include "cpu/banding.h"
#include "cpu/parts.h"
#include "cpu/roles.h"

namespace restride::cpu {
namespace {

// Shorter runs than these, at scattered places, leave much of the memory's bandwidth unused.
constexpr int64_t dst_run_bytes = 512;
constexpr int64_t src_run_bytes = 512;
// From this length, a row goes through stages as fast from memory as from a tile.
constexpr int64_t long_row_bytes = 1024;
// Smaller panels spend too much of their time on bookkeeping.
constexpr int64_t least_panel_bytes = 32 << 10;
// Two of these fit in any L2, with room to spare. An item of up to twice the least size stays
// whole.
constexpr int64_t most_panel_bytes = 80 << 10;
// A strip stays in L1 beside the lines being prefetched, and its reads and writes alternate finely
// enough to overlap.
constexpr int64_t strip_bytes = 8 << 10;
// A shorter run is mostly ends of lines, and gains nothing from streaming.
constexpr int64_t least_streamed_run_bytes = 256;

// Up to this size, the two lines at an item's ends are too large a share of it for streaming.
constexpr int64_t small_item_bytes = 16 << 10;
// And up to this size, one that is in cache needs no strips.
constexpr int64_t small_cached_item_bytes = 96 << 10;
// It bounds the plan's memory for each recipe.
constexpr int64_t most_small_table_entries = 1024;
// From this length, a row is worth the slow start of the hardware's prefetcher.
constexpr int64_t in_order_row_bytes = 32 << 10;

class Tiler {
 public:
  Tiler(const Recipe& recipe, const Target& target, Tiling& tiling)
      : t_(tiling), loops_(tiling.loops) {
    take_loops(recipe);
    order_by_src();
    const int64_t bytes = recipe.count * std::max(recipe.src.size, recipe.dst.size);
    const int64_t most = target.policy.prefetch ? small_item_bytes : small_cached_item_bytes;
    const bool small = bytes <= most && 4 * dst_runs() <= most_small_table_entries;
    if (bytes > most / 2 && target.direct && choose_bands(t_)) {
      t_.method = Method::bands;
      t_.is_direct = true;
      t_.may_stream = target.policy.stream;
    } else {
      choose_unit(target.direct && !small);
      choose_panel(small);
      if (t_.method == Method::strips && !small) choose_strips();
      lay_out_staging();
      t_.may_stream = target.policy.stream && !small && has_long_dst_runs();
      t_.is_small = small && t_.table_entries <= most_small_table_entries;
    }
    t_.panel_elements = volume(&TiledLoop::panel) / t_.banding.parts;
    t_.dst_reach = recipe.dst_reach.high;
    measure_depth();
    order_walk();
  }

 private:
  void take_loops(const Recipe& recipe) {
    const auto take = [this](const LoopNest& nest) {
      for (size_t k = nest.size(); k-- > 0;) loops_.push_back({nest[k]});
    };
    if (recipe.src.dtype == DType::opaque) {
      t_.src = t_.dst = DType::uint8;
      LoopNest bytes = recipe.loops;
      if (recipe.src.size > 1) bytes.push_back({recipe.src.size, 1, 1});
      take(fuse_loops(bytes));
    } else {
      t_.src = recipe.src;
      t_.dst = recipe.dst;
      take(recipe.loops);
    }
    if (loops_.empty()) take({{1, t_.src.size, t_.dst.size}});
  }

  void order_by_src() {
    for (size_t k = 0; k < loops_.size(); ++k) by_dst_.push_back(static_cast<uint8_t>(k));
    t_.by_src = by_dst_;
    // Less one and unsigned, so that broadcast loops come last.
    std::ranges::sort(t_.by_src, {}, [this](uint8_t k) {
      return static_cast<uint64_t>(std::abs(loops_[k].src_stride) - 1);
    });
  }

  // The evenly spaced runs that the destination has.
  int64_t dst_runs() const {
    size_t k = 1;
    while (k < loops_.size() && continues_in_dst(k)) ++k;
    int64_t runs = 1;
    for (; k < loops_.size(); ++k) runs *= loops_[k].extent;
    return runs;
  }

  bool continues_in_dst(size_t k) const {
    const TiledLoop& inner = loops_[k - 1];
    return loops_[k].dst_stride - inner.dst_stride == (inner.extent - 1) * inner.dst_stride;
  }

  void choose_unit(bool direct) {
    TiledLoop& inner = loops_[0];
    if (inner.src_stride != t_.src.size) return;
    const int64_t bytes = inner.extent * t_.src.size;
    const bool is_long = loops_.size() == 1 || bytes >= long_row_bytes;
    if (is_long ||
        (direct && bytes >= line_bytes && t_.src == t_.dst && inner.dst_stride == t_.dst.size)) {
      t_.method = Method::rows;
      t_.is_direct = !is_long;
      t_.reads_in_order = loops_.size() == 1 || bytes >= in_order_row_bytes;
    } else if (inner.dst_stride == t_.dst.size) {
      inner.role = Role::unit;
      unit_length_ = inner.extent;
    }
  }

  int64_t unit_bytes() const { return unit_length_ * t_.src.size; }

  int64_t volume(int64_t TiledLoop::*extent) const {
    int64_t elements = 1;
    for (const TiledLoop& loop : loops_) elements *= loop.*extent;
    return elements;
  }

  // Widens the panel until the innermost loops of one side span about `bytes`.
  void widen(const LoopOrder& order, int64_t element_size, int64_t bytes) {
    int64_t spanned = unit_length_ * element_size;
    for (const uint8_t k : order) {
      TiledLoop& loop = loops_[k];
      if (loop.role == Role::unit) continue;
      const int64_t wanted = divide_nearest(bytes, spanned);
      if (wanted <= 1) return;
      // Whole lines, where that is a small step, keep blocks whole and runs aligned alike.
      const int64_t per_line = line_bytes / std::gcd(spanned, line_bytes);
      const int64_t part = even_part(loop.extent, wanted, 2 * per_line <= wanted ? per_line : 1);
      loop.panel = std::max(loop.panel, part);
      if (loop.panel < loop.extent) return;
      spanned *= loop.extent;
    }
  }

  int64_t try_panel(int64_t dst_bytes, int64_t src_bytes) {
    for (TiledLoop& loop : loops_) loop.panel = loop.role == Role::unit ? loop.extent : 1;
    widen(by_dst_, t_.dst.size, dst_bytes);
    widen(t_.by_src, t_.src.size, src_bytes);
    return volume(&TiledLoop::panel);
  }

  void choose_panel(bool small) {
    const int64_t count = volume(&TiledLoop::extent);
    // Rows have less to keep in cache.
    const int64_t least =
        (t_.method == Method::rows ? 4 : 1) * 2 * least_panel_bytes / (t_.src.size + t_.dst.size);
    if (small || count <= 2 * least) {
      for (TiledLoop& loop : loops_) loop.panel = loop.extent;
    } else {
      int64_t dst_bytes = dst_run_bytes;
      int64_t src_bytes = src_run_bytes;
      if (t_.reads_in_order) src_bytes = 1;
      for (bool dst_turn = true; try_panel(dst_bytes, src_bytes) < least; dst_turn = !dst_turn) {
        (dst_turn || t_.reads_in_order ? dst_bytes : src_bytes) *= 2;
      }
      for (bool src_turn = true; volume(&TiledLoop::panel) * t_.src.size > most_panel_bytes;
           src_turn = !src_turn) {
        (src_turn ? src_bytes : dst_bytes) /= 2;
        try_panel(dst_bytes, src_bytes);
      }
    }
    for (TiledLoop& loop : loops_) loop.tile = loop.panel;
  }

  void choose_strips() {
    const int64_t bytes = volume(&TiledLoop::panel) * t_.src.size;
    if (bytes <= 2 * strip_bytes) return;
    // Strips along the outermost loop leave the destination's runs as long as they can be.
    t_.strip_loop = loops_.size() - 1;
    while (loops_[t_.strip_loop].panel == 1) --t_.strip_loop;
    TiledLoop& loop = loops_[t_.strip_loop];
    const int64_t wanted = std::max<int64_t>(1, strip_bytes / (bytes / loop.panel));
    const bool contiguous = loop.src_stride == unit_bytes();
    const int64_t per_line = std::clamp<int64_t>(line_bytes / unit_bytes(), 1, 16);
    loop.tile = even_part(loop.panel, wanted, contiguous ? per_line : 1);
  }

  bool has_long_dst_runs() const {
    int64_t bytes = t_.dst.size;
    for (const TiledLoop& loop : loops_) {
      if (loop.dst_stride != bytes) break;
      bytes *= loop.tile;
    }
    return bytes >= least_streamed_run_bytes;
  }

  void lay_out_staging() {
    const auto continues_run = [this](size_t k) {
      return loops_[k - 1].tile == loops_[k - 1].extent && continues_in_dst(k);
    };
    while (t_.method != Method::rows && t_.run_loops < loops_.size() &&
           continues_run(t_.run_loops)) {
      ++t_.run_loops;
    }
    int64_t stride = t_.src.size;
    for (size_t k = 0; k < loops_.size(); ++k) {
      if (k < t_.run_loops) t_.run_length *= loops_[k].tile;
      // Runs an odd number of lines apart spread over all the cache's sets.
      if (k == t_.run_loops && stride >= 4 * line_bytes) {
        stride = (divide_up(stride, line_bytes) | 1) * line_bytes;
      }
      loops_[k].staged_stride = stride;
      stride *= loops_[k].tile;
    }
    const int64_t elements = volume(&TiledLoop::tile);
    t_.table_entries = 2 * (elements / t_.run_length);
    if (t_.method == Method::rows) return;
    t_.staged_bytes = stride;
    const auto [rows, columns] = assign_roles(t_);
    t_.table_entries += rows + columns + 2 * (elements / (unit_length_ * rows * columns));
  }

  // The panel is read in order if the kernels step last along the source's outermost loop.
  void measure_depth() {
    if (t_.reads_in_order) return;
    t_.read_depth = t_.panel_elements * t_.src.size;
    size_t outer = 0;
    size_t dst_outer = 0;
    for (const uint8_t k : t_.by_src) {
      if (loops_[k].panel == 1) continue;
      outer = k;
      dst_outer = std::max(dst_outer, outer);
    }
    const TiledLoop& loop = loops_[outer];
    if (t_.method == Method::bands) {
      if (outer != 0 && outer == t_.banding.plane_loop) t_.read_depth /= loop.panel;
    } else if (outer == dst_outer) {
      t_.read_depth = t_.read_depth / loop.panel * (t_.method == Method::rows ? 1 : loop.tile);
    }
  }

  // In the source's order. But without bands, first along the destination's runs, so that their
  // ends soon meet in the LineCombiner.
  void order_walk() {
    const auto steps = [this](uint8_t k) { return loops_[k].panel < loops_[k].extent; };
    t_.panel_count = t_.banding.parts;
    const uint8_t* const first = std::ranges::find_if(by_dst_, steps);
    if (first == by_dst_.end()) return;
    const bool dst_first = t_.method != Method::bands;
    if (dst_first) t_.walk.push_back(*first);
    for (const uint8_t k : t_.by_src) {
      if (steps(k) && !(dst_first && k == *first)) t_.walk.push_back(k);
      t_.panel_count *= divide_up(loops_[k].extent, loops_[k].panel);
    }
  }

  Tiling& t_;
  SmallVector<TiledLoop, 4>& loops_;
  LoopOrder by_dst_;
  int64_t unit_length_ = 1;
};

}  // namespace

Tiling::Tiling(const Recipe& recipe, const Target& target) {
  const Tiler tiler(recipe, target, *this);
}

}  // namespace restride::cpu
