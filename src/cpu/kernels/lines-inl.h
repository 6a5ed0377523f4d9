// How a band kernel makes a line of the destination from transposed units, and writes it.
//
// Included inside the namespace of each instruction set, after blocks-inl.h. So it has no guard and
// no includes.

// As wide as the blocks' stores, which a wider load would have to wait for.
using PartTag = hn::FixedTag<uint8_t, gather_bytes>;
using Part = hn::Vec<PartTag>;

// A kind of values gives a vector of the destination, from the source's units that make it. It
// loads no more than `Widest` bytes at once.
template <int Unit, class Operation>
struct Kept {
  static constexpr int src_unit = Unit;
  static constexpr int dst_unit = Unit;
  using Number = typename Operation::Number;

  template <int Widest, class D>
  static HWY_INLINE hn::Vec<D> make(D bytes, const std::byte* src, double alpha) {
    return Operation(alpha, 0)(hn::LoadU(bytes, lanes_at<uint8_t>(src)), nullptr);
  }
};

template <class From, class To>
struct Cast {
  static constexpr int src_unit = sizeof(From);
  static constexpr int dst_unit = sizeof(To);

  template <int Widest, class D>
  static HWY_INLINE hn::Vec<D> make(D bytes, const std::byte* src, double /*alpha*/) {
    const hn::Repartition<To, D> d;
    const From* const from = lanes_at<From>(src);
    if constexpr (dst_unit > src_unit) {
      const auto x = hn::LoadU(hn::Rebind<From, decltype(d)>(), from);
      if constexpr (std::is_same_v<From, uint8_t>) {
        const hn::RebindToSigned<decltype(d)> integers;
        return hn::BitCast(bytes, hn::ConvertTo(d, hn::PromoteTo(integers, x)));
      } else {
        return hn::BitCast(bytes, hn::PromoteTo(d, x));
      }
    } else if constexpr (2 * hn::MaxLanes(D()) <= Widest) {
      const auto x = hn::LoadU(hn::Rebind<From, decltype(d)>(), from);
      if constexpr (std::is_same_v<To, hwy::bfloat16_t>) {
        const hn::Repartition<uint16_t, D> bits;
        return hn::BitCast(bytes, hn::TruncateTo(bits, hn::ShiftRight<16>(round_to_bfloat16(x))));
      } else {
        return hn::BitCast(bytes, hn::DemoteTo(d, x));
      }
    } else {  // The source takes two vectors.
      const hn::Repartition<From, D> wide;
      const auto low = hn::LoadU(wide, from);
      const auto high = hn::LoadU(wide, from + hn::MaxLanes(wide));
      if constexpr (std::is_same_v<To, hwy::bfloat16_t>) {
        const hn::Repartition<uint16_t, D> bits;
        return hn::BitCast(bytes, hn::ConcatOdd(bits, hn::BitCast(bits, round_to_bfloat16(high)),
                                                hn::BitCast(bits, round_to_bfloat16(low))));
      } else {
        const hn::Half<decltype(d)> half;
        const hn::Half<D> half_bytes;
        return hn::Combine(bytes, hn::BitCast(half_bytes, hn::DemoteTo(half, high)),
                           hn::BitCast(half_bytes, hn::DemoteTo(half, low)));
      }
    }
  }
};

#if RESTRIDE_TARGET_CONVERTS_FLOAT16
using FromFloat16 = Cast<hwy::float16_t, float>;
using ToFloat16 = Cast<float, hwy::float16_t>;
#else
// A conversion of numbers.h, for the compiler to vectorise.
template <class From, class To, To Convert(From)>
struct PlainCast {
  static constexpr int src_unit = sizeof(From);
  static constexpr int dst_unit = sizeof(To);

  template <int Widest>
  static HWY_INLINE Part make(PartTag, const std::byte* src, double /*alpha*/) {
    std::byte part[gather_bytes];
    for (int i = 0; i < gather_bytes / dst_unit; ++i) {
      store_as<To>(part + i * dst_unit, Convert(load_as<From>(src + i * src_unit)));
    }
    return hn::LoadU(PartTag(), lanes_at<uint8_t>(part));
  }
};
using Float16 = numbers::SmallFloat<DType::float16>;
using FromFloat16 = PlainCast<uint16_t, float, Float16::to_float>;
using ToFloat16 = PlainCast<float, uint16_t, Float16::from_float<false>>;
#endif

// One for each of BandKernels.
enum class Sink : uint8_t { store, accumulate, stream, relay };

// Writes the line whose vectors, from byte k on, are make(k). `kept` is its place in the ring.
template <class Values, Sink To, class D, class Make>
HWY_INLINE void write_line(D d, const Make& make, std::byte* line, std::byte* kept, double beta) {
  constexpr int step = hn::MaxLanes(D());
  if constexpr (To == Sink::relay) {
    const int64_t back = bytes_to_line(line) - ring_pitch;
    stream_line(line + back, kept + back);
    line = kept;
  }
  RESTRIDE_UNROLL for (int k = 0; k < line_bytes; k += step) {
    uint8_t* const to = lanes_at<uint8_t>(line + k);
    if constexpr (To == Sink::accumulate) {
      hn::StoreU(add_scaled<typename Values::Number>(make(k), beta, line + k), d, to);
    } else {
      To == Sink::stream ? hn::Stream(make(k), d, to) : hn::StoreU(make(k), d, to);
    }
  }
}

// The bytes of the source that make a line.
template <class Values>
constexpr int64_t line_src_bytes = line_bytes / Values::dst_unit* Values::src_unit;

// Writes the line that those make. Their bytes from `at` on are at units(at).
template <class Values, Sink To, class Units>
HWY_INLINE void write_units(const Units& units, std::byte* line, std::byte* kept,
                            const Band& band) {
  const auto make = [&](int k) RESTRIDE_INLINE_LAMBDA {
    return Values::template make<gather_bytes>(
        PartTag(), units(k * line_src_bytes<Values> / line_bytes), band.alpha);
  };
  write_line<Values, To>(PartTag(), make, line, kept, band.beta);
}
