// The peer of the `blocks` suite: what a user would write for float64 blocks, with no library.
#include <cstdint>
#include <cstring>

namespace {

// Strides count elements.
struct Axis {
  int64_t extent;
  int64_t src_stride;
  int64_t dst_stride;
};

struct Block {
  const double* src;
  double* dst;
  int64_t rank;  // Of the fused axes, and 2 at least.
  Axis axes[8];
};

void copy_row(const Axis axis, const double* __restrict src, double* __restrict dst) {
  if (axis.src_stride == 1 && axis.dst_stride == 1 && axis.extent >= 8) {
    std::memcpy(dst, src, axis.extent * sizeof *dst);
    return;
  }
  for (int64_t i = 0; i < axis.extent; ++i) dst[i * axis.dst_stride] = src[i * axis.src_stride];
}

void copy(const Axis* axes, int64_t rank, const double* src, double* dst) {
  for (int64_t i = 0; i < axes->extent; ++i, src += axes->src_stride, dst += axes->dst_stride) {
    rank == 2 ? copy_row(axes[1], src, dst) : copy(axes + 1, rank - 1, src, dst);
  }
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void copy_blocks(const Block* blocks, int64_t count,
                                                           int threads) {
#pragma omp parallel for schedule(dynamic, 16) num_threads(threads) if (threads > 1)
  for (int64_t i = 0; i < count; ++i) {
    copy(blocks[i].axes, blocks[i].rank, blocks[i].src, blocks[i].dst);
  }
}
