#include "cpu/roles.h"

#include <algorithm>
#include <bit>

namespace restride::cpu {
namespace {

class RoleChooser {
 public:
  explicit RoleChooser(Tiling& tiling)
      : t_(tiling),
        loops_(tiling.loops),
        first_(loops_[0].role == Role::unit ? 1 : 0),
        unit_length_(first_ == 0 ? 1 : loops_[0].extent) {}

  GatherSize size() const { return {rows_, columns_}; }

  // Rows are the loops that are contiguous in the destination, and columns those in the source.
  // Where both could take the same loop, the shorter side does.
  void choose() {
    for (size_t k = first_; k < loops_.size(); ++k) loops_[k].role = Role::plane;
    if (choose_period()) return;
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
    if (!extend(Role::row) || !extend(Role::column)) return choose_strided_row();
    t_.gather = GatherKind::transposing;
    while (rows_ <= columns_ ? extend(Role::row) || extend(Role::column)
                             : extend(Role::column) || extend(Role::row)) {
    }
    if (is_too_narrow()) choose_listed();
  }

 private:
  int64_t unit_bytes() const { return unit_length_ * t_.src.size; }

  // Looks for inner loops that only reorder a few bytes, and a loop that repeats them without gaps.
  bool choose_period() {
    constexpr int64_t least_repeats = 8;
    // What one shuffle reaches: a vector of 4-byte lanes, or 16 single bytes.
    const int64_t most_bytes = unit_bytes() % 4 == 0 ? line_bytes : 16;
    int64_t rows = 1;
    int64_t src_span = unit_bytes();
    for (size_t k = first_; k < loops_.size() && rows * unit_bytes() <= most_bytes; ++k) {
      TiledLoop& loop = loops_[k];
      if (loop.dst_stride != rows * unit_length_ * t_.dst.size) return false;
      if (rows > 1 && src_span == rows * unit_bytes() && loop.src_stride == src_span &&
          loop.tile >= least_repeats) {
        for (size_t inner = first_; inner < k; ++inner) loops_[inner].role = Role::row;
        loop.role = Role::column;
        rows_ = rows;
        columns_ = loop.tile;
        t_.gather = GatherKind::periodic;
        return true;
      }
      if (loop.tile < loop.extent) return false;
      rows *= loop.extent;
      src_span += (loop.extent - 1) * std::abs(loop.src_stride);
    }
    return false;
  }

  // True if the rows and columns fill no block of vectors, and are not the channels of an image.
  bool is_too_narrow() const {
    const int64_t shorter = std::min(rows_, columns_);
    const int64_t longer = std::max(rows_, columns_);
    const int64_t unit = unit_bytes();
    const bool has_lanes = unit <= 8 && std::has_single_bit<uint64_t>(unit);
    if (has_lanes && shorter <= 4 && longer >= std::max<int64_t>(8, 32 / unit)) return false;
    // The wider the unit, the less a block gains over moving units one by one.
    const int64_t least_side = has_lanes && unit > 1 ? 2 : 4;
    const int64_t least_area = has_lanes && unit < 8 ? 24 : 64;
    return shorter < least_side || shorter * longer < least_area;
  }

  // For a listed gather: rows take as many loops as it needs to be quick, and there are no columns.
  void choose_listed() {
    constexpr int64_t enough = 24;
    constexpr int64_t most = 1024;
    rows_ = columns_ = 1;
    for (size_t k = first_; k < loops_.size(); ++k) loops_[k].role = Role::plane;
    for (size_t k = first_; k < loops_.size() && rows_ < enough; ++k) {
      TiledLoop& loop = loops_[k];
      if (loop.dst_stride != rows_ * unit_length_ * t_.dst.size) return;
      if (k > first_ && rows_ * loop.tile > most) return;
      loop.role = Role::row;
      rows_ *= loop.tile;
      if (loop.tile < loop.extent) return;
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

  Tiling& t_;
  SmallVector<TiledLoop, 4>& loops_;
  size_t first_;  // The first loop outside the unit.
  int64_t unit_length_;
  int64_t rows_ = 1;
  int64_t columns_ = 1;
};

}  // namespace

GatherSize assign_roles(Tiling& tiling) {
  RoleChooser chooser(tiling);
  chooser.choose();
  return chooser.size();
}

}  // namespace restride::cpu
