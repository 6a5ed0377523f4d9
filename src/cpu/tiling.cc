#include "cpu/tiling.h"

#include <algorithm>
#include <numeric>

#include "cpu/kernels/prefetch.h"

namespace restride::cpu {
namespace {

// Shorter runs than these, at scattered places, leave much of the memory's bandwidth unused.
constexpr int64_t dst_run_bytes = 512;
constexpr int64_t src_run_bytes = 512;
// From this length, joining the ends of rows costs less than staging them.
constexpr int64_t long_row_bytes = 512;
// Smaller panels spend too much of their time on bookkeeping.
constexpr int64_t least_panel_bytes = 6 << 10;
// Two of these fit in any L2, with room to spare.
constexpr int64_t most_panel_bytes = 80 << 10;
// A strip stays in L1 beside the lines being prefetched, and its reads and writes alternate finely
// enough to overlap.
constexpr int64_t strip_bytes = 8 << 10;
// With fewer source runs than this, a panel survives in L2 even if they all map to the same sets.
constexpr int64_t many_rows = 32;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
int64_t divide_nearest(int64_t a, int64_t b) { return (a + b / 2) / b; }

// About `wanted`, such that the parts of `extent` come out nearly equal.
int64_t even_part(int64_t extent, int64_t wanted, int64_t multiple_of) {
  const int64_t parts = std::max<int64_t>(1, divide_nearest(extent, wanted));
  return std::min(extent, divide_up(divide_up(extent, parts), multiple_of) * multiple_of);
}

class Tiler {
 public:
  Tiler(const Recipe& recipe, Tiling& tiling) : t_(tiling), loops_(tiling.loops) {
    take_loops(recipe);
    order_by_src();
    choose_unit();
    choose_panel();
    choose_method();
    lay_out_staging();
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

  void choose_unit() {
    TiledLoop& inner = loops_[0];
    if (inner.src_stride != t_.src.size) return;
    if (loops_.size() == 1 || inner.extent * t_.src.size >= long_row_bytes) {
      t_.method = Method::rows;
    } else if (inner.dst_stride == t_.dst.size) {
      inner.role = Role::unit;
      unit_length_ = inner.extent;
      first_ = 1;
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

  void choose_panel() {
    const int64_t count = volume(&TiledLoop::extent);
    const int64_t least = 2 * least_panel_bytes / (t_.src.size + t_.dst.size);
    if (count <= 2 * least) {
      for (TiledLoop& loop : loops_) loop.panel = loop.extent;
    } else {
      int64_t dst_bytes = dst_run_bytes;
      int64_t src_bytes = src_run_bytes;
      for (bool dst_turn = true; try_panel(dst_bytes, src_bytes) < least; dst_turn = !dst_turn) {
        (dst_turn ? dst_bytes : src_bytes) *= 2;
      }
      for (bool src_turn = true; volume(&TiledLoop::panel) * t_.src.size > most_panel_bytes;
           src_turn = !src_turn) {
        (src_turn ? src_bytes : dst_bytes) /= 2;
        try_panel(dst_bytes, src_bytes);
      }
    }
    for (TiledLoop& loop : loops_) loop.tile = loop.panel;
  }

  void choose_method() {
    if (t_.method == Method::rows) return;
    assign_roles();
    const int64_t bytes = volume(&TiledLoop::panel) * t_.src.size;
    if (bytes <= 2 * strip_bytes) return;
    if (t_.transposes && rows_ >= many_rows && rows_are_apart()) {
      t_.method = Method::slices;
      return;
    }
    // Strips along the outermost loop leave the destination's runs as long as they can be.
    t_.strip_loop = loops_.size() - 1;
    while (loops_[t_.strip_loop].panel == 1) --t_.strip_loop;
    TiledLoop& loop = loops_[t_.strip_loop];
    const int64_t wanted = std::max<int64_t>(1, strip_bytes / (bytes / loop.panel));
    const bool contiguous = loop.src_stride == unit_bytes();
    const int64_t per_line = std::clamp<int64_t>(line_bytes / unit_bytes(), 1, 16);
    loop.tile = even_part(loop.panel, wanted, contiguous ? per_line : 1);
    assign_roles();
  }

  // True unless some loop of the panel continues the columns in the source.
  bool rows_are_apart() const {
    return std::ranges::none_of(loops_, [this](const TiledLoop& loop) {
      return loop.panel > 1 && loop.src_stride == columns_ * unit_bytes();
    });
  }

  // Rows are the loops that are contiguous in the destination, and columns those in the source.
  // Where both could take the same loop, the shorter side does.
  void assign_roles() {
    for (size_t k = first_; k < loops_.size(); ++k) loops_[k].role = Role::plane;
    rows_ = columns_ = 1;
    const auto extend = [this](Role role) {
      const bool row = role == Role::row;
      int64_t& length = row ? rows_ : columns_;
      for (TiledLoop& loop : loops_) {
        const bool continues = row ? loop.dst_stride == length * unit_length_ * t_.dst.size
                                   : loop.src_stride == length * unit_bytes();
        if (loop.role == role && loop.tile < loop.extent) return false;
        if (loop.role != Role::plane || loop.tile == 1 || !continues) continue;
        if (row && !follows_rows(loop)) continue;
        if (!row && columns_end_short()) return false;
        loop.role = role;
        length *= loop.tile;
        return true;
      }
      return false;
    };
    t_.transposes = extend(Role::row) && extend(Role::column);
    if (!t_.transposes) return choose_strided_row();
    while (rows_ <= columns_ ? extend(Role::row) || extend(Role::column)
                             : extend(Role::column) || extend(Role::row)) {
    }
  }

  bool follows_rows(const TiledLoop& loop) const {
    return &loop == &loops_[first_] || (&loop)[-1].role == Role::row;
  }

  bool columns_end_short() const {
    return std::ranges::any_of(loops_, [](const TiledLoop& loop) {
      return loop.role == Role::column && loop.tile < loop.extent;
    });
  }

  // The tile is in L1, so a long inner loop matters more than a contiguous one.
  void choose_strided_row() {
    constexpr int64_t long_enough = 16;
    size_t best = first_;
    for (size_t k = first_; k < loops_.size(); ++k) {
      loops_[k].role = Role::plane;
      if (loops_[best].tile < std::min(long_enough, loops_[k].tile)) best = k;
    }
    loops_[best].role = Role::row;
    rows_ = loops_[best].tile;
    columns_ = 1;
  }

  void lay_out_staging() {
    const auto continues_run = [this](size_t k) {
      const TiledLoop& inner = loops_[k - 1];
      return inner.tile == inner.extent &&
             loops_[k].dst_stride - inner.dst_stride == (inner.extent - 1) * inner.dst_stride;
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
    t_.table_entries += rows_ + columns_ + 2 * (elements / (unit_length_ * rows_ * columns_));
  }

  // First along the destination's runs, so that their ends soon meet in the LineCombiner; then in
  // the source's order.
  void order_walk() {
    const auto steps = [this](uint8_t k) { return loops_[k].panel < loops_[k].extent; };
    const uint8_t* const first = std::ranges::find_if(by_dst_, steps);
    if (first == by_dst_.end()) return;
    t_.walk.push_back(*first);
    for (const uint8_t k : t_.by_src) {
      if (k != *first && steps(k)) t_.walk.push_back(k);
      t_.panel_count *= divide_up(loops_[k].extent, loops_[k].panel);
    }
  }

  Tiling& t_;
  SmallVector<TiledLoop, 4>& loops_;
  LoopOrder by_dst_;
  size_t first_ = 0;  // The first loop outside the unit.
  int64_t unit_length_ = 1;
  int64_t rows_ = 1;
  int64_t columns_ = 1;
};

}  // namespace

Tiling::Tiling(const Recipe& recipe) { const Tiler tiler(recipe, *this); }

}  // namespace restride::cpu
