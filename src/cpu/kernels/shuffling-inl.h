// The gather that runs a shuffle program.
//
// Included inside the namespace of each instruction set, by simd_gathers.cc. So it has no guard and
// no includes.

template <class D>
HWY_INLINE hn::Vec<D> indices_of([[maybe_unused]] D d, const std::byte* indices) {
  const auto bytes = hn::LoadU(hn::Rebind<int8_t, D>(), lanes_at<int8_t>(indices));
  if constexpr (sizeof(hn::TFromD<D>) == 1) {
    return bytes;
  } else {
    return hn::PromoteTo(d, bytes);
  }
}

// A kind of lanes adds to `vector` those that a step takes from `src`. That takes as long as
// `step_shuffles` simple ones, and its store as long as `store_shuffles`.
struct ByteLanes {
  using Tag = hn::FixedTag<uint8_t, 16>;
  static constexpr int step_shuffles = 3;
  static constexpr int store_shuffles = 1;

  explicit ByteLanes(const std::byte* indices)
      : from(hn::LoadU(Tag(), lanes_at<uint8_t>(indices))) {}
  HWY_INLINE hn::Vec<Tag> add(hn::Vec<Tag> vector, const std::byte* src) const {
    return hn::Or(vector, hn::TableLookupBytesOr0(hn::LoadU(Tag(), lanes_at<uint8_t>(src)), from));
  }

  hn::Vec<Tag> from;
};

#if RESTRIDE_TARGET_IS_AVX512
// With masks, a step is one instruction.
template <class Lane, int Bytes, int StepShuffles, int StoreShuffles>
struct MaskedLanes {
  using Tag = hn::FixedTag<Lane, Bytes / sizeof(Lane)>;
  static constexpr int step_shuffles = StepShuffles;
  static constexpr int store_shuffles = StoreShuffles;

  explicit MaskedLanes(const std::byte* indices)
      : from(indices_of(Tag(), indices)), taken(hn::Gt(from, hn::Set(Tag(), -1))) {}
  HWY_INLINE hn::Vec<Tag> add(hn::Vec<Tag> vector, const std::byte* src) const {
    const auto x = hn::LoadU(Tag(), lanes_at<Lane>(src)).raw;
    if constexpr (sizeof(Lane) == 1) {
      // As an intrinsic, it would need all the kernels to be compiled once more, for VBMI.
      asm("vpermb %2, %1, %0%{%3%}" : "+v"(vector.raw) : "v"(from.raw), "v"(x), "Yk"(taken.raw));
      return vector;
    } else if constexpr (sizeof(Lane) == 4 && Bytes == 64) {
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
  static constexpr int store_shuffles = 1;

  explicit WordLanes(const std::byte* indices) : from(indices_of(Tag(), indices)) {}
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
  constexpr int64_t step_bytes = ShuffleStep::bytes_for(hn::MaxLanes(d));
  const std::byte* const end = shape.program + shape.rows * step_bytes;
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
    for (const std::byte* step = shape.program; step != end;) {
      Vector vectors[shuffled_planes];
      RESTRIDE_UNROLL for (Vector& vector : vectors) vector = hn::Zero(d);
      int64_t at = ShuffleStep::unfinished;
      for (; at == ShuffleStep::unfinished; step += step_bytes) {
        const auto load_at = load_as<int64_t>(step + offsetof(ShuffleStep, src));
        at = load_as<int64_t>(step + offsetof(ShuffleStep, dst));
        const Lanes lanes(step + offsetof(ShuffleStep, from));
        RESTRIDE_UNROLL for (int i = 0; i < shuffled_planes; ++i) {
          vectors[i] = lanes.add(vectors[i], from[i] + load_at);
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
    constexpr int store_shuffles[] = {Lanes::store_shuffles...};
    size_t i = 0;
    while (vectors[i].bytes != shape.vector_bytes || vectors[i].lane_bytes != shape.unit) ++i;
    const int64_t starts = divide_up(shape.planes, shuffled_planes);
    const int64_t each = step_shuffles[i] * shape.rows + store_shuffles[i] * shape.columns;
    return {gathers[i], static_cast<double>(starts * shuffled_planes * each), 0,
            static_cast<double>(starts)};
  }
};

#if RESTRIDE_TARGET_IS_AVX512
// Nearly every store of a line's length lies in two lines. The last two kinds need VBMI.
using Programs = Shufflers<MaskedLanes<int32_t, 64, 6, 3>, MaskedLanes<int32_t, 32, 4, 1>,
                           MaskedLanes<int16_t, 64, 8, 3>, MaskedLanes<int16_t, 32, 5, 1>,
                           ByteLanes, MaskedLanes<int8_t, 32, 4, 4>, MaskedLanes<int8_t, 64, 7, 4>>;
#elif HWY_MAX_BYTES >= 32
using Programs = Shufflers<WordLanes, ByteLanes>;
#else
using Programs = Shufflers<ByteLanes>;
#endif

std::span<const ShuffleVector> shuffle_vectors() {
  const std::span<const ShuffleVector> all = Programs::vectors;
#if RESTRIDE_TARGET_IS_AVX512
  if (!__builtin_cpu_supports("avx512vbmi")) return all.first(all.size() - 2);
#endif
  return all;
}
