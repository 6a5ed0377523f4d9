// The converting stages, as loops over numbers.h for the compiler to vectorise.
//
// Included inside a namespace, once for each instruction set and once for the portable kernels,
// after kernels.h, move_bytes.h and numbers.h, and a `stage_of<Map>` that makes a Stage of a map.
// So it has no guard and no includes.

template <class From, class To>
From argument_of(To (*)(From));

template <auto Convert>
struct Map {
  using From = decltype(argument_of(Convert));
  using To = decltype(Convert(From{}));
  static constexpr int64_t from_bytes = sizeof(From);
  static constexpr int64_t to_bytes = sizeof(To);

  [[gnu::always_inline]] static void map(const std::byte* __restrict src, std::byte* __restrict dst,
                                         int64_t count) {
    // GCC does not vectorise all that it has unrolled.
#pragma GCC unroll 1
    for (int64_t i = 0; i < count; ++i) {
      store_as<To>(dst + i * sizeof(To), Convert(load_as<From>(src + i * sizeof(From))));
    }
  }
  static void store(const Runs& runs) {
    for (int64_t i = 0; i < runs.count; ++i) {
      map(runs.src + runs.src_offsets[i], runs.dst + runs.dst_offsets[i], runs.bytes);
    }
  }
};

template <auto Convert>
constexpr Stage stage = stage_of<Map<Convert>>;

template <class T>
void multiply_complex(const std::byte* __restrict src, std::byte* __restrict dst, int64_t count,
                      std::complex<double> factor) {
  const auto a = static_cast<T>(factor.real());
  const auto b = static_cast<T>(factor.imag());
  // Written as two sums, because GCC 12 fuses an alternating subtract and add with their products
  // in spite of -ffp-contract=off. The volatile hides that they are the same.
  const volatile T hidden = -b;
  const T minus_b = hidden;
  for (int64_t i = 0; i < 2 * count; i += 2) {
    const T c = load_as<T>(src + i * sizeof(T));
    const T d = load_as<T>(src + (i + 1) * sizeof(T));
    store_as<T>(dst + i * sizeof(T), a * c + minus_b * d);
    store_as<T>(dst + (i + 1) * sizeof(T), a * d + b * c);
  }
}

template <class Integer>
constexpr DType integer_dtype =
    static_cast<DType>(static_cast<int>(std::is_signed_v<Integer> ? DType::int8 : DType::uint8) +
                       std::countr_zero(sizeof(Integer)));

// Between integers only the widths matter, and the sign of the narrower when it is the source.
template <class From, class To>
void add_integer_pair(Stages& stages) {
  using Source = std::conditional_t<(sizeof(From) < sizeof(To)), From, std::make_unsigned_t<From>>;
  const Stage cast = stage<numbers::cast<Source, To>>;
  stages.convert[integer_dtype<From>][integer_dtype<To>] = cast;
  stages.convert[integer_dtype<From>][integer_dtype<std::make_signed_t<To>>] = cast;
}

template <class Integer>
void add_integer(Stages& stages) {
  using Bits = std::make_unsigned_t<Integer>;
  constexpr DType dtype = integer_dtype<Integer>;
  if constexpr (sizeof(Integer) == 2) add_integer_pair<Integer, uint8_t>(stages);
  if constexpr (sizeof(Integer) < 2) add_integer_pair<Integer, uint16_t>(stages);
  if constexpr (sizeof(Integer) < 4) add_integer_pair<Integer, uint32_t>(stages);
  if constexpr (sizeof(Integer) < 4) {
    stages.convert[dtype][DType::boolean] = stage<numbers::integer_is_nonzero<Bits>>;
  }
  if constexpr (sizeof(Integer) < 8) {
    stages.convert[DType::boolean][dtype] = stage<numbers::from_boolean<Bits>>;
  }
  stages.negate[dtype] = stage<numbers::negate_integer<Bits>>;
  if constexpr (sizeof(Integer) >= 2) stages.swap_bytes[dtype] = stage<numbers::swap_bytes<Bits>>;
}

template <class Bits>
void add_float(Stages& stages, DType dtype) {
  if constexpr (sizeof(Bits) < 4) {
    stages.convert[dtype][DType::boolean] = stage<numbers::float_is_nonzero<Bits>>;
  }
  stages.negate[dtype] = stage<numbers::negate_float<Bits>>;
  stages.swap_bytes[dtype] = stages.swap_bytes[integer_dtype<Bits>];
}

template <class Format>
void add_small_float(Stages& stages, DType dtype) {
  stages.convert[dtype][DType::float32] = stage<Format::to_float>;
  stages.convert[DType::float32][dtype] = stage<Format::from_float>;
}

// All but those that instruction sets with vectors have a Cast for.
inline void add_plain_stages(Kernels& table) {
  using enum DType;
  Stages& stages = table.stages;
  add_integer<int8_t>(stages);
  add_integer<int16_t>(stages);
  add_integer<int32_t>(stages);
  add_integer<int64_t>(stages);
  add_integer<uint8_t>(stages);
  add_integer<uint16_t>(stages);
  add_integer<uint32_t>(stages);
  add_integer<uint64_t>(stages);
  for (const DType dtype : {float8_e4m3fn, float8_e5m2}) add_float<uint8_t>(stages, dtype);
  for (const DType dtype : {float16, bfloat16}) add_float<uint16_t>(stages, dtype);
  add_float<uint32_t>(stages, float32);
  add_float<uint64_t>(stages, float64);
  add_small_float<numbers::Float8E4M3>(stages, float8_e4m3fn);
  add_small_float<numbers::Float8E5M2>(stages, float8_e5m2);
  stages.convert[complex32][boolean] = stage<numbers::complex32_is_nonzero>;
  stages.convert[complex32][float16] = stage<numbers::cast<uint32_t, uint16_t>>;
  stages.convert[float16][complex32] = stage<numbers::cast<uint16_t, uint32_t>>;
  stages.conjugate[complex32] = stage<numbers::negate_float<uint32_t>>;
  stages.conjugate[complex64] = stage<numbers::negate_float<uint64_t>>;
  stages.conjugate[complex128] = stage<numbers::conjugate>;
  stages.float64_to_odd_float32 = stage<numbers::to_odd_float>;
  table.float32.multiply_complex = multiply_complex<float>;
  table.float64.multiply_complex = multiply_complex<double>;
}
