// Between pixels of any number of channels and a vector for each channel, in registers.
//
// Included inside the namespace of each instruction set, after gathering-inl.h. So it has no guard
// and no includes.

// All happens within each 16 bytes. Where the channels have no factor in common with the lanes, no
// two numbers of one channel have the same lane. So blends bring them together, and one look-up
// puts them in order. Each round of blends serves one bit of the lane's number:
//
//   loaded         reordered      odd lanes      lanes 2, 3     looked up
//   a0 b0 c0 d0    a0 b0 c0 d0    a0 a1 c0 c1    a0 a1 a2 a3    a0 a1 a2 a3
//   e0 a1 b1 c1    b3 c3 d3 e3    b3 b0 d3 d0    b3 b0 b1 b2    b0 b1 b2 b3
//   d1 e1 a2 b2    c2 d2 e2 a3    c2 c3 e2 e3    c2 c3 c0 c1    c0 c1 c2 c3
//   c2 d2 e2 a3    d1 e1 a2 b2    d1 d2 a2 a3    d1 d2 d3 d0    d0 d1 d2 d3
//   b3 c3 d3 e3    e0 a1 b1 c1    e0 e1 b1 b2    e0 e1 e2 e3    e0 e1 e2 e3
//
// With a common factor, so many channels first go as one *cell*, in as many groups of vectors. A
// transpose of the groups then takes the cells apart. Pixels that lie `Backwards` cost no more.
template <class T, int Channels, bool Backwards = false>
class Pixels {
  static constexpr int groups = std::gcd(Channels, block_lanes<T>);
  static constexpr int size = Channels / groups;         // The vectors of a group.
  static constexpr int cells = block_lanes<T> / groups;  // In 16 bytes.
  static constexpr int rounds = std::bit_width(unsigned{std::min(size, cells) - 1});

  using Tag = hn::FixedTag<uint8_t, gather_bytes>;
  using Vector = hn::Vec<Tag>;

 public:
  using Lanes = hn::FixedTag<T, gather_bytes / sizeof(T)>;
  using Planes = hn::Vec<Lanes>[Channels];
  static constexpr int64_t unit = sizeof(T);
  static constexpr int channels = Channels;
  static constexpr int64_t step = (Backwards ? -Channels : Channels) * unit;
  /// For each vector.
  static constexpr int shuffles = rounds + std::bit_width(unsigned{groups}) + 1;

  /// Where the memory starts that a vector's worth have, from this pixel on.
  static HWY_INLINE int64_t start_of(int64_t pixel) {
    return (Backwards ? pixel + gather_bytes / unit - 1 : pixel) * step;
  }

  static HWY_INLINE void split(const std::byte* from, Planes& planes) {
    RESTRIDE_UNROLL for (int g = 0; g < groups; ++g) {
      Vector group[size];
      RESTRIDE_UNROLL for (int i = 0; i < size; ++i) {
        group[i * cells % size] = load_blocks(Tag(), from + (place_of(g) * size + i) * 16);
      }
      turn<-1>(group);
      RESTRIDE_UNROLL for (int k = 0; k < size; ++k) {
        planes[k * groups + g] = hn::BitCast(Lanes(), order<true>(group[k], k));
      }
    }
    transpose_groups(planes);
  }

  static HWY_INLINE void merge(Planes& planes, std::byte* to) {
    transpose_groups(planes);
    Vector pixels[Channels];
    RESTRIDE_UNROLL for (int g = 0; g < groups; ++g) {
      Vector group[size];
      RESTRIDE_UNROLL for (int k = 0; k < size; ++k) {
        group[k] = order<false>(hn::BitCast(Tag(), planes[k * groups + g]), k);
      }
      turn<1>(group);
      RESTRIDE_UNROLL for (int i = 0; i < size; ++i) pixels[place_of(g) * size + i] =
          group[i * cells % size];
    }
    RESTRIDE_UNROLL for (int i = 0; i < Channels; ++i) {
      store_lanes(join_blocks(Tag(), pixels, i), Tag(), to + i * gather_bytes);
    }
  }

 private:
  using Table = std::array<uint8_t, 16>;

  static constexpr int place_of(int group) { return Backwards ? groups - 1 - group : group; }

  // The upper half of a vector has the pixels after those of all the lower ones.
  template <class D>
  static HWY_INLINE hn::Vec<D> load_blocks(D d, const std::byte* from) {
    const hn::FixedTag<uint8_t, 16> block;
    const auto first = load_lanes(block, from);
    if constexpr (hn::MaxLanes(D()) == 16) {
      return first;
    } else {
      const auto second = load_lanes(block, from + Channels * 16);
      return Backwards ? hn::Combine(d, first, second) : hn::Combine(d, second, first);
    }
  }

  // The reverse: the i-th vector as it lies in memory.
  template <class D>
  static HWY_INLINE Vector join_blocks(D d, const Vector (&pixels)[Channels], int i) {
    if (hn::MaxLanes(d) == 16) return pixels[i];
    const Vector low = pixels[2 * i % Channels], high = pixels[(2 * i + 1) % Channels];
    if (2 * i + 1 == Channels)
      return Backwards ? hn::ConcatLowerUpper(d, high, low) : hn::ConcatUpperLower(d, high, low);
    return (2 * i < Channels) != Backwards ? hn::ConcatLowerLower(d, high, low)
                                           : hn::ConcatUpperUpper(d, high, low);
  }

  // Cell l of each vector comes from the one that is Way * l further on, around the group.
  template <int Way>
  static HWY_INLINE void turn(Vector (&group)[size]) {
    static constexpr auto masks = [] {
      std::array<Table, 4> all = {};
      for (int round = 0; round < rounds; ++round) {
        for (int i = 0; i < 16; ++i) all[round][i] = (i * cells / 16 % size >> round & 1) * 0xFF;
      }
      return all;
    }();
    RESTRIDE_UNROLL for (int round = 0; round < rounds; ++round) {
      const auto moves = hn::MaskFromVec(hn::LoadDup128(Tag(), masks[round].data()));
      Vector next[size];
      RESTRIDE_UNROLL for (int k = 0; k < size; ++k) {
        next[k] = hn::IfThenElse(moves, group[(k + size + Way * (1 << round)) % size], group[k]);
      }
      RESTRIDE_UNROLL for (int k = 0; k < size; ++k) group[k] = next[k];
    }
  }

  // Between the cells that the blends leave in vector k of a group, and a run for each of their
  // channels.
  template <bool Splits>
  static HWY_INLINE Vector order(Vector vector, int k) {
    static constexpr auto tables = [] {
      std::array<Table, size> all = {};
      for (int k = 0; k < size; ++k) {
        for (int in_run = 0; in_run < 16; ++in_run) {
          const int lane = in_run / int{sizeof(T)}, byte = in_run % int{sizeof(T)};
          const int pixel = Backwards ? cells - 1 - lane % cells : lane % cells;
          const int cell = (pixel * size + k) % cells;
          const int in_cell = (cell * groups + lane / cells) * int{sizeof(T)} + byte;
          all[k][Splits ? in_run : in_cell] = static_cast<uint8_t>(Splits ? in_cell : in_run);
        }
      }
      return all;
    }();
    return hn::TableLookupBytes(vector, hn::LoadDup128(Tag(), tables[k].data()));
  }

  static HWY_INLINE void transpose_groups(Planes& planes) {
    if constexpr (groups > 1) {
      const hn::Repartition<hwy::UnsignedFromSize<16 / groups>, Tag> d;
      RESTRIDE_UNROLL for (int first = 0; first < Channels; first += groups) {
        hn::Vec<decltype(d)> runs[groups];
        RESTRIDE_UNROLL for (int g = 0; g < groups; ++g) runs[g] =
            hn::BitCast(d, planes[first + g]);
        transpose_lanes(d, runs);
        RESTRIDE_UNROLL for (int g = 0; g < groups; ++g) planes[first + g] =
            hn::BitCast(Lanes(), runs[g]);
      }
    }
  }
};
