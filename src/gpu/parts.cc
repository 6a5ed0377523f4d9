#include "gpu/parts.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <optional>

#include "core/scaling.h"

namespace restride::gpu {
namespace {

// Fewer elements give too few threads a patch, and are not worth a group of their own.
constexpr int64_t least_elements = 1024;
// A list takes two bytes for each element, and a warp reads a source of this many from all over.
constexpr int64_t most_listed_elements = 4096;
// A loop is cut into patches and a rest only if that rest is a small share of it.
constexpr int64_t least_cut_patches = 16;

u32 number_bit(DType dtype) {
  switch (dtype) {
    case DType::opaque:
      return 0;
    case DType::boolean:
      return BOOL;
    case DType::float8_e4m3fn:
      return E4M3;
    case DType::float8_e5m2:
      return E5M2;
    case DType::float8_e4m3fnuz:
      return E4M3 | FNUZ;
    case DType::float8_e5m2fnuz:
      return E5M2 | FNUZ;
    case DType::float8_e8m0fnu:
      return E8M0;
    case DType::float16:
      return FLOAT16;
    case DType::bfloat16:
      return BFLOAT16;
    case DType::float32:
      return FLOAT32;
    case DType::float64:
      return FLOAT64;
    default:
      return dtype <= DType::int64 ? SIGNED : UNSIGNED;
  }
}

// A record moves as the widest words that its strides allow.
int size_of(Element element, const LoopNest& loops) {
  if (element.dtype != DType::opaque) return element.size;
  uint64_t multiples = element.size | ACCESS_BYTES;
  for (const Loop& loop : loops) multiples |= loop.src_stride | loop.dst_stride;
  return 1 << std::countr_zero(multiples);
}

Box box_of(const Recipe& recipe, int src_size) {
  LoopNest loops = recipe.loops;
  if (src_size != recipe.src.size) {
    loops.push_back({recipe.src.size / src_size, src_size, src_size});
    loops = fuse_loops(loops);
  }
  Box box;
  for (size_t k = loops.size(); k-- > 0;) box.loops.push_back(loops[k]);
  return box;
}

Box without_unit_loops(Box box) {
  const auto kept = std::ranges::remove(box.loops, 1, &Loop::extent).begin();
  box.loops.resize(kept - box.loops.begin());
  if (box.loops.empty()) box.loops.push_back({1, 0, 0});
  return box;
}

// A patch takes `rows` steps of the destination's inner loop, and `columns` of the source's.
struct Patch {
  u32 method;
  const char* reason;
  int64_t rows;
  int64_t columns;
  int lanes;
  int64_t src_step;
  int64_t dst_step;
};

class Cutter {
 public:
  Cutter(const Recipe& recipe, const Setting& setting)
      : setting_(setting),
        src_size_(size_of(recipe.src, recipe.loops)),
        dst_size_(size_of(recipe.dst, recipe.loops)),
        whole_(without_unit_loops(box_of(recipe, src_size_))) {
    heading_.src_format = format_of(recipe.src, src_size_);
    heading_.dst_format = format_of(recipe.dst, dst_size_);
  }

  std::vector<Part> parts(bool aligned) && {
    if (!aligned || !add_patches(whole_)) add_elements(whole_);
    return std::move(parts_);
  }

 private:
  bool wants(Strategy strategy) const { return setting_.choice.strategy == strategy; }

  bool can_list(const Box& box) const {
    int64_t run_bytes = dst_size_;
    for (const Loop& loop : box.loops) {
      if (loop.extent > 1 && (loop.dst_stride != run_bytes || loop.src_stride % src_size_ != 0)) {
        return false;
      }
      run_bytes *= loop.extent;
    }
    return box.volume() <= most_listed_elements &&
           box.span(&Loop::src_stride) / src_size_ <= UINT16_MAX;
  }

  void add_elements(const Box& box) {
    const Sizes& sizes = setting_.sizes;
    const bool can_stage = box.volume() >= least_elements && box.transposes(src_size_);
    if (can_list(box) && !(can_stage && wants(Strategy::grouptile))) {
      parts_.push_back(
          {LISTED, "small items share a group", box, 1, sizes.listed_slots(), heading_});
    } else if (can_stage && !wants(Strategy::elementwise)) {
      parts_.push_back({STAGED, "the inner axes differ", box, 1, sizes.staged_slots(), heading_});
    } else {
      const char* const reason = box.volume() < least_elements
                                     ? "small items share a group"
                                     : "the rows do not divide into aligned wide accesses";
      parts_.push_back({SINGLES, reason, box, 1, sizes.slots(1, 1), heading_});
    }
  }

  bool add_patches(const Box& box) {
    const int lanes = setting_.sizes.lanes, side = setting_.sizes.side();
    const Loop& inner = box.loops[0];
    if (lanes == 1 || inner.dst_stride != dst_size_ || wants(Strategy::elementwise) ||
        (wants(Strategy::grouptile) && box.transposes(src_size_)) ||
        (box.volume() < least_elements && can_list(box))) {
      return false;
    }
    const Loop* const found = std::ranges::find(box.loops, src_size_, &Loop::src_stride);
    if (found == box.loops.end()) return false;
    const size_t across = found - box.loops.begin();
    if (across == 0) return add(box, 0, {ROWS, "the inner axis stays", lanes, 1, lanes, 0, 0});
    if (!setting_.has_one_width) return false;

    const auto are_channels = [&](const Loop& loop, int64_t pixel_bytes, int size) {
      return loop.extent <= 4 && pixel_bytes == loop.extent * size && !can_list(box);
    };
    return (are_channels(*found, inner.src_stride, src_size_) &&
            add(box, across,
                {u32{SPLIT2} << (found->extent - 2), "pixels are split in registers", lanes,
                 found->extent, lanes, int64_t{lanes} * src_size_, found->dst_stride})) ||
           (are_channels(inner, found->dst_stride, dst_size_) &&
            add(box, across,
                {u32{MERGE2} << (inner.extent - 2), "planes are merged in registers", inner.extent,
                 lanes, lanes, inner.src_stride, int64_t{lanes} * dst_size_})) ||
           add(box, across,
               {CROSSED, "the inner axes cross in registers", side, side, side, inner.src_stride,
                found->dst_stride});
  }

  // False, with nothing added, unless all accesses would be aligned.
  bool add(const Box& box, size_t across, const Patch& patch) {
    if (std::max(std::abs(patch.src_step), patch.dst_step) > INT32_MAX) return false;
    Box patches = box, covered = box;
    std::vector<Box> rests;
    for (const auto& [k, steps] : {std::pair{size_t{0}, patch.rows}, {across, patch.columns}}) {
      if (steps == 1) continue;
      const auto [extent, src_stride, dst_stride] = box.loops[k];
      patches.loops[k] = {extent / steps, src_stride * steps, dst_stride * steps};
      if (extent % steps == 0) continue;
      if (extent < least_cut_patches * steps) return false;
      Box& rest = rests.emplace_back(covered);
      rest.loops[k].extent = extent % steps;
      covered.loops[k].extent -= extent % steps;
      rest.src_offset += covered.loops[k].extent * src_stride;
      rest.dst_offset += covered.loops[k].extent * dst_stride;
    }
    patches = without_unit_loops(patches);
    int64_t src_bits = patch.src_step, dst_bits = patch.dst_step;
    for (const Loop& loop : patches.loops) {
      src_bits |= loop.src_stride;
      dst_bits |= loop.dst_stride;
    }
    if (src_bits % (patch.lanes * src_size_) != 0 || dst_bits % (patch.lanes * dst_size_) != 0) {
      return false;
    }
    const auto loads = static_cast<int>(patch.rows * patch.columns / patch.lanes);
    Part& part = parts_.emplace_back(Part{patch.method, patch.reason, patches, patch.lanes,
                                          setting_.sizes.slots(loads, patch.lanes), heading_});
    part.heading.src_step = static_cast<i32>(patch.src_step);
    part.heading.dst_step = static_cast<i32>(patch.dst_step);
    for (const Box& rest : rests) add_elements(without_unit_loops(rest));
    return true;
  }

  const Setting& setting_;
  const int src_size_;
  const int dst_size_;
  const Box whole_;
  Heading heading_ = {};
  std::vector<Part> parts_;
};

}  // namespace

u32 format_of(Element element, int size) {
  u32 format = size | number_bit(part_of(element.dtype));
  if (is_complex(element.dtype)) format |= COMPLEX;
  if (element.swapped) format |= SWAPPED;
  if (element.conjugated) format |= CONJUGATED;
  if (element.negated && (format & (SIGNED | UNSIGNED | FLOAT))) format |= NEGATED;
  return format;
}

Setting::Setting(const Batch& batch, const Choice& choice) : choice(choice) {
  u32 src_sizes = 0, dst_sizes = 0;
  for (const Recipe& recipe : batch.recipes) {
    if (recipe.count == 0) continue;
    src_sizes |= size_of(recipe.src, recipe.loops);
    dst_sizes |= size_of(recipe.dst, recipe.loops);
  }
  has_one_width = std::has_single_bit(src_sizes) && std::has_single_bit(dst_sizes);
  sizes = {choice.threads, choice.thread_bytes, static_cast<int>(std::bit_floor(src_sizes | 1)),
           ACCESS_BYTES / static_cast<int>(std::bit_floor(src_sizes | dst_sizes | 1))};
}

Strategy Part::strategy() const {
  if (method == STAGED) return Strategy::grouptile;
  return lanes > 1 ? Strategy::threadtile : Strategy::elementwise;
}

std::vector<Part> parts_of(const Recipe& recipe, const Setting& setting, bool aligned) {
  return Cutter(recipe, setting).parts(aligned);
}

}  // namespace restride::gpu
