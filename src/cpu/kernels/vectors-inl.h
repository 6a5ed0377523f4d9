// What the Highway kernels share: whole vectors as bytes, their arithmetic, and transposing lanes.
//
// Included inside the namespace of each instruction set, after highway.h and kernels.h. So it has
// no guard and no includes.

namespace hn = hwy::HWY_NAMESPACE;

using BytesTag = hn::CappedTag<uint8_t, line_bytes>;
using Bytes = hn::Vec<BytesTag>;
inline constexpr int64_t vector_bytes = hn::MaxLanes(BytesTag());
inline constexpr int vectors_per_line = line_bytes / vector_bytes;

template <class T>
HWY_INLINE const T* lanes_at(const std::byte* address) {
  return reinterpret_cast<const T*>(address);
}
template <class T>
HWY_INLINE T* lanes_at(std::byte* address) {
  return reinterpret_cast<T*>(address);
}

/// For loaded lanes that have several uses. GCC would load them again for each, and where they lie
/// in two lines, a cast then takes Zen 5 up to three quarters longer.
template <class V>
HWY_INLINE V loaded_once(V lanes) {
#if HWY_ARCH_X86
  asm("" : "+v"(lanes.raw));
#endif
  return lanes;
}

HWY_INLINE Bytes load(const std::byte* from) {
  return hn::LoadU(BytesTag(), lanes_at<uint8_t>(from));
}
HWY_INLINE void store(std::byte* to, Bytes value) {
  hn::StoreU(value, BytesTag(), lanes_at<uint8_t>(to));
}
HWY_INLINE void stream(std::byte* to, Bytes value) {
  hn::Stream(value, BytesTag(), lanes_at<uint8_t>(to));
}

template <int64_t Count, int64_t Width = vector_bytes>
HWY_INLINE void copy_vectors(std::byte* to, const std::byte* from) {
  const hn::FixedTag<uint8_t, Width> d;
  RESTRIDE_UNROLL for (int64_t k = 0; k < Count; k += Width) {
    hn::StoreU(hn::LoadU(d, lanes_at<uint8_t>(from + k)), d, lanes_at<uint8_t>(to + k));
  }
}
/// In place of a count of vectors: copy_unit then has a loop.
inline constexpr int any_vectors = 0;
/// So many vectors. The last has only Tail bytes, starts at `last`, and may overlap the one before.
template <int Vectors, int64_t Width, int64_t Tail>
HWY_INLINE void copy_unit(std::byte* to, const std::byte* from, int64_t last) {
  if constexpr (Vectors == any_vectors) {
    for (int64_t at = 0; at < last; at += Width) copy_vectors<Width, Width>(to + at, from + at);
  } else {
    copy_vectors<(Vectors - 1) * Width, Width>(to, from);
  }
  copy_vectors<Tail, Tail>(to + last, from + last);
}
/// Calls pick<Tail>() with the narrowest that has what a unit's vectors of Width bytes leave over.
/// A store that goes far back over those before it takes Ice Lake up to half as long again.
template <int64_t Width, class Pick>
auto with_tail(int64_t unit, Pick pick) {
  if constexpr (Width > 4) {
    if ((unit - 1) % Width < Width / 2) return with_tail<Width / 2>(unit, pick);
  }
  return pick.template operator()<Width>();
}
/// Calls pick<Vectors, Tail>() for a unit of Least to Most vectors. Any other gets null.
template <int64_t Width, int Least, int Most, class Pick>
Gather with_vectors(int64_t unit, Pick pick) {
  if (divide_up(unit, Width) == Least) {
    return with_tail<Width>(
        unit, [pick]<int64_t Tail>() { return pick.template operator()<Least, Tail>(); });
  }
  if constexpr (Least < Most) return with_vectors<Width, Least + 1, Most>(unit, pick);
  return nullptr;
}

HWY_INLINE void copy_line(std::byte* to, const std::byte* from) {
  copy_vectors<line_bytes>(to, from);
}
HWY_INLINE void stream_line(std::byte* to, const std::byte* from) {
  for (int64_t k = 0; k < line_bytes; k += vector_bytes) stream(to + k, load(from + k));
}

/// Calls step(i) for each i below `count`: in order, or as four parts side by side.
template <class Step>
HWY_INLINE void take_steps(int64_t count, bool in_parts, const Step& step) {
  constexpr int64_t parts = 4;
  constexpr int64_t turn = 4;  // The steps that a part takes before the next has its turn.
  // An odd number of turns. Parts that are whole pages apart run at half the speed on Zen 3.
  const int64_t turns = in_parts ? count / (parts * turn) : 0;
  const int64_t part = turns > 0 ? ((turns - 1) | 1) * turn : 0;
  for (int64_t i = 0, n = 0; n * turn <= parts * part; ++n) {
    const bool is_rest = n * turn == parts * part;
    i = is_rest ? parts * part : n % parts * part + n / parts * turn;
    for (const int64_t end = is_rest ? count : i + turn; i < end; ++i) step(i);
  }
}

// An operation gives what to write at `dst`, for a vector of the source.
struct Copy {
  using Number = uint8_t;

  Copy(double /*alpha*/, double /*beta*/) {}
  template <class V>
  HWY_INLINE V operator()(V x, const std::byte* /*dst*/) const {
    return x;
  }
};

/// x + beta * dst, on lanes of T.
template <class T, class V>
HWY_INLINE V add_scaled(V x, double beta, const std::byte* dst) {
  const hn::DFromV<V> bytes;
  const hn::Repartition<T, decltype(bytes)> d;
  const auto y = hn::BitCast(d, hn::LoadU(bytes, lanes_at<uint8_t>(dst)));
  return hn::BitCast(bytes,
                     hn::Add(hn::BitCast(d, x), hn::Mul(hn::Set(d, static_cast<T>(beta)), y)));
}

template <class T, bool Accumulate>
struct Scale {
  using Number = T;

  Scale(double alpha, double beta) : alpha(static_cast<T>(alpha)), beta(static_cast<T>(beta)) {}
  template <class V>
  HWY_INLINE V operator()(V x, const std::byte* dst) const {
    const hn::DFromV<V> bytes;
    const hn::Repartition<T, decltype(bytes)> d;
    const V product = hn::BitCast(bytes, hn::Mul(hn::Set(d, alpha), hn::BitCast(d, x)));
    if constexpr (Accumulate) return add_scaled<T>(product, beta, dst);
    return product;
  }

  T alpha;
  T beta;
};

// Transposes the lanes of Count vectors, within each 16 bytes. Every round does the same thing: it
// interleaves vector i with vector i + Count / 2.
//
//   loaded         round 1        round 2
//   a0 a1 a2 a3    a0 c0 a1 c1    a0 b0 c0 d0
//   b0 b1 b2 b3    a2 c2 a3 c3    a1 b1 c1 d1
//   c0 c1 c2 c3    b0 d0 b1 d1    a2 b2 c2 d2
//   d0 d1 d2 d3    b2 d2 b3 d3    a3 b3 c3 d3
//
// With fewer vectors than lanes, each result holds several columns, one after another. Lanes move
// as integers, so one kernel serves every dtype of its width, and NaN bits survive.
template <int Count, class D>
HWY_INLINE void transpose_lanes(D d, hn::Vec<D> (&vectors)[Count]) {
  constexpr int rounds = std::countr_zero(unsigned{Count});
  RESTRIDE_UNROLL for (int round = 0; round < rounds; ++round) {
    hn::Vec<D> next[Count];
    RESTRIDE_UNROLL for (int i = 0; i < Count / 2; ++i) {
      next[2 * i] = hn::InterleaveLower(d, vectors[i], vectors[i + Count / 2]);
      next[2 * i + 1] = hn::InterleaveUpper(d, vectors[i], vectors[i + Count / 2]);
    }
    RESTRIDE_UNROLL for (int i = 0; i < Count; ++i) vectors[i] = next[i];
  }
}

/// Runs a loop with a prefetcher in its own registers. An idle one would still take those and a
/// branch, which is up to a fifth of a short loop's time, so that gets a version of its own.
template <class Loop>
HWY_INLINE void with_pace(Prefetcher& shared, Loop loop) {
  if (shared.is_idle()) {
    const struct {
      void advance(int64_t) const {}
    } unpaced;
    return loop(unpaced);
  }
  Prefetcher prefetcher = shared;
  loop(prefetcher);
  shared = prefetcher;
}

/// Calls move(src, dst) for each run, and looks up only the first of each series. A load from a
/// table can wait for the stores before it, so that short rows take Zen 5 up to half as long again.
template <class Move>
HWY_INLINE void for_each_run(const Runs& runs, Move move) {
  const int64_t series = runs.series;
  const int64_t src_step = series > 1 ? runs.src_offsets[1] - runs.src_offsets[0] : 0;
  const int64_t dst_step = series > 1 ? runs.dst_offsets[1] - runs.dst_offsets[0] : 0;
  for (int64_t first = 0; first < runs.count; first += series) {
    const std::byte* src = runs.src + runs.src_offsets[first];
    std::byte* dst = runs.dst + runs.dst_offsets[first];
    for (int64_t left = series;; src += src_step, dst += dst_step) {
      move(src, dst);
      if (--left == 0) break;
    }
  }
}

/// float32 lanes, with their nearest bfloat16 in the upper half: as in numbers.h.
template <bool MayBeNan = true, class V>
HWY_INLINE auto round_to_bfloat16(V x) {
  x = loaded_once(x);
  const hn::RebindToUnsigned<hn::DFromV<V>> d;
  const auto bits = hn::BitCast(d, x);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(d, 1));
  const auto rounded = hn::Add(hn::Add(bits, odd), hn::Set(d, 0x7FFF));
  if (!MayBeNan) return rounded;
  return hn::IfThenElse(hn::RebindMask(d, hn::Eq(x, x)), rounded, hn::Set(d, 0x7FC00000));
}
