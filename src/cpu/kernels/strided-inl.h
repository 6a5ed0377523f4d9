// The gathers along one loop: fills, steps and flips.
//
// Included inside the namespace of each instruction set, by simd_gathers.cc. So it has no guard and
// no includes.

template <int Unit, class D>
HWY_INLINE hn::Vec<D> repeat_unit(D bytes, const std::byte* from) {
  const hn::Repartition<hwy::UnsignedFromSize<std::min(Unit, 8)>, D> d;
  using Lane = hn::TFromD<decltype(d)>;
  auto lanes = hn::Set(d, load_as<Lane>(from));
  if constexpr (Unit == 16) lanes = hn::OddEven(hn::Set(d, load_as<Lane>(from + 8)), lanes);
  return hn::BitCast(bytes, lanes);
}

// As `fill`, for runs of up to so many vectors of Width bytes. A loop over them would take as long
// as the stores.
template <int Unit, int Width, int Vectors>
void fill_few_vectors(const GatherShape& given, const std::byte* src, std::byte* dst,
                      Prefetcher& shared) {
  const int64_t bytes = given.rows * Unit;
  if constexpr (Vectors > 1) {
    if (bytes <= (Vectors - 1) * Width) {
      return fill_few_vectors<Unit, Width, Vectors - 1>(given, src, dst, shared);
    }
  }
  const auto fill_run = [bytes](const std::byte* from, std::byte* to,
                                bool overruns) RESTRIDE_INLINE_LAMBDA {
    const hn::FixedTag<uint8_t, Width> d;
    const auto vector = repeat_unit<Unit>(d, from);
    auto* const run = lanes_at<uint8_t>(to);
    prefetch_ahead<Vectors * Width>(to);
    if (overruns) {
      auto* const aligned = run + (bytes_to_line(to) % Width & -Unit);
      hn::StoreU(vector, d, run);
      RESTRIDE_UNROLL for (int i = 0; i < Vectors; ++i) hn::StoreU(vector, d, aligned + i * Width);
    } else {
      RESTRIDE_UNROLL for (int i = 0; i < Vectors - 1; ++i) hn::StoreU(vector, d, run + i * Width);
      hn::StoreU(vector, d, run + bytes - Width);
    }
  };
  // A store at an odd address takes Zen 3 five cycles. Aligned ones may run on into the next two
  // runs, which are written later.
  const bool is_odd = Unit < 4 && bytes % 4 != 0;
  constexpr int64_t turn = 32;  // The runs whose progress is reported at once.
  const int64_t planes = given.planes;
  const int64_t* const plane_src = given.plane_src;
  const int64_t* const plane_dst = given.plane_dst;
  if (given.planes_are_even && !is_odd && shared.is_idle()) {
    const int64_t src_step = plane_src[1], dst_step = plane_dst[1];
    for (int64_t p = 0; p < planes; ++p) fill_run(src + p * src_step, dst + p * dst_step, false);
    return;
  }
  for (int64_t first = 0; first < planes; first += turn) {
    const int64_t end = std::min(first + turn, planes);
    shared.advance((end - first) * bytes);
    for (int64_t p = first; p < end; ++p) {
      fill_run(src + plane_src[p], dst + plane_dst[p],
               is_odd && p + 2 < planes && plane_dst[p + 1] == plane_dst[p] + bytes &&
                   plane_dst[p + 2] == plane_dst[p] + 2 * bytes);
    }
  }
}

#if HWY_ARCH_X86_64
// As `fill`, with the CPU's own instruction, which is fastest where it starts a line.
template <int Unit>
void fill_strings(const GatherShape& shape, const std::byte* src, std::byte* dst) {
  const int64_t bytes = shape.rows * Unit;
  for (int64_t p = 0; p < shape.planes; ++p) {
    const Bytes vector = repeat_unit<Unit>(BytesTag(), src + shape.plane_src[p]);
    std::byte* const run = dst + shape.plane_dst[p];
    for (int64_t k = 0; k < line_bytes; k += vector_bytes) store(run + k, vector);
    const int64_t head = bytes_to_line(run) & -Unit;
    std::byte* to = run + head;
    int64_t words = (bytes - head) / 8;
    const uint64_t word = hn::GetLane(hn::BitCast(hn::Repartition<uint64_t, BytesTag>(), vector));
    asm volatile("rep stosq" : "+D"(to), "+c"(words) : "a"(word) : "memory");
    store(run + bytes - vector_bytes, vector);
  }
}
#endif

// Repeats one unit of each plane over a run of gather_bytes or more.
template <int Unit>
void fill(const GatherShape& given, const std::byte* src, std::byte* dst, Prefetcher& shared) {
  constexpr int64_t stretch = 4 * line_bytes;
  if constexpr (gather_bytes < vector_bytes) {
    if (given.rows * Unit < vector_bytes) {
      return fill_few_vectors<Unit, gather_bytes, 2>(given, src, dst, shared);
    }
  }
  if (given.rows * Unit <= stretch) {
    return fill_few_vectors<Unit, vector_bytes, stretch / vector_bytes>(given, src, dst, shared);
  }
#if HWY_ARCH_X86_64
  if constexpr (Unit <= 8) {
    if (given.takes_strings && shared.is_idle()) return fill_strings<Unit>(given, src, dst);
  }
#endif
  const GatherShape shape = given;
  const int64_t last = shape.rows * Unit - vector_bytes;
  with_pace(shared, [&](auto& pace) RESTRIDE_INLINE_LAMBDA {
    for (int64_t p = 0; p < shape.planes; ++p) {
      const Bytes vector = repeat_unit<Unit>(BytesTag(), src + shape.plane_src[p]);
      std::byte* const to = dst + shape.plane_dst[p];
      store(to, vector);
      int64_t at = bytes_to_line(to) % vector_bytes & -Unit;
      for (; at + stretch <= last; at += stretch) {
        pace.advance(stretch);
        prefetch_ahead<stretch>(to + at);
        RESTRIDE_UNROLL for (int64_t k = 0; k < stretch; k += vector_bytes)
            store(to + at + k, vector);
      }
      pace.advance(shape.rows * Unit - at);
      for (; at < last; at += vector_bytes) store(to + at, vector);
      store(to + last, vector);
    }
  });
}

// The same for a pattern, such as a colour. Each line is a stretch of the unit's repeats, and is
// looked up by where in the unit it starts.
void fill_with_pattern(const GatherShape& given, const std::byte* src, std::byte* dst,
                       Prefetcher& shared) {
  with_pace(shared, [&](auto& pace) RESTRIDE_INLINE_LAMBDA {
    const GatherShape shape = given;
    const int64_t unit = shape.unit, last = shape.rows * unit - line_bytes,
                  turn = line_bytes % unit;
    for (int64_t p = 0; p < shape.planes; ++p) {
      std::byte pattern[2 * line_bytes];
      for (int64_t at = 0; at < line_bytes + unit; at += unit) {
        move_few_bytes(pattern + at, src + shape.plane_src[p], unit);
      }
      std::byte* const to = dst + shape.plane_dst[p];
      copy_line(to, pattern);
      int64_t at = bytes_to_line(to);
      for (int64_t phase = at % unit; at < last; at += line_bytes) {
        pace.advance(line_bytes);
        copy_line(to + at, pattern + phase);
        phase += phase + turn < unit ? turn : turn - unit;
      }
      copy_line(to + last, pattern + unit - turn);
    }
  });
}

// Four evenly spaced units. They meet in registers, since a core loads more often than it can
// store.
template <int Unit>
HWY_INLINE void collect_four(const std::byte* from, int64_t step, std::byte* to) {
  using Lane = hwy::UnsignedFromSize<std::min(Unit, 8)>;
  using Vector [[gnu::vector_size(16)]] = Lane;
  constexpr int lanes = 16 / Unit;
  RESTRIDE_UNROLL for (int r = 0; r < 4; r += lanes) {
    Vector vector = {};
    RESTRIDE_UNROLL for (int i = 0; i < lanes; ++i) {
      std::memcpy(reinterpret_cast<std::byte*>(&vector) + i * Unit, from + (r + i) * step, Unit);
    }
    store_as(to + r * Unit, vector);
  }
}

template <int Unit>
void collect(const GatherShape& given, const std::byte* src, std::byte* dst, Prefetcher& shared) {
  const GatherShape shape = given;
  Prefetcher prefetcher = shared;
  const int64_t last = shape.rows - 4;
  for (int64_t p = 0; p < shape.planes; ++p) {
    const std::byte* const from = src + shape.plane_src[p];
    std::byte* const to = dst + shape.plane_dst[p];
    const auto move = [&](int64_t r) RESTRIDE_INLINE_LAMBDA {
      collect_four<Unit>(from + r * shape.src_step, shape.src_step, to + r * Unit);
    };
    int64_t r = 0;
    for (; r + 16 <= last; r += 16) {
      prefetcher.advance(16 * Unit);
      RESTRIDE_UNROLL for (int i = 0; i < 16; i += 4) move(r + i);
    }
    prefetcher.advance((shape.rows - r) * Unit);
    for (; r < last; r += 4) move(r);
    move(last);
  }
  shared = prefetcher;
}

// As `collect`, for short rows. If it prefetches, each asks for the source of a later one. Those
// lines are then in L1 when they are read, so the hardware sees no miss and leaves the gaps alone.
template <int Unit, bool Prefetches = false>
HWY_NOINLINE void collect_short(const GatherShape& given, const std::byte* src, std::byte* dst,
                                Prefetcher& shared) {
  if (!Prefetches && given.prefetches && given.planes > 1 && shared.is_idle()) {
    return collect_short<Unit, true>(given, src, dst, shared);
  }
  with_pace(shared, [&](auto& pace) RESTRIDE_INLINE_LAMBDA {
    const GatherShape shape = given;
    const int64_t step = shape.src_step, last = shape.rows - 4;
    const int64_t span = (shape.rows - 1) * std::abs(step) + Unit;
    // It goes on past the last plane, where the next strip mostly starts.
    const int64_t lead = Prefetches ? (1 + least_page / (span + line_bytes)) * shape.plane_src[1] -
                                          (step < 0 ? span - Unit : 0)
                                    : 0;
    for (int64_t p = 0; p < shape.planes; ++p) {
      pace.advance(shape.rows * Unit);
      const std::byte* const from = src + shape.plane_src[p];
      if constexpr (Prefetches) {
        const uintptr_t later = reinterpret_cast<uintptr_t>(from) + lead;
        for (int64_t at = 0; at < span; at += line_bytes) prefetch(later + at);
        prefetch(later + span - 1);
      }
      std::byte* const to = dst + shape.plane_dst[p];
      for (int64_t r = 0; r < last; r += 4)
        collect_four<Unit>(from + r * step, step, to + r * Unit);
      collect_four<Unit>(from + last * step, step, to + last * Unit);
    }
  });
}

// Every Step-th lane of so many vectors: the first of each Step lanes, or else the last.
template <int Step, bool First, class D>
HWY_INLINE hn::Vec<D> read_every(D d, const hn::TFromD<D>* from) {
  if constexpr (Step == 1) {
    return hn::LoadU(d, from);
  } else if constexpr (Step == 3) {
    hn::Vec<D> first, second, last;
    hn::LoadInterleaved3(d, from, first, second, last);
    return First ? first : last;
  } else {
    const auto low = read_every<Step / 2, First>(d, from);
    const auto high = read_every<Step / 2, First>(d, from + Step / 2 * hn::MaxLanes(d));
    return First ? hn::ConcatEven(d, high, low) : hn::ConcatOdd(d, high, low);
  }
}

// For more than a vector of units with a short step, which are read with their gaps. The last
// vector takes the gaps before its units, since the source may end after them.
template <int Unit, int Step>
void thin_out(const GatherShape& given, const std::byte* src, std::byte* dst, Prefetcher& shared) {
  if constexpr (Unit >= 4) {
    if (given.prefetches) return collect_short<Unit>(given, src, dst, shared);
  }
  using Lane = hwy::UnsignedFromSize<Unit>;
  constexpr int64_t lanes = gather_bytes / Unit;
  with_pace(shared, [&](auto& pace) RESTRIDE_INLINE_LAMBDA {
    const hn::FixedTag<Lane, lanes> d;
    const GatherShape shape = given;
    const int64_t last = shape.rows - lanes;
    for (int64_t p = 0; p < shape.planes; ++p) {
      const Lane* const from = lanes_at<Lane>(src + shape.plane_src[p]);
      Lane* const to = lanes_at<Lane>(dst + shape.plane_dst[p]);
      int64_t r = 0;
      for (; r < last; r += lanes) {
        pace.advance(gather_bytes);
        hn::StoreU(read_every<Step, true>(d, from + r * Step), d, to + r);
      }
      pace.advance((shape.rows - r) * Unit);
      hn::StoreU(read_every<Step, false>(d, from + last * Step - (Step - 1)), d, to + last);
    }
  });
}

template <int Unit, int Step = 2>
Gather thinning_gather(int64_t src_step) {
  if constexpr (GatherShape::is_short_step(Unit, int64_t{Unit} * Step)) {
    if (src_step == int64_t{Unit} * Step) return thin_out<Unit, Step>;
  }
  if constexpr (Step < 8) return thinning_gather<Unit, Step + 1>(src_step);
  return nullptr;
}

#if RESTRIDE_TARGET_IS_AVX512
// The reverse of thin_out, for 16 bytes of units or more. A mask keeps each store out of the gaps.
template <int Unit, int Step>
void spread(const GatherShape& given, const std::byte* src, std::byte* dst, Prefetcher& shared) {
  constexpr int64_t count = 16 / Unit;
  const hn::FixedTag<uint8_t, Step == 2 ? 32 : 64> d;
  static constexpr auto from = [] {
    std::array<uint8_t, line_bytes> indices = {};
    for (int i = 0; i < line_bytes; ++i) {
      const bool is_unit = i < 16 * Step && i / Unit % Step == 0;
      indices[i] = static_cast<uint8_t>(is_unit ? i / Unit / Step * Unit + i % Unit : 16);
    }
    return indices;
  }();
  const auto indices = hn::LoadU(d, from.data());
  const auto are_units = hn::Lt(indices, hn::Set(d, 16));
  const GatherShape shape = given;
  Prefetcher prefetcher = shared;
  const int64_t last = shape.rows - count;
  for (int64_t p = 0; p < shape.planes; ++p) {
    const uint8_t* const units = lanes_at<uint8_t>(src + shape.plane_src[p]);
    uint8_t* const to = lanes_at<uint8_t>(dst + shape.plane_dst[p]);
    const auto move = [&](int64_t r) RESTRIDE_INLINE_LAMBDA {
      hn::BlendedStore(hn::TableLookupBytes(hn::LoadDup128(d, units + r * Unit), indices),
                       are_units, d, to + r * Unit * Step);
    };
    int64_t r = 0;
    for (; r < last; r += count) {
      prefetcher.advance(16);
      move(r);
    }
    prefetcher.advance((shape.rows - r) * Unit);
    move(last);
  }
  shared = prefetcher;
}

// Null unless the units are contiguous in the source, and have gaps of up to three more. Those
// of 8 bytes are faster one by one.
template <int Unit = 1>
Gather spreading_gather(const GatherShape& shape) {
  if (shape.unit == Unit && shape.src_step == Unit && shape.rows * Unit >= 16) {
    if (shape.dst_step == 2 * Unit) return spread<Unit, 2>;
    if (shape.dst_step == 3 * Unit) return spread<Unit, 3>;
    if (shape.dst_step == 4 * Unit) return spread<Unit, 4>;
  }
  if constexpr (Unit < 4) return spreading_gather<2 * Unit>(shape);
  return nullptr;
}
#endif

// For units of whole words that lie backwards in the source, and fill a vector or more.
void reverse(const GatherShape& given, const std::byte* src, std::byte* dst, Prefetcher& shared) {
  const hn::FixedTag<int32_t, gather_bytes / 4> d;
  const GatherShape shape = given;
  const auto other_units = static_cast<int32_t>(gather_bytes - shape.unit) / 4;
  const auto indices = hn::IndicesFromVec(d, hn::Xor(hn::Iota(d, 0), hn::Set(d, other_units)));
  const int64_t last = shape.rows * shape.unit - gather_bytes;
  with_pace(shared, [&](auto& pace) RESTRIDE_INLINE_LAMBDA {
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
        pace.advance(stretch);
        RESTRIDE_UNROLL for (int64_t k = 0; k < stretch; k += gather_bytes) move(at + k);
      }
      pace.advance(last + gather_bytes - at);
      for (; at < last; at += gather_bytes) move(at);
      move(last);
    }
  });
}

// Evenly spaced units of so many vectors.
template <int Vectors, int64_t Tail>
void step_units(const GatherShape& given, const std::byte* src, std::byte* dst,
                Prefetcher& shared) {
  const GatherShape shape = given;
  const int64_t last = shape.unit - Tail;
  for (int64_t p = 0; p < shape.planes; ++p) {
    shared.advance(shape.rows * shape.unit);
    const std::byte* const from = src + shape.plane_src[p];
    std::byte* const to = dst + shape.plane_dst[p];
    for (int64_t r = 0; r < shape.rows; ++r) {
      copy_unit<Vectors, gather_bytes, Tail>(to + r * shape.dst_step, from + r * shape.src_step,
                                             last);
    }
  }
}

Gather stepping_gather(int64_t unit) {
  return with_vectors<gather_bytes, 1, GatherShape::most_stepped_bytes / gather_bytes>(
      unit, []<int Vectors, int64_t Tail>() -> Gather { return step_units<Vectors, Tail>; });
}

GatherKernel strided_gather(const GatherShape& shape) {
  if (shape.unit >= GatherShape::least_stepped_bytes &&
      shape.unit <= GatherShape::most_stepped_bytes) {
    return vector_kernel(stepping_gather(shape.unit), shape, 2, 1);
  }
#if RESTRIDE_TARGET_IS_AVX512
  if (const Gather gather = spreading_gather(shape)) return vector_kernel(gather, shape, 6, 1);
#endif
  if (shape.src_step == 0 && shape.dst_step == shape.unit &&
      GatherShape::is_pattern(shape.unit, shape.rows)) {
    return vector_kernel(fill_with_pattern, shape, 2, 8);
  }
  GatherKernel kernel = unit_gather_for(shape);
  if (shape.dst_step != shape.unit || 16 % shape.unit != 0) return kernel;
  const int width = std::countr_zero<uint64_t>(shape.unit);
  if (shape.rows * shape.unit >= gather_bytes) {
    constexpr Gather fills[] = {fill<1>, fill<2>, fill<4>, fill<8>, fill<16>};
    if (shape.src_step == 0) return vector_kernel(fills[width], shape, 1, 1);
    if (shape.src_step == -shape.unit && shape.unit >= 4)
      return vector_kernel(reverse, shape, 3, 1);
  }
  if (GatherShape::is_short_step(shape.unit, shape.src_step) &&
      shape.rows * shape.unit > gather_bytes) {
    constexpr Gather (*gathers[])(int64_t) = {thinning_gather<1>, thinning_gather<2>,
                                              thinning_gather<4>, thinning_gather<8>};
    const auto shuffles = static_cast<int>(3 * shape.src_step / shape.unit);
    return vector_kernel(gathers[width](shape.src_step), shape, shuffles, 1);
  }
  if (shape.unit < 4 || shape.rows < GatherShape::least_collected) return kernel;
  if (shape.rows <= GatherShape::most_collected) {
    constexpr Gather gathers[] = {collect_short<4>, collect_short<8>, collect_short<16>};
    kernel.gather = gathers[width - 2];
  } else if (shape.unit < 16) {
    kernel.gather = shape.unit == 4 ? collect<4> : collect<8>;
  }
  if (shape.unit < 16) kernel.moves *= 0.7;
  return kernel;
}
