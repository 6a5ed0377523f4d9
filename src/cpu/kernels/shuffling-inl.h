// The gather that runs a shuffle program.
//
// Included inside the namespace of each instruction set, by simd_gathers.cc. So it has no guard and
// no includes.

// A kind of lanes adds to `vector` those that a step takes from `src`. That takes as long as
// `step_shuffles` simple ones.
struct ByteLanes {
  using Tag = hn::FixedTag<uint8_t, 16>;
  static constexpr int step_shuffles = 3;

  explicit ByteLanes(const ShuffleStep& step)
      : from(hn::LoadU(Tag(), reinterpret_cast<const uint8_t*>(step.from))) {}
  HWY_INLINE hn::Vec<Tag> add(hn::Vec<Tag> vector, const std::byte* src) const {
    return hn::Or(vector, hn::TableLookupBytesOr0(hn::LoadU(Tag(), lanes_at<uint8_t>(src)), from));
  }

  hn::Vec<Tag> from;
};

#if RESTRIDE_TARGET_IS_AVX512
// With masks, a step is one instruction.
template <class Lane, int Bytes>
struct MaskedLanes {
  using Tag = hn::FixedTag<Lane, Bytes / sizeof(Lane)>;
  static constexpr int step_shuffles =
      sizeof(Lane) == 4 ? (Bytes == 64 ? 6 : 4) : (Bytes == 64 ? 8 : 5);

  explicit MaskedLanes(const ShuffleStep& step)
      : from(hn::PromoteTo(Tag(), hn::LoadU(hn::Rebind<int8_t, Tag>(), step.from))),
        taken(hn::Gt(from, hn::Set(Tag(), -1))) {}
  HWY_INLINE hn::Vec<Tag> add(hn::Vec<Tag> vector, const std::byte* src) const {
    const auto x = hn::LoadU(Tag(), lanes_at<Lane>(src)).raw;
    if constexpr (sizeof(Lane) == 4 && Bytes == 64) {
      return {_mm512_mask_permutexvar_epi32(vector.raw, taken.raw, from.raw, x)};
    } else if constexpr (sizeof(Lane) == 4) {
      return {_mm256_mask_permutexvar_epi32(vector.raw, taken.raw, from.raw, x)};
    } else if constexpr (Bytes == 64) {
      return {_mm512_mask_permutexvar_epi16(vector.raw, taken.raw, from.raw, x)};
    } else {
      return {_mm256_mask_permutexvar_epi16(vector.raw, taken.raw, from.raw, x)};
    }
  }

  hn::Vec<Tag> from;
  hn::Mask<Tag> taken;
};
#else
struct WordLanes {
  using Tag = hn::FixedTag<int32_t, gather_bytes / 4>;
  // It crosses the halves of a vector.
  static constexpr int step_shuffles = 8;

  explicit WordLanes(const ShuffleStep& step)
      : from(hn::PromoteTo(Tag(), hn::LoadU(hn::Rebind<int8_t, Tag>(), step.from))) {}
  HWY_INLINE hn::Vec<Tag> add(hn::Vec<Tag> vector, const std::byte* src) const {
    const auto indices = hn::IndicesFromVec(Tag(), hn::And(from, hn::Set(Tag(), 127)));
    const auto taken = hn::TableLookupLanes(hn::LoadU(Tag(), lanes_at<int32_t>(src)), indices);
    return hn::IfThenElse(hn::Lt(from, hn::Zero(Tag())), vector, taken);
  }

  hn::Vec<Tag> from;
};
#endif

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

// The shuffle programs of one instruction set.
template <class... Lanes>
struct Shufflers {
  static constexpr ShuffleVector vectors[] = {
      {sizeof(hn::Vec<typename Lanes::Tag>), sizeof(hn::TFromD<typename Lanes::Tag>)}...};

  static GatherKernel gather_for(const GatherShape& shape) {
    constexpr Gather gathers[] = {shuffle<Lanes>...};
    constexpr int step_shuffles[] = {Lanes::step_shuffles...};
    size_t i = 0;
    while (vectors[i].bytes != shape.vector_bytes || vectors[i].lane_bytes != shape.unit) ++i;
    const int64_t starts = (shape.planes + shuffled_planes - 1) / shuffled_planes;
    // Nearly every store of a line's length lies in two lines.
    const int64_t store_shuffles = shape.vector_bytes == line_bytes ? 3 : 1;
    const int64_t each = step_shuffles[i] * shape.rows + store_shuffles * shape.columns;
    return {gathers[i], static_cast<double>(starts * shuffled_planes * each), 0,
            static_cast<double>(starts)};
  }
};

#if RESTRIDE_TARGET_IS_AVX512
using Programs = Shufflers<MaskedLanes<int32_t, 64>, MaskedLanes<int32_t, 32>,
                           MaskedLanes<int16_t, 64>, MaskedLanes<int16_t, 32>, ByteLanes>;
#elif HWY_MAX_BYTES >= 32
using Programs = Shufflers<WordLanes, ByteLanes>;
#else
using Programs = Shufflers<ByteLanes>;
#endif
