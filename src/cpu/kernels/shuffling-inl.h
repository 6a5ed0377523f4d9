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

template <class Lanes>
constexpr int64_t step_bytes = ShuffleStep::bytes_for(hn::MaxLanes(typename Lanes::Tag()));

// So many steps, at several planes at once.
template <class Lanes, int Planes>
HWY_INLINE void run_steps(const std::byte* step, int64_t count,
                          const std::byte* const (&from)[Planes], std::byte* const (&to)[Planes]) {
  const typename Lanes::Tag d;
  for (const std::byte* const end = step + count * step_bytes<Lanes>; step != end;) {
    hn::Vec<decltype(d)> vectors[Planes];
    RESTRIDE_UNROLL for (auto& vector : vectors) vector = hn::Zero(d);
    int64_t at = ShuffleStep::unfinished;
    for (; at == ShuffleStep::unfinished; step += step_bytes<Lanes>) {
      const auto load_at = load_as<int64_t>(step + offsetof(ShuffleStep, src));
      at = load_as<int64_t>(step + offsetof(ShuffleStep, dst));
      const Lanes lanes(step + offsetof(ShuffleStep, from));
      RESTRIDE_UNROLL for (int i = 0; i < Planes; ++i) {
        vectors[i] = lanes.add(vectors[i], from[i] + load_at);
      }
    }
    RESTRIDE_UNROLL for (int i = 0; i < Planes; ++i) store_lanes(vectors[i], d, to[i] + at);
  }
}

// Several planes share each step's loads from the program. The last ones are repeated to fill up.
constexpr int shuffled_planes = 4;

template <class Lanes>
void shuffle(const GatherShape& given, const std::byte* src, std::byte* dst, Prefetcher& shared) {
  const GatherShape shape = given;
  Prefetcher prefetcher = shared;
  for (int64_t first = 0; first < shape.planes; first += shuffled_planes) {
    prefetcher.advance(shuffled_planes * shape.columns *
                       int64_t{sizeof(hn::Vec<typename Lanes::Tag>)});
    const std::byte* from[shuffled_planes];
    std::byte* to[shuffled_planes];
    RESTRIDE_UNROLL for (int i = 0; i < shuffled_planes; ++i) {
      const int64_t p = std::min(first + i, shape.planes - 1);
      from[i] = src + shape.plane_src[p];
      to[i] = dst + shape.plane_dst[p];
    }
    run_steps<Lanes>(shape.program, shape.rows, from, to);
  }
  shared = prefetcher;
}

// The steps of a slide stay in registers. Each vector overwrites the spare lanes of the one before.
template <class Lanes, size_t... Step>
void slide(const GatherShape& given, const std::byte* src, std::byte* dst, Prefetcher& shared) {
  with_pace(shared, [&](auto& pace) RESTRIDE_INLINE_LAMBDA {
    const typename Lanes::Tag d;
    constexpr int64_t width = sizeof(hn::Vec<decltype(d)>), turn = 4;
    const GatherShape shape = given;
    const std::byte* const steps[] = {shape.program + Step * step_bytes<Lanes>...};
    const Lanes lanes[] = {Lanes(steps[Step] + offsetof(ShuffleStep, from))...};
    const int64_t load_at[] = {load_as<int64_t>(steps[Step] + offsetof(ShuffleStep, src))...};
    for (int64_t p = 0; p < shape.planes; ++p) {
      const std::byte* const from[] = {src + shape.plane_src[p]};
      std::byte* const to[] = {dst + shape.plane_dst[p]};
      const std::byte* next_from = from[0];
      std::byte* next_to = to[0];
      const auto move = [&]() RESTRIDE_INLINE_LAMBDA {
        auto vector = hn::Zero(d);
        ((vector = lanes[Step].add(vector, next_from + load_at[Step])), ...);
        store_lanes(vector, d, next_to);
        next_from += shape.src_step;
        next_to += shape.dst_step;
      };
      int64_t left = shape.slides;
      for (; left >= turn; left -= turn) {
        pace.advance(turn * shape.dst_step);
        RESTRIDE_UNROLL for (int i = 0; i < turn; ++i) move();
      }
      pace.advance(left * shape.dst_step + shape.columns * width);
      for (; left > 0; --left) move();
      run_steps<Lanes>(shape.program + sizeof...(Step) * step_bytes<Lanes>, shape.rows, from, to);
    }
  });
}

template <class Lanes, size_t... Step>
Gather sliding_gather(int steps) {
  if constexpr (sizeof...(Step) + 1 < GatherShape::most_slid_steps) {
    if (steps > 1) return sliding_gather<Lanes, Step..., sizeof...(Step)>(steps - 1);
  }
  return slide<Lanes, Step..., sizeof...(Step)>;
}

template <class Lanes>
GatherKernel shuffling_gather(const GatherShape& shape) {
  const int64_t each = Lanes::step_shuffles * shape.rows + Lanes::store_shuffles * shape.columns;
  if (shape.slides == 0) {
    const int64_t starts = divide_up(shape.planes, shuffled_planes);
    return {shuffle<Lanes>, static_cast<double>(starts * shuffled_planes * each), 0,
            static_cast<double>(starts)};
  }
  // A store of less than a line at an odd address takes Zen 3 and Zen 5 several cycles.
  const bool is_odd = shape.vector_bytes < line_bytes && shape.dst_step % 4 != 0;
  const double slid =
      0.6 * Lanes::step_shuffles * shape.slid_steps + Lanes::store_shuffles + 2 * is_odd;
  const auto planes = static_cast<double>(shape.planes);
  return {sliding_gather<Lanes>(shape.slid_steps), planes * (shape.slides * slid + 1.5 * each), 0,
          2.5 * planes};
}

// The shuffle programs of one instruction set.
template <class... Lanes>
struct Shufflers {
  static constexpr ShuffleVector vectors[] = {
      {sizeof(hn::Vec<typename Lanes::Tag>), sizeof(hn::TFromD<typename Lanes::Tag>)}...};

  static GatherKernel gather_for(const GatherShape& shape) {
    constexpr GatherKernel (*kernels[])(const GatherShape&) = {shuffling_gather<Lanes>...};
    size_t i = 0;
    while (vectors[i].bytes != shape.vector_bytes || vectors[i].lane_bytes != shape.unit) ++i;
    return kernels[i](shape);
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
