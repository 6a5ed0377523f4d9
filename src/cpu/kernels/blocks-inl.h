// Transposes of a few vectors in registers, which the gathers and the band kernels are built from.
//
// Included inside the namespace of each instruction set, after vectors-inl.h. So it has no guard
// and no includes.

// Vectors of more than 32 bytes would need too many rows at once, and split most cache lines.
inline constexpr int gather_bytes = std::min<int>(32, vector_bytes);
// Interleaving works within each 16 bytes of a vector.
template <class T>
constexpr int block_lanes = 16 / sizeof(T);

// A vector that starts with the lanes of `part`. On NEON, short vectors have shorter registers.
template <class D, class V>
HWY_INLINE hn::Vec<D> widen([[maybe_unused]] D d, V part) {
  if constexpr (sizeof part == sizeof(hn::Vec<D>)) {
    return hn::Vec<D>{part.raw};
  } else {
    return hn::ZeroExtendVector(d, widen(hn::Half<D>(), part));
  }
}

// A block transposes `rows` by `columns` units: from[r] + at is its part of row r.
template <class T, int Rows, int Columns>
struct Block {
  static constexpr int64_t unit = sizeof(T);
  static constexpr int rows = Rows;
  static constexpr int columns = Columns;
  static constexpr int shuffles =
      Columns + std::min(Rows, block_lanes<T>) *
                    (std::bit_width(unsigned{std::min(Rows, block_lanes<T>)}) - 1);

  static HWY_INLINE void move(const std::byte* const* from, int64_t at, std::byte* dst,
                              const int64_t* column_dst) {
    constexpr int count = std::min(Rows, block_lanes<T>);
    const hn::FixedTag<T, std::max(Rows, block_lanes<T>)> d;
    const hn::FixedTag<T, Columns> row;
    hn::Vec<decltype(d)> vectors[count];
    RESTRIDE_UNROLL for (int r = 0; r < count; ++r) {
      const auto low = hn::LoadU(row, lanes_at<T>(from[r] + at));
      if constexpr (Rows > count) {
        // Loading the upper half from a row further down saves the round that would cross halves.
        vectors[r] = hn::Combine(d, hn::LoadU(row, lanes_at<T>(from[r + count] + at)), low);
      } else {
        vectors[r] = widen(d, low);  // The lanes past `Columns` are never stored.
      }
    }
    transpose_lanes(d, vectors);
    if constexpr (Rows >= block_lanes<T>) {
      RESTRIDE_UNROLL for (int c = 0; c < Columns; ++c) {
        hn::StoreU(vectors[c], d, lanes_at<T>(dst + column_dst[c]));
      }
    } else {
      alignas(16) T lanes[count * block_lanes<T>];
      RESTRIDE_UNROLL for (int i = 0; i < count; ++i) {
        hn::Store(vectors[i], d, lanes + i * block_lanes<T>);
      }
      RESTRIDE_UNROLL for (int c = 0; c < Columns; ++c) {
        std::memcpy(dst + column_dst[c], lanes + c * Rows, Rows * unit);
      }
    }
  }
};

#if HWY_MAX_BYTES >= 32
// A Block of 32 by 16 bytes would need all of AVX2's 16 registers, and one more. This one has rows
// r and r + 8 in each of eight, and its last round brings the two halves of each column together.
struct ByteBlock {
  static constexpr int64_t unit = 1;
  static constexpr int rows = 16;
  static constexpr int columns = 16;
  static constexpr int shuffles = 48;

  static HWY_INLINE void move(const std::byte* const* from, int64_t at, std::byte* dst,
                              const int64_t* column_dst) {
    const hn::FixedTag<uint8_t, 32> d;
    const hn::Half<decltype(d)> half;
    const hn::Repartition<uint32_t, decltype(d)> words;
    constexpr int32_t halves_together[] = {0, 1, 4, 5, 2, 3, 6, 7};
    const auto indices = hn::SetTableIndices(words, halves_together);
    hn::Vec<decltype(d)> vectors[8];
    RESTRIDE_UNROLL for (int r = 0; r < 8; ++r) {
      vectors[r] = hn::Combine(d, hn::LoadU(half, lanes_at<uint8_t>(from[r + 8] + at)),
                               hn::LoadU(half, lanes_at<uint8_t>(from[r] + at)));
    }
    transpose_lanes(d, vectors);
    RESTRIDE_UNROLL for (int i = 0; i < 8; ++i) {
      const auto two =
          hn::BitCast(d, hn::TableLookupLanes(hn::BitCast(words, vectors[i]), indices));
      hn::StoreU(hn::LowerHalf(half, two), half, lanes_at<uint8_t>(dst + column_dst[2 * i]));
      hn::StoreU(hn::UpperHalf(half, two), half, lanes_at<uint8_t>(dst + column_dst[2 * i + 1]));
    }
  }
};
#else
using ByteBlock = Block<uint8_t, 16, 16>;
#endif

// Units of 16 bytes need no shuffle, and their columns may lie further apart than that.
struct SliceBlock {
  static constexpr int64_t unit = 16;
  static constexpr int rows = gather_bytes / unit;
  static constexpr int columns = 1;

  template <class D = hn::FixedTag<uint8_t, gather_bytes>>
  static HWY_INLINE void move(const std::byte* const* from, int64_t at, std::byte* dst,
                              const int64_t* /*column_dst*/) {
    const hn::FixedTag<uint8_t, unit> slice;
    const auto low = hn::LoadU(slice, lanes_at<uint8_t>(from[0] + at));
    if constexpr (hn::MaxLanes(D()) == unit) {
      hn::StoreU(low, D(), lanes_at<uint8_t>(dst));
    } else {
      const auto high = hn::LoadU(slice, lanes_at<uint8_t>(from[1] + at));
      hn::StoreU(hn::Combine(D(), high, low), D(), lanes_at<uint8_t>(dst));
    }
  }
};

/// The largest block of lanes of T.
template <class T>
using FullBlock = std::conditional_t<sizeof(T) == 1, ByteBlock,
                                     Block<T, gather_bytes / sizeof(T), block_lanes<T>>>;
