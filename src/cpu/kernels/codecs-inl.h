// Between vectors of float32 and the narrower dtypes, with the bits of numbers.h. `decode` reads
// one vector's worth. An Encoder makes a vector of its dtype from one, two or four.
//
// Included inside the namespace of each instruction set that converts float16, after casts-inl.h.
// So it has no guard and no includes.

using FloatVector = hn::Vec<Floats>;
using WordVector = hn::Vec<Words>;

// A float8 is read as a float16 with the same fields, so it must not need the top exponent of that.
constexpr bool can_decode(DType dtype) {
  return has_infinity(dtype) || detail::facts_of(dtype).exponent_bits < 5;
}

template <DType From>
HWY_INLINE FloatVector decode(const std::byte* src) {
  if constexpr (!is_float8(From)) {
    return read_floats<From, DType::float32>(Floats(), src);
  } else {
    using Format = numbers::SmallFloat<From>;
    const hn::Rebind<int16_t, Floats> d;
    const auto codes = hn::PromoteTo(d, read(hn::Rebind<int8_t, Floats>(), src));
    auto halves = hn::ShiftLeft<10 - Format::mantissa_bits>(codes);
    if constexpr (!Format::has_infinity) {
      // The exponent's top bit has a copy of the sign, and must be set in a NaN alone.
      const auto top_bit = hn::Set(d, 0x4000);
      if constexpr (Format::has_minus_zero) {  // Only all ones carry into it.
        halves = hn::Xor(halves, hn::And(hn::Add(halves, hn::Set(d, 0x80)), top_bit));
      } else {
        const auto is_nan = hn::VecFromMask(d, hn::Eq(codes, hn::Set(d, INT8_MIN)));
        halves = hn::Or(hn::AndNot(top_bit, halves), is_nan);
      }
    }
    const auto x =
        hn::PromoteTo(Floats(), hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), halves));
    constexpr int32_t rebias = Format::rebias + (15 << 23);
    return Format::has_infinity ? x : hn::Mul(x, hn::BitCast(Floats(), hn::Set(Words(), rebias)));
  }
}

// As numbers::SmallFloat::from_float. A number is added to an *anchor* whose last place is its own
// last place as a float8, so the hardware rounds it. The anchor's low bits already hold the rest of
// the code.
template <DType To>
class Float8Encoder {
 public:
  explicit Float8Encoder(CastRule rule)
      : limit_(hn::BitCast(
            Floats(), value_of(Format::largest + !rule.saturate.value_or(!Format::has_infinity)))) {
  }

  HWY_INLINE Bytes operator()(const FloatVector (&x)[4]) const {
    WordVector codes[4];
    WordVector signs[4];
    RESTRIDE_UNROLL for (int i = 0; i < 4; ++i) {
      const FloatVector number = loaded_once(x[i]);
      codes[i] = code_of(hn::Abs(number));
      signs[i] = hn::BitCast(Words(), number);
    }
    const BytesTag d;
    const Bytes magnitudes = pack_blocks<uint8_t>(codes);
    Bytes sign = hn::And(pack_blocks<int8_t>(signs), hn::Set(d, 0x80));
    if (!Format::has_minus_zero) sign = hn::IfThenZeroElse(hn::Eq(magnitudes, hn::Zero(d)), sign);
    return in_order<4>(hn::Or(magnitudes, sign));
  }

 private:
  using Format = numbers::SmallFloat<To>;

  // As if the code were a normal number's.
  static HWY_INLINE WordVector value_of(int32_t code) {
    return hn::Set(Words(), (code << Format::dropped) + Format::rebias);
  }

  HWY_INLINE WordVector code_of(FloatVector magnitude) const {
    const Words d;
    // NaN passes the first limit. On x86, Min then gives its second argument.
    const FloatVector limited = HWY_ARCH_X86
                                    ? hn::Min(limit_, magnitude)
                                    : hn::IfThenElse(hn::Gt(magnitude, limit_), limit_, magnitude);
    const WordVector bits = hn::Min(hn::BitCast(d, limited), value_of(Format::nan));
    const WordVector binade =
        hn::Max(hn::And(bits, hn::Set(d, 0x7F800000)), hn::Set(d, Format::least_normal));
    constexpr int32_t lift = (Format::dropped << 23) - (Format::least_normal >> Format::dropped);
    const WordVector anchor =
        hn::Add(hn::Add(binade, hn::Set(d, lift)), hn::ShiftRight<Format::dropped>(binade));
    const FloatVector sum = hn::Add(hn::BitCast(Floats(), bits), hn::BitCast(Floats(), anchor));
    return hn::And(hn::BitCast(d, sum), hn::Set(d, 0xFF));
  }

  FloatVector limit_;
};

template <DType To>
class IntegerEncoder {
 public:
  explicit IntegerEncoder(CastRule rule) : truncates_(rule.rounding == Rounding::trunc) {}

  HWY_INLINE Bytes operator()(const FloatVector (&x)[4]) const {
    using Limits = std::numeric_limits<Integer<To>>;
    const Floats d;
    const FloatVector anchor = hn::Set(d, 0x1.8p23F);
    WordVector whole[4];
#if HWY_ARCH_X86
    RESTRIDE_UNROLL for (int i = 0; i < 4; ++i) {
      whole[i].raw =
          truncates_ ? RESTRIDE_X86(cvttps_epi32)(x[i].raw) : RESTRIDE_X86(cvtps_epi32)(x[i].raw);
    }
    const WordVector least = hn::Min(hn::Min(whole[0], whole[1]), hn::Min(whole[2], whole[3]));
    if (hn::AllFalse(Words(), hn::Eq(least, hn::Set(Words(), INT32_MIN)))) [[likely]]
      return pack<Integer<To>>(whole);
#endif
    RESTRIDE_UNROLL for (int i = 0; i < 4; ++i) {
      const FloatVector number = zero_if_nan(truncates_ ? hn::Trunc(x[i]) : x[i]);
      const FloatVector within =
          hn::Min(hn::Max(number, hn::Set(d, Limits::min())), hn::Set(d, Limits::max()));
      whole[i] =
          hn::Sub(hn::BitCast(Words(), hn::Add(within, anchor)), hn::BitCast(Words(), anchor));
    }
    return pack<Integer<To>>(whole);
  }

 private:
  bool truncates_;
};

// The high and the low halves of the words of two vectors, in the order that in_order() mends.
HWY_INLINE auto halves_of(Bytes a, Bytes b) {
  const hn::Repartition<uint16_t, BytesTag> d;
  alignas(16) static constexpr uint8_t apart[16] = {0, 1, 4, 5, 8,  9,  12, 13,
                                                    2, 3, 6, 7, 10, 11, 14, 15};
  const Bytes order = hn::LoadDup128(BytesTag(), apart);
  const auto first = hn::BitCast(Longs(), hn::TableLookupBytes(a, order));
  const auto second = hn::BitCast(Longs(), hn::TableLookupBytes(b, order));
  return std::array{hn::BitCast(d, hn::InterleaveUpper(Longs(), first, second)),
                    hn::BitCast(d, hn::InterleaveLower(Longs(), first, second))};
}

// Expects numbers that come from arithmetic.
template <DType To>
struct FloatEncoder {
  explicit FloatEncoder(CastRule /*rule*/) {}

  HWY_INLINE Bytes operator()(const FloatVector (&x)[4 / size_of(To)]) const {
    if constexpr (To == DType::float32) {
      return hn::BitCast(BytesTag(), x[0]);
    } else if constexpr (To == DType::bfloat16) {
      // In lanes of 16 bits, which takes half the steps. A NaN is quiet, and must not carry.
      const hn::Repartition<uint16_t, BytesTag> d;
      const hn::RebindToSigned<decltype(d)> with_sign;
      const auto [high, low] =
          halves_of(hn::BitCast(BytesTag(), x[0]), hn::BitCast(BytesTag(), x[1]));
      const auto carry = hn::ShiftRight<15>(
          hn::AverageRound(low, hn::Or(hn::And(high, hn::Set(d, 1)), hn::Set(d, 0x7FFE))));
      return in_order<2>(hn::BitCast(
          BytesTag(), hn::SaturatedAdd(hn::BitCast(with_sign, hn::Min(high, hn::Set(d, 0xFFFE))),
                                       hn::BitCast(with_sign, carry))));
    } else {
      const auto half = [](FloatVector v) RESTRIDE_INLINE_LAMBDA {
        return hn::BitCast(hn::Half<BytesTag>(),
                           hn::DemoteTo(hn::Rebind<hwy::float16_t, Floats>(), v));
      };
      return hn::Combine(BytesTag(), half(x[1]), half(x[0]));
    }
  }
};

template <DType To>
using Encoder =
    std::conditional_t<is_integer(To), IntegerEncoder<To>,
                       std::conditional_t<is_float8(To), Float8Encoder<To>, FloatEncoder<To>>>;

// A cast to or from a float8, as in simd_stages.cc.
template <DType From, DType To>
struct Float8Cast {
  static constexpr int64_t from_bytes = size_of(From);
  static constexpr int64_t to_bytes = size_of(To);
  static constexpr int64_t group = vector_bytes / to_bytes;

  static HWY_INLINE void apply(const std::byte* src, std::byte* dst) {
    FloatVector x[4 / to_bytes];
    RESTRIDE_UNROLL for (int i = 0; i < 4 / to_bytes; ++i) {
      x[i] = decode<From>(src + i * word_lanes * from_bytes);
    }
    store(dst, Encoder<To>(CastRule{})(x));
  }
};

// Calls add.operator()<From, To>() for each pair that has a float of 16 or 32 bits on one side
// and a byte on the other, and that the codecs here can convert.
template <DType Wide, size_t Index = 0, class Add>
void for_pairs_with_bytes(const Add& add) {
  constexpr auto narrow = static_cast<DType>(Index);
  if constexpr (size_of(narrow) == 1 && narrow != DType::boolean &&
                narrow != DType::float8_e8m0fnu) {
    add.template operator()<Wide, narrow>();
    if constexpr (can_decode(narrow)) add.template operator()<narrow, Wide>();
  }
  if constexpr (Index + 1 < dtype_count) for_pairs_with_bytes<Wide, Index + 1>(add);
}

template <class Add>
void for_pairs_with_bytes(const Add& add) {
  for_pairs_with_bytes<DType::float32>(add);
  for_pairs_with_bytes<DType::bfloat16>(add);
  for_pairs_with_bytes<DType::float16>(add);
}
