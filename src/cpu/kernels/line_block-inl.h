// With AVX-512 a vector is a line, and there are registers for many of them. So a block can read
// each line of the source once, and needs no help from L1, whose sets rows at large strides
// overfill.
//
// Included inside the namespace of that instruction set, after vectors-inl.h. So it has no guard
// and no includes.

/// Transposes `rows` by `columns` units, into a line for each column.
template <int Unit, int Columns = line_bytes / Unit>
class LineBlock {
  static constexpr int lanes = 16 / Unit;        // In a quarter of a vector.
  static constexpr int width = Columns / lanes;  // The quarters that one row gives.

 public:
  static constexpr int64_t unit = Unit;
  static constexpr int rows = line_bytes / Unit;
  static constexpr int columns = Columns;
  /// Counted in halves of a vector, like those of a Block.
  static constexpr int shuffles = columns * (1 + std::bit_width(unsigned{columns}));

  /// As in Block.
  static HWY_INLINE void move(const std::byte* const* from, int64_t at, std::byte* dst,
                              const int64_t* column_dst) {
    const LineBlock block([&](auto d, int r) RESTRIDE_INLINE_LAMBDA {
      return hn::LoadU(d, lanes_at<uint8_t>(from[r] + at));
    });
    RESTRIDE_UNROLL for (int c = 0; c < columns; ++c) store(dst + column_dst[c], block.lines[c]);
  }

  /// load(d, r) gives the units of row r, as a vector of the bytes `d`.
  template <class Load>
  HWY_INLINE explicit LineBlock(const Load& load) {
    const hn::Repartition<hwy::UnsignedFromSize<std::min(Unit, 8)>, BytesTag> d;
    hn::Vec<decltype(d)> groups[width][lanes];
    RESTRIDE_UNROLL for (int g = 0; g < width; ++g) {
      RESTRIDE_UNROLL for (int i = 0; i < lanes; ++i) {
        groups[g][i] = hn::BitCast(d, load_rows(BytesTag(), load, g * rows / width + i));
      }
      transpose_lanes(d, groups[g]);
    }
    // Each quarter now holds a part of one column, and rounds on whole quarters collect those.
    RESTRIDE_UNROLL for (int i = 0; i < lanes; ++i) {
      __m512i vectors[width];
      RESTRIDE_UNROLL for (int g = 0; g < width; ++g) vectors[g] = groups[g][i].raw;
      RESTRIDE_UNROLL for (int round = 0; round < width / 2; ++round) {
        __m512i next[width];
        RESTRIDE_UNROLL for (int g = 0; g < width / 2; ++g) {
          next[g] = pick_quarters<0b10'00'10'00>(vectors + 2 * g);
          next[g + width / 2] = pick_quarters<0b11'01'11'01>(vectors + 2 * g);
        }
        RESTRIDE_UNROLL for (int g = 0; g < width; ++g) vectors[g] = next[g];
      }
      RESTRIDE_UNROLL for (int g = 0; g < width; ++g) lines[g * lanes + i] = Bytes{vectors[g]};
    }
  }

  Bytes lines[columns];

 private:
  // Two from each of a pair. GCC 12 warns of the form without a mask.
  template <int Indices>
  static HWY_INLINE __m512i pick_quarters(const __m512i* pair) {
    return _mm512_maskz_shuffle_i64x2(0xFF, pair[0], pair[1], Indices);
  }

  // Of the rows r, r + lanes, r + 2 * lanes, and so on. That saves the rounds that would join them.
  template <class D, class Load>
  static HWY_INLINE hn::Vec<D> load_rows(D d, const Load& load, int r) {
    constexpr int count = hn::MaxLanes(D()) / (16 * width);
    if constexpr (count == 1) {
      return load(d, r);
    } else {
      const hn::Half<D> half;
      return hn::Combine(d, load_rows(half, load, r + count / 2 * lanes), load_rows(half, load, r));
    }
  }
};
