#include "cpu/at_once.h"

#include <algorithm>

#include "cpu/methods/offsets.h"
#include "cpu/methods/strip.h"
#include "cpu/settings.h"

namespace restride::cpu {
namespace {

// A plan is quicker for a longer or narrower matrix: it has its tables, and more kernels to choose.
constexpr int64_t most_side = 64;
constexpr int64_t most_aspect = 8;

}  // namespace

void move_at_once(const Recipe& recipe, const std::byte* src, std::byte* dst) {
  std::byte tables[2048];
  Arena arena(tables);
  const Nest nest(recipe);
  const Strip strip =
      StripPlan(nest, nest.whole(), Path::unbuffered, *settings().kernels).build(arena);
  Prefetcher idle;
  strip.gather(strip.shape, src, dst, idle);
}

bool can_transpose_at_once(const Layout& layout) {
  if (layout.shape.size() != 2 || layout.byte_strides.size() != 2) return false;
  const auto [shorter, longer] = std::minmax(layout.shape[0], layout.shape[1]);
  return shorter > 1 && longer <= most_side && longer <= most_aspect * shorter &&
         layout.element.dtype != DType::opaque && layout.byte_strides[1] == layout.element.size;
}

void transpose_at_once(const View& src, std::byte* dst) {
  const Layout& layout = src.layout;
  const int64_t rows = layout.shape[0], columns = layout.shape[1], unit = layout.element.size;
  int64_t row_src[most_side], column_dst[most_side];
  const GatherShape shape{.kind = GatherShape::Kind::transposing,
                          .unit = unit,
                          .rows = rows,
                          .columns = columns,
                          .planes = 1,
                          .row_src = row_src,
                          .column_dst = column_dst,
                          .plane_src = &no_offset,
                          .plane_dst = &no_offset,
                          .src_step = layout.byte_strides[0],
                          .dst_step = rows * unit};
  Offsets(row_src).add_loop(rows, shape.src_step);
  Offsets(column_dst).add_loop(columns, shape.dst_step);
  Prefetcher idle;
  settings().kernels->gather_for(shape).gather(shape, static_cast<const std::byte*>(src.data), dst,
                                               idle);
}

}  // namespace restride::cpu
