// Casts in registers, with the bits of numbers.h. A *reader* gives one vector of lanes from a
// source of any dtype, and a cast stores what one, two or four readers give.
//
// Included inside the namespace of each instruction set, after vectors-inl.h and numbers.h. So it
// has no guard and no includes.

using Words = hn::Repartition<int32_t, BytesTag>;
using Longs = hn::Repartition<int64_t, BytesTag>;
using Floats = hn::Repartition<float, BytesTag>;
using Doubles = hn::Repartition<double, BytesTag>;
inline constexpr int64_t word_lanes = vector_bytes / 4;
inline constexpr int64_t long_lanes = vector_bytes / 8;

constexpr bool is_signed(DType dtype) { return dtype >= DType::int8 && dtype <= DType::int64; }

template <DType dtype>
using Integer = std::conditional_t<is_signed(dtype), hwy::SignedFromSize<size_of(dtype)>,
                                   hwy::UnsignedFromSize<size_of(dtype)>>;

template <class D>
HWY_INLINE hn::Vec<D> read(D d, const std::byte* src) {
  return hn::LoadU(d, lanes_at<hn::TFromD<D>>(src));
}

// Lanes are shuffled as integers. When it interleaves two vectors of doubles, GCC 12 can take the
// second for the first, and emit vmovddup in place of vunpcklpd. `make test-tsan-gcc` shows it.

// Every other lane of two vectors: the real parts, or the low halves.
template <class D>
HWY_INLINE hn::Vec<D> read_evens(D d, const std::byte* src) {
  const hn::RebindToUnsigned<D> bits;
  const auto second = read(bits, src + sizeof(hn::TFromD<D>) * hn::MaxLanes(d));
  return hn::BitCast(d, hn::ConcatEven(bits, second, read(bits, src)));
}

// Two vectors of complex numbers, whose imaginary parts are 0.
template <class D>
HWY_INLINE void store_as_complex(hn::Vec<D> reals, D, std::byte* dst) {
  const hn::RebindToUnsigned<D> bits;
  hn::StoreInterleaved2(hn::BitCast(bits, reals), hn::Zero(bits), bits,
                        lanes_at<hn::TFromD<decltype(bits)>>(dst));
}

template <class V>
HWY_INLINE V zero_if_nan(V x) {
  return hn::IfThenElseZero(hn::Eq(x, x), x);
}

// Integers, wrapped to 32 bits.
template <DType From, class D>
HWY_INLINE hn::Vec<D> read_words(D d, const std::byte* src) {
  if constexpr (From == DType::boolean) {
    return hn::Min(read_words<DType::uint8>(d, src), hn::Set(d, 1));
  } else if constexpr (size_of(From) < 4) {
    return hn::PromoteTo(d, read(hn::Rebind<Integer<From>, D>(), src));
  } else {
    return size_of(From) == 4 ? read(d, src) : read_evens(d, src);
  }
}

// Clears so many low bits, and sets the one above them if any was set.
template <int Bits>
HWY_INLINE hn::Vec<Longs> round_to_odd(hn::Vec<Longs> x) {
  const auto lost = hn::Set(Longs(), (int64_t{1} << Bits) - 1);
  return hn::AndNot(lost, hn::Or(x, hn::Add(hn::And(x, lost), lost)));
}

// The same in half the steps, for float16: the low word leaves only the last bit of a float32.
HWY_INLINE hn::Vec<Doubles> round_for_float16(hn::Vec<Doubles> x) {
  const hn::RebindToUnsigned<Words> d;
  const auto pairs = [d](uint32_t low, uint32_t high) RESTRIDE_INLINE_LAMBDA {
    return hn::OddEven(hn::Set(d, high), hn::Set(d, low));
  };
  return hn::BitCast(Doubles(), hn::Min(hn::BitCast(d, x), pairs(1, UINT32_MAX)) << pairs(29, 0));
}

// With no instruction for it, each half of a lane goes into the mantissa of a double, and only
// their sum is rounded.
template <bool IsSigned>
HWY_INLINE hn::Vec<Doubles> to_doubles(hn::Vec<Longs> x) {
#if RESTRIDE_TARGET_IS_AVX512
  return {IsSigned ? _mm512_cvtepi64_pd(x.raw) : _mm512_cvtepu64_pd(x.raw)};
#else
  const hn::RebindToUnsigned<Longs> bits;
  constexpr double high_base = IsSigned ? 0x1p84 + 0x1p63 : 0x1p84;
  const auto low =
      hn::OddEven(hn::BitCast(Words(), hn::Set(Doubles(), 0x1p52)), hn::BitCast(Words(), x));
  const auto high = hn::Xor(hn::BitCast(Doubles(), hn::ShiftRight<32>(hn::BitCast(bits, x))),
                            hn::Set(Doubles(), high_base));
  return hn::Add(hn::Sub(high, hn::Set(Doubles(), high_base + 0x1p52)),
                 hn::BitCast(Doubles(), low));
#endif
}

// True if all lanes lie within 2^51 of 0, and none is below it unless they are signed.
template <bool IsSigned>
HWY_INLINE bool are_short(hn::Vec<Longs> x) {
  const hn::RebindToUnsigned<Longs> bits;
  const auto lifted = hn::BitCast(bits, hn::Add(x, hn::Set(Longs(), int64_t{IsSigned} << 51)));
  return hn::AllTrue(bits, hn::Eq(hn::ShiftRight<51 + IsSigned>(lifted), hn::Zero(bits)));
}

// Added to this, such an integer lands in the low bits of the mantissa.
inline constexpr double anchor = 0x1.8p52;

// Rounded for a cast to To: to nearest if that is the last rounding, and else to odd.
template <DType From, DType To, class D>
HWY_INLINE hn::Vec<D> read_floats(D d, const std::byte* src);

template <DType From, DType To>
HWY_INLINE hn::Vec<Doubles> read_doubles(const std::byte* src) {
  using enum DType;
  const Doubles d;
  if constexpr (part_of(From) == float64) {
    return From == float64 ? read(d, src) : read_evens(d, src);
  } else if constexpr (is_float(part_of(From))) {
    return hn::PromoteTo(d, read_floats<From, float32>(hn::Rebind<float, Doubles>(), src));
  } else if constexpr (From == uint32) {
    const auto x =
        hn::PromoteTo(hn::RebindToUnsigned<Longs>(), read(hn::Rebind<uint32_t, Longs>(), src));
    return hn::Sub(hn::Or(hn::BitCast(d, x), hn::Set(d, 0x1p52)), hn::Set(d, 0x1p52));
  } else if constexpr (size_of(From) < 8) {
    return hn::PromoteTo(d, read_words<From>(hn::Rebind<int32_t, Doubles>(), src));
  } else {
    const auto x = loaded_once(read(Longs(), src));
    if (part_of(To) == float64 || To == float16) return to_doubles<is_signed(From)>(x);
    if (are_short<is_signed(From)>(x)) [[likely]] {
      const auto base = hn::Set(d, anchor);
      return hn::Sub(hn::BitCast(d, hn::Add(x, hn::BitCast(Longs(), base))), base);
    }
    const auto nearest = to_doubles<is_signed(From)>(x);
    const auto is_exact = hn::Lt(hn::Abs(nearest), hn::Set(d, 0x1p53));
    return hn::IfThenElse(is_exact, nearest, to_doubles<is_signed(From)>(round_to_odd<11>(x)));
  }
}

template <DType From, DType To, class D>
HWY_INLINE hn::Vec<D> read_floats(D d, const std::byte* src) {
  using enum DType;
  const hn::RebindToSigned<D> words;
  if constexpr (part_of(From) == float32) {
    return From == float32 ? read(d, src) : read_evens(d, src);
  } else if constexpr (From == float16) {
    return hn::PromoteTo(d, read(hn::Rebind<hwy::float16_t, D>(), src));
  } else if constexpr (From == bfloat16) {
    return hn::BitCast(d, hn::ShiftLeft<16>(read_words<uint16>(words, src)));
  } else if constexpr (size_of(From) > 4 || (size_of(From) == 4 && To == bfloat16)) {
    const auto half = [](const std::byte* from) RESTRIDE_INLINE_LAMBDA {
      auto x = read_doubles<From, To>(from);
      // Where float32 would round an integer, float16 overflows anyway.
      if constexpr (To == float16 && !is_integer(From)) x = round_for_float16(x);
      if constexpr (To == bfloat16) {
        x = hn::BitCast(Doubles(), round_to_odd<numbers::odd_float_shift>(hn::BitCast(Longs(), x)));
      }
      return hn::DemoteTo(hn::Half<D>(), x);
    };
    return hn::Combine(d, half(src + long_lanes * size_of(From)), half(src));
  } else if constexpr (From == uint32) {
    const auto x = loaded_once(read(hn::RebindToUnsigned<D>(), src));
    const auto high = hn::ConvertTo(d, hn::BitCast(words, hn::ShiftRight<16>(x)));
    const auto low = hn::ConvertTo(d, hn::And(hn::BitCast(words, x), hn::Set(words, 0xFFFF)));
    return hn::Add(hn::Mul(high, hn::Set(d, 0x1p16F)), low);
  } else {
    return hn::ConvertTo(d, read_words<From>(words, src));
  }
}

#if HWY_ARCH_X86
// Highway's own conversions and demotions mend, in each vector, what the instructions do with large
// numbers and with the order of the lanes. These two take half the time.
#undef RESTRIDE_X86
#if RESTRIDE_TARGET_IS_AVX512
#define RESTRIDE_X86(name) _mm512_##name
#elif HWY_TARGET == HWY_AVX2
#define RESTRIDE_X86(name) _mm256_##name
#else
#define RESTRIDE_X86(name) _mm_##name
#endif

// Toward zero. NaN and what is out of range give INT32_MIN.
template <DType From>
HWY_INLINE hn::Vec<Words> read_truncated(const std::byte* src) {
  if constexpr (part_of(From) == DType::float64) {
    const auto half = [](const std::byte* from) RESTRIDE_INLINE_LAMBDA {
      return hn::Vec<hn::Half<Words>>{
          RESTRIDE_X86(cvttpd_epi32)(read_doubles<From, From>(from).raw)};
    };
    return hn::Combine(Words(), half(src + long_lanes * size_of(From)), half(src));
  } else {
    return {RESTRIDE_X86(cvttps_epi32)(read_floats<From, DType::float32>(Floats(), src).raw)};
  }
}

// Saturates two or four vectors into one. Each 16 bytes are packed apart.
template <class To, int Count>
HWY_INLINE Bytes pack_blocks(const hn::Vec<Words> (&x)[Count]) {
  hn::Vec<Words> packed{RESTRIDE_X86(packs_epi32)(x[0].raw, x[1].raw)};
  if constexpr (std::is_same_v<To, uint16_t>)
    packed.raw = RESTRIDE_X86(packus_epi32)(x[0].raw, x[1].raw);
  if constexpr (Count == 4) {
    const auto second = RESTRIDE_X86(packs_epi32)(x[2].raw, x[3].raw);
    packed.raw = std::is_signed_v<To> ? RESTRIDE_X86(packs_epi16)(packed.raw, second)
                                      : RESTRIDE_X86(packus_epi16)(packed.raw, second);
  }
  return hn::BitCast(BytesTag(), packed);
}

template <int Count>
HWY_INLINE Bytes in_order(Bytes blocks) {
  hn::Vec<Words> packed = hn::BitCast(Words(), blocks);
#if HWY_TARGET == HWY_AVX2
  if (Count == 2) return {_mm256_permute4x64_epi64(packed.raw, 0b11'01'10'00)};
#endif
  static constexpr auto order = [] {
    constexpr int blocks = vector_bytes / 16, part = 4 / Count;
    std::array<int32_t, word_lanes> lanes{};
    for (int i = 0; i < word_lanes; ++i) {
      lanes[i] = i / part % blocks * 4 + i / part / blocks * part + i % part;
    }
    return lanes;
  }();
  if (vector_bytes > 16)
    packed = hn::TableLookupLanes(packed, hn::SetTableIndices(Words(), order.data()));
  return hn::BitCast(BytesTag(), packed);
}
#else
template <int Count>
HWY_INLINE Bytes in_order(Bytes block) {
  return block;
}

template <class To, int Count>
HWY_INLINE Bytes pack_blocks(const hn::Vec<Words> (&x)[Count]) {
  const hn::Repartition<std::conditional_t<Count == 2, To, int16_t>, BytesTag> shorts;
  const auto pair = [&](int first) RESTRIDE_INLINE_LAMBDA {
    const hn::Half<decltype(shorts)> half;
    return hn::Combine(shorts, hn::DemoteTo(half, x[first + 1]), hn::DemoteTo(half, x[first]));
  };
  if constexpr (Count == 2) {
    return hn::BitCast(BytesTag(), pair(0));
  } else {
    const hn::Repartition<To, BytesTag> d;
    const hn::Half<decltype(d)> half;
    return hn::BitCast(BytesTag(),
                       hn::Combine(d, hn::DemoteTo(half, pair(2)), hn::DemoteTo(half, pair(0))));
  }
}
#endif

template <class To, int Count>
HWY_INLINE Bytes pack(const hn::Vec<Words> (&x)[Count]) {
  return in_order<Count>(pack_blocks<To>(x));
}

// Floats toward zero, and into the range of uint32 or else of int32.
template <DType From, bool IsUnsigned>
HWY_INLINE hn::Vec<Words> read_saturated(const std::byte* src) {
  const auto doubles = [src](int half) RESTRIDE_INLINE_LAMBDA {
    return zero_if_nan(read_doubles<From, DType::float64>(src + half * long_lanes * size_of(From)));
  };
  if constexpr (IsUnsigned) {
    const auto anchored = [&](int half) RESTRIDE_INLINE_LAMBDA {
      const auto x =
          hn::Min(hn::Max(doubles(half), hn::Zero(Doubles())), hn::Set(Doubles(), UINT32_MAX));
      return hn::BitCast(Words(), hn::Add(hn::Trunc(x), hn::Set(Doubles(), anchor)));
    };
    return hn::ConcatEven(Words(), anchored(1), anchored(0));
  } else if constexpr (part_of(From) == DType::float64) {
    const hn::Half<Words> d;
    return hn::Combine(Words(), hn::DemoteTo(d, doubles(1)), hn::DemoteTo(d, doubles(0)));
  } else {
    return hn::ConvertTo(Words(), zero_if_nan(read_floats<From, DType::float32>(Floats(), src)));
  }
}

// Lanes that are 0 just where the numbers are.
template <DType From>
HWY_INLINE hn::Vec<Words> read_nonzero(const std::byte* src) {
  // Saturating keeps a half that is not 0 so.
  const auto either = [](hn::Vec<Words> second, hn::Vec<Words> first) RESTRIDE_INLINE_LAMBDA {
    return hn::BitCast(Words(), pack<int16_t>({first, second}));
  };
  const auto part = [src](int i) RESTRIDE_INLINE_LAMBDA {
    const hn::Repartition<hwy::UnsignedFromSize<size_of(part_of(From))>, BytesTag> d;
    const auto x = read(d, src + i * vector_bytes);
    return hn::BitCast(Words(), is_integer(From) ? x : hn::Add(x, x));  // With no sign.
  };
  if constexpr (size_of(From) == 4) return part(0);
  if constexpr (size_of(From) == 8) return either(part(1), part(0));
  return either(either(part(3), part(2)), either(part(1), part(0)));
}

template <DType From>
HWY_INLINE hn::Vec<Words> bfloat16_lanes(hn::Vec<Floats> x) {
  return hn::BitCast(Words(), hn::ShiftRight<16>(round_to_bfloat16<is_float(part_of(From))>(x)));
}

// The lanes that `pack` turns into To, which has 32 bits at most.
template <DType From, DType To>
HWY_INLINE hn::Vec<Words> read_for(const std::byte* src) {
  const hn::RebindToUnsigned<Words> bits;
  if constexpr (To == DType::boolean) {
    return hn::BitCast(Words(),
                       hn::Min(hn::BitCast(bits, read_nonzero<From>(src)), hn::Set(bits, 1)));
  } else if constexpr (To == DType::bfloat16) {
    if constexpr (part_of(From) == DType::float64) {
      // Rounding twice is right unless the first gives a tie, and with none, halves may round up.
      const auto nearest = read_floats<From, DType::float32>(Floats(), src);
      const auto raised = hn::Add(hn::BitCast(bits, nearest), hn::Set(bits, 0x8000));
      const auto is_tie = hn::Eq(hn::ShiftLeft<16>(raised), hn::Zero(bits));
      const auto is_number = hn::RebindMask(bits, hn::Eq(nearest, nearest));
      if (hn::AllTrue(bits, hn::AndNot(is_tie, is_number))) [[likely]]
        return hn::BitCast(Words(), hn::ShiftRight<16>(raised));
    }
    return bfloat16_lanes<From>(read_floats<From, To>(Floats(), src));
  } else if constexpr (is_float(part_of(From))) {
    return read_saturated<From, To == DType::uint32>(src);
  } else {
    const auto kept = hn::BitCast(Words(), hn::Set(bits, std::numeric_limits<Integer<To>>::max()));
    return hn::And(read_words<From>(Words(), src), kept);
  }
}

template <DType From, DType To, int Count>
HWY_INLINE void read_all_for(const std::byte* src, hn::Vec<Words> (&x)[Count]) {
  constexpr int64_t step = word_lanes * size_of(From);
#if HWY_ARCH_X86
  if constexpr (is_float(part_of(From)) && is_integer(To)) {
    RESTRIDE_UNROLL for (int i = 0; i < Count; ++i) x[i] = read_truncated<From>(src + i * step);
    auto least = x[0];
    RESTRIDE_UNROLL for (int i = 1; i < Count; ++i) least = hn::Min(least, x[i]);
    const auto is_wrong = To == DType::uint32 ? hn::Lt(least, hn::Zero(Words()))
                                              : hn::Eq(least, hn::Set(Words(), INT32_MIN));
    if (hn::AllFalse(Words(), is_wrong)) [[likely]]
      return;
  }
#endif
  if constexpr (is_integer(From) && size_of(From) == 4 && To == DType::bfloat16) {
    const auto first = read(Words(), src), second = read(Words(), src + step);
    const auto both =
        is_signed(From) ? hn::Or(hn::Abs(first), hn::Abs(second)) : hn::Or(first, second);
    if (hn::AllTrue(Words(), hn::Eq(hn::ShiftRight<24>(both), hn::Zero(Words())))) [[likely]] {
      x[0] = bfloat16_lanes<From>(hn::ConvertTo(Floats(), first));  // Which is exact.
      x[1] = bfloat16_lanes<From>(hn::ConvertTo(Floats(), second));
      return;
    }
  }
  RESTRIDE_UNROLL for (int i = 0; i < Count; ++i) x[i] = read_for<From, To>(src + i * step);
}

template <DType To>
HWY_NOINLINE void store_saturated(hn::Vec<Doubles> x, std::byte* dst) {
  double numbers[long_lanes];
  hn::StoreU(x, Doubles(), numbers);
  for (int64_t i = 0; i < long_lanes; ++i) {
    store_as(dst + 8 * i, numbers::saturate<double, Integer<To>>(numbers[i]));
  }
}

/// From an integer to a narrower one, To must be unsigned.
template <DType From, DType To>
struct Cast {
  static constexpr int64_t from_bytes = size_of(From);
  static constexpr int64_t to_bytes = size_of(To);
  /// The numbers that one call of `apply` takes.
  static constexpr int64_t group = vector_bytes / size_of(part_of(To));

  template <class D>
  static HWY_INLINE void store_reals(hn::Vec<D> x, D d, std::byte* dst) {
    if constexpr (is_complex(To)) return store_as_complex(x, d, dst);
    hn::StoreU(x, d, lanes_at<hn::TFromD<D>>(dst));
  }

  static HWY_INLINE void apply(const std::byte* src, std::byte* dst) {
    using enum DType;
    if constexpr (part_of(To) == float64) {
      store_reals(read_doubles<From, To>(src), Doubles(), dst);
    } else if constexpr (part_of(To) == float32) {
      store_reals(read_floats<From, To>(Floats(), src), Floats(), dst);
    } else if constexpr (To == float16) {
      const auto half = [](const std::byte* from) RESTRIDE_INLINE_LAMBDA {
        const hn::Rebind<hwy::float16_t, Floats> d;
        return hn::BitCast(hn::Half<BytesTag>(),
                           hn::DemoteTo(d, read_floats<From, To>(Floats(), from)));
      };
      store(dst, hn::Combine(BytesTag(), half(src + word_lanes * from_bytes), half(src)));
    } else if constexpr (to_bytes == 8 && From == uint32) {
      const hn::RebindToUnsigned<Longs> d;
      store_reals(hn::PromoteTo(d, read(hn::Rebind<uint32_t, Longs>(), src)), d, dst);
    } else if constexpr (to_bytes == 8 && !is_float(part_of(From))) {
      const auto words = read_words<From>(hn::Rebind<int32_t, Longs>(), src);
      store_reals(hn::PromoteTo(Longs(), words), Longs(), dst);
    } else if constexpr (to_bytes == 8) {
      const auto x = read_doubles<From, float64>(src);
      const auto base = hn::Set(Doubles(), anchor);
      const auto whole =
          hn::Trunc(is_signed(To) ? x : hn::IfThenElseZero(hn::Gt(x, hn::Zero(Doubles())), x));
      const auto y =
          hn::Sub(hn::BitCast(Longs(), hn::Add(whole, base)), hn::BitCast(Longs(), base));
      if (!are_short<is_signed(To)>(y)) [[unlikely]]
        return store_saturated<To>(x, dst);
      store(dst, hn::BitCast(BytesTag(), y));
    } else {
      hn::Vec<Words> x[4 / to_bytes];
      read_all_for<From, To>(src, x);
      if constexpr (to_bytes == 4) store(dst, hn::BitCast(BytesTag(), x[0]));
      if constexpr (to_bytes < 4) store(dst, pack<Integer<To>>(x));
    }
  }
};
