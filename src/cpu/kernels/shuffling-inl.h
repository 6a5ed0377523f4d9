// The gather that runs a shuffle program.
//
// Included inside the namespace of each instruction set, by simd_gathers.cc. So it has no guard and
// no includes.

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
