// The gathers along one loop: fills, steps and flips.
//
// Included inside the namespace of each instruction set, by simd_gathers.cc. So it has no guard and
// no includes.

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
      } else if (vector_bytes == 32 && bytes % 32 == 0 && bytes_into_line(to) % 32 == 16) {
        // Large arrays mostly start like this. No store then crosses a line.
        const hn::Half<BytesTag> half;
        const auto part = hn::LowerHalf(half, vector);
        hn::StoreU(part, half, lanes_at<uint8_t>(to));
        RESTRIDE_UNROLL for (int i = 0; i < Vectors - 1; ++i) store(to + 16 + i * 32, vector);
        hn::StoreU(part, half, lanes_at<uint8_t>(to + bytes - 16));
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
