#include "cpu/banding.h"

#include <algorithm>
#include <bit>

#include "cpu/parts.h"

namespace restride::cpu {
namespace {

// From this length a row of the source is better copied as a run than as pieces.
constexpr int64_t most_pieced_bytes = 192;
// The two ends of a run cost as much as a few lines. A relayed column has its own ends, and columns
// that are joined by seams share theirs.
constexpr int64_t least_relayed_bytes = 512;
constexpr int64_t least_joined_bytes = 2048;
// Fewer rows and columns than this do not pay for the calls of the kernels.
constexpr int64_t least_plane_bytes = 4096;
// Half of L1.
constexpr int64_t most_strip_plane_bytes = 16 << 10;
// The ring of so many columns stays near L1.
constexpr int64_t usual_columns = 512;
// The source is read in runs of about this length, where it has them,
constexpr int64_t wanted_row_bytes = 2048;
// and for the sake of runs up to this length, columns are shortened down to that length.
constexpr int64_t least_row_bytes = 768;
constexpr int64_t least_shortened_bytes = 2048;
// Two panels stay in any L2.
constexpr int64_t panel_bytes = 64 << 10;
// Where it saves cutting the rows, a panel may be so large.
constexpr int64_t uncut_panel_bytes = 256 << 10;

// Addresses so far apart share a set of L2.
constexpr int64_t l2_way_bytes = 128 << 10;

class Bander {
 public:
  explicit Bander(Tiling& tiling) : t_(tiling), loops_(tiling.loops) {}

  bool choose() {
    if (loops_.size() < 2 || loops_[0].dst_stride != t_.dst.size || !choose_unit()) return false;
    while (dense_loops_ < loops_.size() &&
           loops_[dense_loops_].dst_stride == run_bytes(dense_loops_)) {
      ++dense_loops_;
    }
    choose_columns();
    if (!is_worthwhile()) {
      for (TiledLoop& loop : loops_) loop = {Loop(loop)};
      return false;
    }
    choose_parts();
    t_.banding = b_;
    return true;
  }

 private:
  bool choose_unit() {
    b_.unit = t_.dst.size;
    b_.column_step = t_.src.size;
    if (loops_[0].src_stride == t_.src.size) {
      const int64_t bytes = run_bytes(1);
      if (t_.src != t_.dst || bytes >= most_pieced_bytes) return false;
      b_.unit = std::min<int64_t>(16, bytes);
      if (!std::has_single_bit<uint64_t>(b_.unit) || bytes % b_.unit != 0) return false;
      b_.pieces = bytes / b_.unit;
      b_.column_step = bytes;
    }
    b_.band_rows = line_bytes / b_.unit;
    return true;
  }

  // The length of the destination's run that the first so many dense loops make.
  int64_t run_bytes(size_t loops) const {
    return loops_[loops - 1].extent * loops_[loops - 1].dst_stride;
  }

  bool is_aligned(size_t row_loops) const {
    int64_t offsets = run_bytes(row_loops);
    for (size_t k = row_loops; k < loops_.size(); ++k) offsets |= loops_[k].dst_stride;
    return offsets % line_bytes == 0;
  }

  // Columns take the loops that are contiguous in the source. Rows keep those inside them in the
  // destination.
  void choose_columns() {
    const int64_t block = b_.band_rows / 4;
    const int64_t wanted = std::clamp<int64_t>(
        (b_.pieces > 1 ? 2 : 1) * wanted_row_bytes / b_.column_step, 4, usual_columns);
    b_.row_loops = dense_loops_;
    for (const uint8_t k : t_.by_src) {
      if (k == 0 && b_.pieces != 0) continue;
      TiledLoop& loop = loops_[k];
      if (k == 0 || loop.src_stride != columns_ * b_.column_step || 2 * columns_ > wanted) return;
      if (k < b_.row_loops && columns_ > 1 && !may_shorten_rows(k, columns_ < block)) return;
      b_.row_loops = std::min<size_t>(b_.row_loops, k);
      loop.role = Role::column;
      const int64_t multiple = columns_ == 1 && b_.pieces <= 1 ? b_.band_rows : 1;
      loop.panel = even_part(loop.extent, divide_up(wanted, columns_), multiple);
      while (loop.extent % loop.panel != 0 && loop.extent % loop.panel * columns_ < block) {
        ++loop.panel;  // The last panel must hold a block too.
      }
      if (k == b_.row_loops) b_.successor = k < dense_loops_ ? columns_ : 0;
      columns_ *= loop.panel;
      if (loop.panel < loop.extent) return;
    }
  }

  bool may_shorten_rows(size_t row_loops, bool needed) const {
    if (run_bytes(row_loops) < (needed ? least_relayed_bytes : least_shortened_bytes)) return false;
    return needed || (columns_ * b_.column_step < least_row_bytes &&
                      bytes_per_row() * (run_bytes(b_.row_loops) / b_.unit) > uncut_panel_bytes);
  }

  int64_t plane_bytes() const { return run_bytes(b_.row_loops) * columns_; }
  int64_t bytes_per_row() const { return columns_ * b_.unit / t_.dst.size * t_.src.size; }

  bool is_worthwhile() {
    if (columns_ < std::max<int64_t>(2, b_.band_rows / 4)) return false;
    if (columns_ > Banding::most_columns || src_is_scattered()) return false;
    b_.aligned = is_aligned(b_.row_loops);
    const int64_t bytes = run_bytes(b_.row_loops);
    if (plane_bytes() < least_plane_bytes) return false;
    if (bytes >= least_relayed_bytes) return true;
    // A plane of short columns that fits in L1 is one long run, with no seam, as a strip.
    if (t_.src == t_.dst && bytes < 4 * line_bytes && plane_bytes() <= most_strip_plane_bytes) {
      return false;
    }
    return b_.aligned && b_.successor != 0 && run_bytes(b_.row_loops + 1) >= least_joined_bytes;
  }

  // Lines that are whole pages apart queue for the same banks of memory, so such columns are better
  // written a few at a time, down the panel. Unless that many rows would collide in L2.
  bool columns_collide() const {
    return loops_[b_.row_loops].dst_stride % page_bytes == 0 &&
           loops_[0].src_stride % l2_way_bytes != 0;
  }

  // True if the source would be read a line or two at a time, at scattered places.
  bool src_is_scattered() const {
    const int64_t bytes = columns_ * b_.column_step;
    return bytes < 2 * line_bytes && loops_[b_.pieces == 0 ? 0 : 1].src_stride != bytes &&
           run_bytes(b_.row_loops) / b_.unit > Banding::most_part_rows;
  }

  void choose_parts() {
    for (size_t k = 0; k < b_.row_loops; ++k) {
      loops_[k].role = Role::row;
      loops_[k].panel = loops_[k].extent;
    }
    b_.rows = run_bytes(b_.row_loops) / b_.unit;
    const bool goes_down = columns_collide();
    b_.width = b_.pieces > 1 ? 1 : goes_down ? std::max<int64_t>(16, b_.band_rows) : columns_;
    const int64_t most = std::min(Banding::most_part_rows, Banding::most_part_bands * b_.band_rows);
    if (b_.rows <= most && b_.rows <= uncut_panel_bytes / bytes_per_row()) {
      b_.part_rows = divide_up(b_.rows, b_.band_rows) * b_.band_rows;
      return choose_planes();
    }
    const int64_t bands = (goes_down ? 2 : 1) * panel_bytes / (bytes_per_row() * b_.band_rows);
    b_.part_rows = std::clamp<int64_t>(bands * b_.band_rows, b_.band_rows, most);
    b_.parts = divide_up(b_.rows, b_.part_rows);
  }

  // A small panel repeats along the source's next loop.
  void choose_planes() {
    const int64_t wanted = panel_bytes / (b_.rows * bytes_per_row());
    for (const uint8_t k : t_.by_src) {
      if (loops_[k].role != Role::plane || wanted < 2) continue;
      loops_[k].panel = even_part(loops_[k].extent, wanted, 1);
      b_.plane_loop = k;
      return;
    }
  }

  Tiling& t_;
  SmallVector<TiledLoop, 4>& loops_;
  Banding b_;
  size_t dense_loops_ = 1;  // So many loops make one contiguous run of the destination.
  int64_t columns_ = 1;
};

}  // namespace

bool choose_bands(Tiling& tiling) { return Bander(tiling).choose(); }

}  // namespace restride::cpu
