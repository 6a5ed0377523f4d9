// Transposes pixels of three channels. Each is padded to a lane of T, in registers only.
//
// Included inside the namespace of each instruction set, after blocks-inl.h. So it has no guard and
// no includes.

/// As a Block. A row is 24 bytes, which two loads cover without passing either of its ends.
template <class T>
class TripleBlock {
  static constexpr int lanes = block_lanes<T>;

 public:
  static constexpr int64_t unit = sizeof(T) / 4 * 3;
  static constexpr int rows = gather_bytes / sizeof(T);
  static constexpr int columns = 2 * lanes;
  static constexpr int shuffles = columns * (4 + std::bit_width(unsigned{lanes}));

  static HWY_INLINE void move(const std::byte* const* from, int64_t at, std::byte* dst,
                              const int64_t* column_dst) {
    move_half<0>(from, at, dst, column_dst);
    move_half<4>(from, at + 8, dst, column_dst + lanes);
  }

 private:
  using Tag = hn::FixedTag<uint8_t, gather_bytes>;

  // Within each 16 bytes, units that lay `Old` bytes apart from `Start` on then lie `New` apart.
  template <int Start, int Old, int New>
  static HWY_INLINE hn::Vec<Tag> respace(hn::Vec<Tag> units) {
    alignas(gather_bytes) static constexpr auto indices = [] {
      std::array<uint8_t, gather_bytes> table = {};
      for (int i = 0; i < gather_bytes; ++i) {
        table[i] = static_cast<uint8_t>((Start + i % 16 / New * Old + i % 16 % New) % 16);
      }
      return table;
    }();
    return hn::TableLookupBytes(units, hn::Load(Tag(), indices.data()));
  }

  // The columns that start so many bytes into the 16 at from[r] + at.
  template <int Start>
  static HWY_INLINE void move_half(const std::byte* const* from, int64_t at, std::byte* dst,
                                   const int64_t* column_dst) {
    const hn::Repartition<T, Tag> d;
    hn::Vec<decltype(d)> vectors[lanes];
    RESTRIDE_UNROLL for (int r = 0; r < lanes; ++r) {
      vectors[r] = hn::BitCast(d, respace<Start, unit, sizeof(T)>(load_rows(Tag(), from + r, at)));
    }
    transpose_lanes(d, vectors);
    RESTRIDE_UNROLL for (int c = 0; c < lanes; ++c) {
      store_column(Tag(), respace<0, sizeof(T), unit>(hn::BitCast(Tag(), vectors[c])),
                   dst + column_dst[c]);
    }
  }

  template <class D>
  static HWY_INLINE hn::Vec<D> load_rows(D d, const std::byte* const* from, int64_t at) {
    if constexpr (hn::MaxLanes(D()) == 16) {
      return hn::LoadU(d, lanes_at<uint8_t>(*from + at));
    } else {
      const hn::Half<D> half;
      return hn::Combine(d, load_rows(half, from + lanes, at), load_rows(half, from, at));
    }
  }

  // The first 12 of each 16 bytes.
  template <class D>
  static HWY_INLINE void store_column(D d, hn::Vec<D> column, std::byte* to) {
    const hn::Repartition<uint32_t, D> words;
    if constexpr (hn::MaxLanes(D()) == 16) {
      const hn::Half<D> half;
      hn::StoreU(hn::LowerHalf(half, column), half, lanes_at<uint8_t>(to));
      store_as(to + 8, hn::ExtractLane(hn::BitCast(words, column), 2));
    } else {
      constexpr int32_t both_ends[] = {0, 1, 2, 4, 2, 4, 5, 6};
      const auto ends = hn::BitCast(d, hn::TableLookupLanes(hn::BitCast(words, column),
                                                            hn::SetTableIndices(words, both_ends)));
      const hn::Half<D> half;
      hn::StoreU(hn::LowerHalf(half, ends), half, lanes_at<uint8_t>(to));
      hn::StoreU(hn::UpperHalf(half, ends), half, lanes_at<uint8_t>(to + 8));
    }
  }
};
