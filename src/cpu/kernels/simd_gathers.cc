// The gathers for each instruction set.
#include <algorithm>
#include <bit>
#include <cstring>

#include "cpu/kernels/portable.h"
#include "cpu/kernels/simd.h"
#include "cpu/memory/move_bytes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/simd_gathers.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace restride::cpu::HWY_NAMESPACE {
namespace {

#if RESTRIDE_TARGET_HAS_VECTORS
#include "cpu/kernels/vectors-inl.h"
// It builds on that.
#include "cpu/kernels/blocks-inl.h"
#if RESTRIDE_TARGET_IS_AVX512
#include "cpu/kernels/line_block-inl.h"
#endif

// Covers a shape of at least one block. At an edge, the last block overlaps the one before it.
template <class Block>
void transpose_blocks(const GatherShape& given, const std::byte* src, std::byte* dst,
                      Prefetcher& shared) {
  const GatherShape shape = given;
  Prefetcher prefetcher = shared;
  const int64_t last_row = shape.rows - Block::rows;
  const int64_t last_column = shape.columns - Block::columns;
  const int64_t progress = Block::rows * Block::columns * Block::unit;
  for (int64_t p = 0; p < shape.planes; ++p) {
    for (int64_t r = 0;; r = std::min(r + Block::rows, last_row)) {
      const std::byte* from[Block::rows];
      const std::byte* const plane = src + shape.plane_src[p];
      RESTRIDE_UNROLL for (int i = 0; i < Block::rows; ++i) from[i] = plane + shape.row_src[r + i];
      std::byte* const to = dst + shape.plane_dst[p] + r * Block::unit;
      for (int64_t c = 0;; c = std::min(c + Block::columns, last_column)) {
        prefetcher.advance(progress);
        Block::move(from, c * Block::unit, to, shape.column_dst + c);
        if (c == last_column) break;
      }
      if (r == last_row) break;
    }
  }
  shared = prefetcher;
}

template <class Block>
GatherKernel block_kernel(const GatherShape& shape) {
  const int64_t starts = shape.planes * ((shape.rows + Block::rows - 1) / Block::rows);
  const int64_t blocks = starts * ((shape.columns + Block::columns - 1) / Block::columns);
  return {transpose_blocks<Block>, static_cast<double>(blocks * Block::shuffles), 0,
          static_cast<double>(starts)};
}

constexpr int rows_in_step = 4;

// Units of 16, 32 or 64 bytes need no shuffle. A strip that is a line of the source wide goes down
// all the rows, a few in each step, so each line of the destination is finished at once.
template <int Unit>
void transpose_in_lines(const GatherShape& given, const std::byte* src, std::byte* dst,
                        Prefetcher& shared) {
  constexpr int rows = rows_in_step;
  constexpr int columns = line_bytes / Unit;
  const hn::FixedTag<uint8_t, gather_bytes> d;
  const GatherShape shape = given;
  Prefetcher prefetcher = shared;
  const int64_t last_row = shape.rows - rows;
  const int64_t last_column = shape.columns - columns;
  for (int64_t p = 0; p < shape.planes; ++p) {
    for (int64_t c = 0;; c = std::min(c + columns, last_column)) {
      const std::byte* const strip = src + shape.plane_src[p] + c * Unit;
      std::byte* starts[columns];
      RESTRIDE_UNROLL for (int k = 0; k < columns; ++k) {
        starts[k] = dst + shape.plane_dst[p] + shape.column_dst[c + k];
      }
      for (int64_t r = 0;; r = std::min(r + rows, last_row)) {
        prefetcher.advance(rows * line_bytes);
        const std::byte* from[rows];
        RESTRIDE_UNROLL for (int i = 0; i < rows; ++i) from[i] = strip + shape.row_src[r + i];
        RESTRIDE_UNROLL for (int k = 0; k < columns; ++k) {
          RESTRIDE_UNROLL for (int at = 0; at < rows * Unit; at += gather_bytes) {
            std::byte* const to = starts[k] + r * Unit + at;
            if constexpr (Unit == SliceBlock::unit) {
              SliceBlock::move(from + at / Unit, k * Unit, to, nullptr);
            } else {
              const std::byte* const part = from[at / Unit] + k * Unit + at % Unit;
              hn::StoreU(hn::LoadU(d, lanes_at<uint8_t>(part)), d, lanes_at<uint8_t>(to));
            }
          }
        }
        if (r == last_row) break;
      }
      if (c == last_column) break;
    }
  }
  shared = prefetcher;
}

// Other units of a vector or more, in the destination's order.
void transpose_wide_units(const GatherShape& given, const std::byte* src, std::byte* dst,
                          Prefetcher& shared) {
  const hn::FixedTag<uint8_t, gather_bytes> d;
  const GatherShape shape = given;
  Prefetcher prefetcher = shared;
  const int64_t last = shape.unit - gather_bytes;
  for (int64_t p = 0; p < shape.planes; ++p) {
    for (int64_t c = 0; c < shape.columns; ++c) {
      const std::byte* const column = src + shape.plane_src[p] + c * shape.unit;
      auto* to = lanes_at<uint8_t>(dst + shape.plane_dst[p] + shape.column_dst[c]);
      for (int64_t r = 0; r < shape.rows; ++r, to += shape.unit) {
        prefetcher.advance(shape.unit);
        const auto* const from = lanes_at<uint8_t>(column + shape.row_src[r]);
        for (int64_t at = 0; at < last; at += gather_bytes) {
          hn::StoreU(hn::LoadU(d, from + at), d, to + at);
        }
        hn::StoreU(hn::LoadU(d, from + last), d, to + last);
      }
    }
  }
  shared = prefetcher;
}

// Pixels of a few channels, one after another in the source, go to a plane for each channel.
template <class T, int Channels>
void split_channels(const GatherShape& given, const std::byte* src, std::byte* dst,
                    Prefetcher& shared) {
  const hn::FixedTag<T, gather_bytes / sizeof(T)> d;
  constexpr int64_t lanes = gather_bytes / sizeof(T);
  const GatherShape shape = given;
  Prefetcher prefetcher = shared;
  const int64_t last = shape.rows - lanes;
  for (int64_t p = 0; p < shape.planes; ++p) {
    const T* const from = lanes_at<T>(src + shape.plane_src[p] + shape.row_src[0]);
    T* to[Channels];
    for (int c = 0; c < Channels; ++c) {
      to[c] = lanes_at<T>(dst + shape.plane_dst[p] + shape.column_dst[c]);
    }
    for (int64_t r = 0;; r = std::min(r + lanes, last)) {
      prefetcher.advance(Channels * gather_bytes);
      hn::Vec<decltype(d)> v[Channels];
      if constexpr (Channels == 2) hn::LoadInterleaved2(d, from + 2 * r, v[0], v[1]);
      if constexpr (Channels == 3) hn::LoadInterleaved3(d, from + 3 * r, v[0], v[1], v[2]);
      if constexpr (Channels == 4) hn::LoadInterleaved4(d, from + 4 * r, v[0], v[1], v[2], v[3]);
      RESTRIDE_UNROLL for (int c = 0; c < Channels; ++c) hn::StoreU(v[c], d, to[c] + r);
      if (r == last) break;
    }
  }
  shared = prefetcher;
}

// The reverse of split_channels.
template <class T, int Channels>
void merge_channels(const GatherShape& given, const std::byte* src, std::byte* dst,
                    Prefetcher& shared) {
  const hn::FixedTag<T, gather_bytes / sizeof(T)> d;
  constexpr int64_t lanes = gather_bytes / sizeof(T);
  const GatherShape shape = given;
  Prefetcher prefetcher = shared;
  const int64_t last = shape.columns - lanes;
  for (int64_t p = 0; p < shape.planes; ++p) {
    const T* from[Channels];
    for (int r = 0; r < Channels; ++r) {
      from[r] = lanes_at<T>(src + shape.plane_src[p] + shape.row_src[r]);
    }
    T* const to = lanes_at<T>(dst + shape.plane_dst[p]);
    for (int64_t c = 0;; c = std::min(c + lanes, last)) {
      prefetcher.advance(Channels * gather_bytes);
      hn::Vec<decltype(d)> v[Channels];
      RESTRIDE_UNROLL for (int r = 0; r < Channels; ++r) v[r] = hn::LoadU(d, from[r] + c);
      if constexpr (Channels == 2) hn::StoreInterleaved2(v[0], v[1], d, to + 2 * c);
      if constexpr (Channels == 3) hn::StoreInterleaved3(v[0], v[1], v[2], d, to + 3 * c);
      if constexpr (Channels == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], d, to + 4 * c);
      if (c == last) break;
    }
  }
  shared = prefetcher;
}

// For a kernel that takes so many shuffles for each vector, and so many starts for each plane.
GatherKernel vector_kernel(Gather gather, const GatherShape& shape, int shuffles, int64_t starts) {
  const int64_t vectors = shape.planes * shape.rows * shape.columns * shape.unit / gather_bytes;
  return {gather, static_cast<double>(vectors * shuffles), 0,
          static_cast<double>(shape.planes * starts)};
}

template <class T, int Channels>
Gather channel_gather(const GatherShape& shape) {
  constexpr int64_t lanes = gather_bytes / sizeof(T);
  constexpr int64_t pixel = Channels * sizeof(T);
  if (shape.columns == Channels && shape.src_step == pixel && shape.rows >= lanes) {
    return split_channels<T, Channels>;
  }
  if (shape.rows == Channels && shape.dst_step == pixel && shape.columns >= lanes) {
    return merge_channels<T, Channels>;
  }
  return nullptr;
}

// The largest block that fits, down to a quarter of a full one on each side.
template <class T, int Rows = block_lanes<T>, int Columns = block_lanes<T>>
GatherKernel block_gather(const GatherShape& shape) {
  if constexpr (std::min(Rows, Columns) < std::max(2, block_lanes<T> / 4)) {
    return unit_gather_for(shape);
  } else {
    if (shape.rows < Rows) return block_gather<T, Rows / 2, Columns>(shape);
    if (shape.columns < Columns) return block_gather<T, Rows, Columns / 2>(shape);
    if constexpr (Rows * Columns == 256) {
      return block_kernel<ByteBlock>(shape);
    } else {
      return block_kernel<Block<T, Rows, Columns>>(shape);
    }
  }
}

template <class T>
GatherKernel lane_gather(const GatherShape& shape) {
  for (const Gather gather :
       {channel_gather<T, 2>(shape), channel_gather<T, 3>(shape), channel_gather<T, 4>(shape)}) {
    if (gather != nullptr) return vector_kernel(gather, shape, 4, 1);
  }
  using Full = FullBlock<T>;
  if (shape.rows >= Full::rows && shape.columns >= Full::columns) return block_kernel<Full>(shape);
  return block_gather<T>(shape);
}

GatherKernel transposing_gather(const GatherShape& shape) {
  if (shape.rows >= rows_in_step && shape.columns > 1 && shape.columns * shape.unit >= line_bytes) {
    const auto in_lines = [&shape](Gather gather) {
      return vector_kernel(gather, shape, 3, shape.columns * shape.unit / line_bytes);
    };
#if RESTRIDE_TARGET_IS_AVX512
    // With smaller units, it is no faster than a FullBlock.
    static_assert(LineBlock<16>::rows == rows_in_step);
    if (shape.unit == 16) return block_kernel<LineBlock<16>>(shape);
#else
    if (shape.unit == 16) return in_lines(transpose_in_lines<16>);
#endif
    if (shape.unit == 32) return in_lines(transpose_in_lines<32>);
    if (shape.unit == 64) return in_lines(transpose_in_lines<64>);
  }
  if (shape.unit > 32 && (shape.columns > 1 || shape.unit > 64)) {
    return vector_kernel(transpose_wide_units, shape, 2, shape.rows * shape.columns);
  }
  if (shape.columns == 1) return unit_gather_for(shape);
  if (shape.unit == 1) return lane_gather<uint8_t>(shape);
  if (shape.unit == 2) return lane_gather<uint16_t>(shape);
  if (shape.unit == 4) return lane_gather<uint32_t>(shape);
  if (shape.unit == 8) return lane_gather<uint64_t>(shape);
  return unit_gather_for(shape);
}

// Adds to `vector` the lanes that a step takes from `src`.
struct ByteLanes {
  using Tag = hn::FixedTag<uint8_t, 16>;

  explicit ByteLanes(const ShuffleStep& step)
      : from(hn::LoadU(Tag(), reinterpret_cast<const uint8_t*>(step.from))) {}
  HWY_INLINE hn::Vec<Tag> add(hn::Vec<Tag> vector, const std::byte* src) const {
    return hn::Or(vector, hn::TableLookupBytesOr0(hn::LoadU(Tag(), lanes_at<uint8_t>(src)), from));
  }

  hn::Vec<Tag> from;
};

struct WordLanes {
  using Tag = hn::FixedTag<int32_t, gather_bytes / 4>;

  explicit WordLanes(const ShuffleStep& step)
      : from(hn::PromoteTo(Tag(), hn::LoadU(hn::Rebind<int8_t, Tag>(), step.from))) {}
  HWY_INLINE hn::Vec<Tag> add(hn::Vec<Tag> vector, const std::byte* src) const {
    const auto indices = hn::IndicesFromVec(Tag(), hn::And(from, hn::Set(Tag(), 127)));
    const auto taken = hn::TableLookupLanes(hn::LoadU(Tag(), lanes_at<int32_t>(src)), indices);
    return hn::IfThenElse(hn::Lt(from, hn::Zero(Tag())), vector, taken);
  }

  hn::Vec<Tag> from;
};

// Several planes share each step's loads from the program. The last ones are repeated to fill up.
constexpr int shuffled_planes = 4;

template <class Lanes>
void shuffle(const GatherShape& given, const std::byte* src, std::byte* dst, Prefetcher& shared) {
  const typename Lanes::Tag d;
  using Vector = hn::Vec<decltype(d)>;
  const GatherShape shape = given;
  Prefetcher prefetcher = shared;
  for (int64_t first = 0; first < shape.planes; first += shuffled_planes) {
    prefetcher.advance(shuffled_planes * shape.columns * int64_t{sizeof(Vector)});
    const std::byte* from[shuffled_planes];
    std::byte* to[shuffled_planes];
    RESTRIDE_UNROLL for (int i = 0; i < shuffled_planes; ++i) {
      const int64_t p = std::min(first + i, shape.planes - 1);
      from[i] = src + shape.plane_src[p];
      to[i] = dst + shape.plane_dst[p];
    }
    for (const ShuffleStep* step = shape.program; step != shape.program + shape.rows;) {
      Vector vectors[shuffled_planes];
      RESTRIDE_UNROLL for (Vector& vector : vectors) vector = hn::Zero(d);
      int64_t at = ShuffleStep::unfinished;
      for (; at == ShuffleStep::unfinished; at = step++->dst) {
        const Lanes lanes(*step);
        RESTRIDE_UNROLL for (int i = 0; i < shuffled_planes; ++i) {
          vectors[i] = lanes.add(vectors[i], from[i] + step->src);
        }
      }
      RESTRIDE_UNROLL for (int i = 0; i < shuffled_planes; ++i) {
        hn::StoreU(vectors[i], d, lanes_at<hn::TFromD<decltype(d)>>(to[i] + at));
      }
    }
  }
  shared = prefetcher;
}

GatherKernel shuffling_gather(const GatherShape& shape) {
  const int64_t starts = (shape.planes + shuffled_planes - 1) / shuffled_planes;
  // A step that crosses the halves of a vector takes as long as so many simple shuffles.
  const int64_t step = shape.unit == 1 ? 3 : 8;
  return {shape.unit == 1 ? shuffle<ByteLanes> : shuffle<WordLanes>,
          static_cast<double>(starts * shuffled_planes * (step * shape.rows + shape.columns)), 0,
          static_cast<double>(starts)};
}

template <int Unit>
HWY_INLINE Bytes repeat_unit(const std::byte* from) {
  const hn::Repartition<hwy::UnsignedFromSize<std::min(Unit, 8)>, BytesTag> d;
  using Lane = hn::TFromD<decltype(d)>;
  auto lanes = hn::Set(d, load_as<Lane>(from));
  if constexpr (Unit == 16) lanes = hn::OddEven(hn::Set(d, load_as<Lane>(from + 8)), lanes);
  return hn::BitCast(BytesTag(), lanes);
}

// As `fill`, for runs of up to so many vectors. A loop over them would take as long as the stores.
template <int Unit, int Vectors>
void fill_few_vectors(const GatherShape& given, const std::byte* src, std::byte* dst,
                      Prefetcher& shared) {
  const int64_t bytes = given.rows * Unit;
  if constexpr (Vectors > 1) {
    if (bytes <= (Vectors - 1) * vector_bytes) {
      return fill_few_vectors<Unit, Vectors - 1>(given, src, dst, shared);
    }
  }
  constexpr int64_t turn = 32;  // The runs whose progress is reported at once.
  const int64_t planes = given.planes;
  const int64_t* const plane_src = given.plane_src;
  const int64_t* const plane_dst = given.plane_dst;
  for (int64_t first = 0; first < planes; first += turn) {
    const int64_t end = std::min(first + turn, planes);
    shared.advance((end - first) * bytes);
    for (int64_t p = first; p < end; ++p) {
      const Bytes vector = repeat_unit<Unit>(src + plane_src[p]);
      std::byte* const to = dst + plane_dst[p];
      prefetch_ahead<Vectors * vector_bytes>(to);
      // A store at an odd address takes Zen 3 five cycles. Aligned ones may run on into the next
      // two runs, which are written later.
      if (Unit < 4 && bytes % 4 != 0 && p + 2 < planes &&
          plane_dst[p + 1] == plane_dst[p] + bytes &&
          plane_dst[p + 2] == plane_dst[p] + 2 * bytes) {
        std::byte* const aligned = to + (bytes_to_line(to) % vector_bytes & -Unit);
        store(to, vector);
        RESTRIDE_UNROLL for (int i = 0; i < Vectors; ++i) store(aligned + i * vector_bytes, vector);
      } else {
        RESTRIDE_UNROLL for (int i = 0; i < Vectors - 1; ++i) store(to + i * vector_bytes, vector);
        store(to + bytes - vector_bytes, vector);
      }
    }
  }
}

// Repeats one unit of each plane over a run of a vector or more.
template <int Unit>
void fill(const GatherShape& given, const std::byte* src, std::byte* dst, Prefetcher& shared) {
  constexpr int64_t stretch = 4 * line_bytes;
  if (given.rows * Unit <= stretch) {
    return fill_few_vectors<Unit, stretch / vector_bytes>(given, src, dst, shared);
  }
  const GatherShape shape = given;
  Prefetcher prefetcher = shared;
  const int64_t last = shape.rows * Unit - vector_bytes;
  for (int64_t p = 0; p < shape.planes; ++p) {
    const Bytes vector = repeat_unit<Unit>(src + shape.plane_src[p]);
    std::byte* const to = dst + shape.plane_dst[p];
    store(to, vector);
    int64_t at = bytes_to_line(to) % vector_bytes & -Unit;
    for (; at + stretch <= last; at += stretch) {
      prefetcher.advance(stretch);
      prefetch_ahead<stretch>(to + at);
      RESTRIDE_UNROLL for (int64_t k = 0; k < stretch; k += vector_bytes)
          store(to + at + k, vector);
    }
    prefetcher.advance(shape.rows * Unit - at);
    for (; at < last; at += vector_bytes) store(to + at, vector);
    store(to + last, vector);
  }
  shared = prefetcher;
}

// Evenly spaced lanes meet in a register, since a core loads more often than it can store.
template <class T>
void collect(const GatherShape& given, const std::byte* src, std::byte* dst, Prefetcher& shared) {
  using Vector [[gnu::vector_size(16)]] = T;
  constexpr int lanes = block_lanes<T>;
  const GatherShape shape = given;
  Prefetcher prefetcher = shared;
  const int64_t last = shape.rows - lanes;
  for (int64_t p = 0; p < shape.planes; ++p) {
    const std::byte* const from = src + shape.plane_src[p];
    std::byte* const to = dst + shape.plane_dst[p];
    const auto move = [&](int64_t r) RESTRIDE_INLINE_LAMBDA {
      Vector vector = {};
      RESTRIDE_UNROLL for (int i = 0; i < lanes; ++i) vector[i] =
          load_as<T>(from + (r + i) * shape.src_step);
      std::memcpy(to + r * sizeof(T), &vector, sizeof vector);
    };
    int64_t r = 0;
    for (; r + 16 <= last; r += 16) {
      prefetcher.advance(16 * sizeof(T));
      RESTRIDE_UNROLL for (int i = 0; i < 16; i += lanes) move(r + i);
    }
    prefetcher.advance((shape.rows - r) * sizeof(T));
    for (; r < last; r += lanes) move(r);
    move(last);
  }
  shared = prefetcher;
}

// For units of whole words that lie backwards in the source, and fill a vector or more.
void reverse(const GatherShape& given, const std::byte* src, std::byte* dst, Prefetcher& shared) {
  const hn::FixedTag<int32_t, gather_bytes / 4> d;
  const GatherShape shape = given;
  Prefetcher prefetcher = shared;
  const auto other_units = static_cast<int32_t>(gather_bytes - shape.unit) / 4;
  const auto indices = hn::IndicesFromVec(d, hn::Xor(hn::Iota(d, 0), hn::Set(d, other_units)));
  const int64_t last = shape.rows * shape.unit - gather_bytes;
  for (int64_t p = 0; p < shape.planes; ++p) {
    const std::byte* const from = src + shape.plane_src[p] + shape.unit - gather_bytes;
    std::byte* const to = dst + shape.plane_dst[p];
    const auto move = [&](int64_t at) RESTRIDE_INLINE_LAMBDA {
      const auto words = hn::LoadU(d, lanes_at<int32_t>(from - at));
      hn::StoreU(hn::TableLookupLanes(words, indices), d, lanes_at<int32_t>(to + at));
    };
    constexpr int64_t stretch = 4 * line_bytes;
    int64_t at = 0;
    for (; at + stretch <= last; at += stretch) {
      prefetcher.advance(stretch);
      RESTRIDE_UNROLL for (int64_t k = 0; k < stretch; k += gather_bytes) move(at + k);
    }
    prefetcher.advance(last + gather_bytes - at);
    for (; at < last; at += gather_bytes) move(at);
    move(last);
  }
  shared = prefetcher;
}

// Evenly spaced units of so many vectors, the last of which may overlap the one before it.
template <int Vectors>
void step_units(const GatherShape& given, const std::byte* src, std::byte* dst,
                Prefetcher& shared) {
  const hn::FixedTag<uint8_t, gather_bytes> d;
  const GatherShape shape = given;
  const int64_t last = shape.unit - gather_bytes;
  for (int64_t p = 0; p < shape.planes; ++p) {
    shared.advance(shape.rows * shape.unit);
    const auto* from = lanes_at<uint8_t>(src + shape.plane_src[p]);
    auto* to = lanes_at<uint8_t>(dst + shape.plane_dst[p]);
    for (int64_t r = 0; r < shape.rows; ++r) {
      const int64_t in = r * shape.src_step, out = r * shape.dst_step;
      RESTRIDE_UNROLL for (int at = 0; at < (Vectors - 1) * gather_bytes; at += gather_bytes) {
        hn::StoreU(hn::LoadU(d, from + in + at), d, to + out + at);
      }
      hn::StoreU(hn::LoadU(d, from + in + last), d, to + out + last);
    }
  }
}

template <int... Counts>
Gather stepping_gather(int64_t unit, std::integer_sequence<int, Counts...>) {
  static constexpr Gather gathers[] = {step_units<Counts + 1>...};
  return gathers[(unit - 1) / gather_bytes];
}

GatherKernel strided_gather(const GatherShape& shape) {
  if (shape.unit >= GatherShape::least_stepped_bytes &&
      shape.unit <= GatherShape::most_stepped_bytes) {
    constexpr int most = GatherShape::most_stepped_bytes / gather_bytes;
    return vector_kernel(stepping_gather(shape.unit, std::make_integer_sequence<int, most>()),
                         shape, 2, 1);
  }
  GatherKernel kernel = unit_gather_for(shape);
  if (shape.dst_step != shape.unit || 16 % shape.unit != 0 ||
      shape.rows * shape.unit < vector_bytes) {
    return kernel;
  }
  const int width = std::countr_zero<uint64_t>(shape.unit);
  constexpr Gather fills[] = {fill<1>, fill<2>, fill<4>, fill<8>, fill<16>};
  if (shape.src_step == 0) return vector_kernel(fills[width], shape, 1, 1);
  if (shape.src_step == -shape.unit && shape.unit >= 4) return vector_kernel(reverse, shape, 3, 1);
  if (shape.unit != 4 && shape.unit != 8) return kernel;
  kernel.gather = shape.unit == 4 ? collect<uint32_t> : collect<uint64_t>;
  kernel.moves *= 0.7;
  return kernel;
}

GatherKernel gather_for(const GatherShape& shape) {
  if (shape.kind == GatherShape::Kind::transposing) return transposing_gather(shape);
  if (shape.kind == GatherShape::Kind::shuffling) return shuffling_gather(shape);
  return strided_gather(shape);
}

void add_gathers(Kernels& table) {
  table.gather_for = gather_for;
  table.shuffle_bytes = gather_bytes;
}
#else
void add_gathers(Kernels&) {}
#endif

}  // namespace
}  // namespace restride::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::cpu {

void add_simd_gathers(int64_t target, Kernels& table) {
  RESTRIDE_VERSION_FOR(target, add_gathers)(table);
}

}  // namespace restride::cpu
#endif
