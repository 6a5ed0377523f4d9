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

// The shift leaves an imaginary part as it is.
template <class T, int Parts>
void apply_cells(const std::byte* __restrict src, std::byte* __restrict dst, const Cells& given) {
  constexpr int64_t size = sizeof(T);
  const auto [count, block, phase, values, steps] = given;
  const auto apply = [ src, dst ](int64_t i, T scale, T shift) __attribute__((always_inline)) {
    const int64_t at = i * Parts * size;
    store_as<T>(dst + at, load_as<T>(src + at) * scale + shift);
    if constexpr (Parts == 2) store_as<T>(dst + at + size, load_as<T>(src + at + size) * scale);
  };
  if (block == 1 && steps[1] == 0) {
    const T shift = load_as<T>(values[1]);
    for (int64_t i = 0; i < count; ++i) apply(i, load_as<T>(values[0] + i * size), shift);
    return;
  }
  if (block == 1) {
    for (int64_t i = 0; i < count; ++i) {
      apply(i, load_as<T>(values[0] + i * size), load_as<T>(values[1] + i * size));
    }
    return;
  }
  for (int64_t i = 0, cell = 0, left = block - phase; i < count; ++cell, left = block) {
    const T scale = load_as<T>(values[0] + cell * steps[0]);
    const T shift = load_as<T>(values[1] + cell * steps[1]);
    for (const int64_t end = i + std::min(left, count - i); i < end; ++i) apply(i, scale, shift);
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

// Its stages as a number of bits.
template <DType dtype, class Bits>
void add_float(Stages& stages) {
  if constexpr (sizeof(Bits) >= 4) {
    stages.negate[dtype] = stage<numbers::negate_float<Bits>>;
  } else if constexpr (dtype != DType::float8_e8m0fnu) {
    stages.negate[dtype] = stage<numbers::SmallFloat<dtype>::negate>;
  }
  constexpr detail::DTypeFacts facts = detail::facts_of(dtype);
  if constexpr (sizeof(Bits) < 4 && facts.specials <= detail::Specials::finite) {
    stages.convert[dtype][DType::boolean] = stage<numbers::float_is_nonzero<Bits>>;
  }
  if constexpr (has_infinity(dtype)) {
    stages.to_finite[dtype] = stage<numbers::to_finite<Bits, facts.exponent_bits>>;
  }
  stages.swap_bytes[dtype] = stages.swap_bytes[integer_dtype<Bits>];
}

template <DType dtype>
void add_small_float(Stages& stages) {
  using Codec = numbers::SmallFloat<dtype>;
  stages.convert[dtype][DType::float32] = stage<Codec::to_float>;
  stages.convert[DType::float32][dtype] = stage<Codec::template from_float<!has_infinity(dtype)>>;
  if constexpr (!has_infinity(dtype)) {
    stages.overflowing[dtype] = stage<Codec::template from_float<false>>;
  }
}

template <size_t Index = 0>
void add_float8s(Stages& stages) {
  if constexpr (constexpr auto dtype = static_cast<DType>(Index); is_float8(dtype)) {
    add_float<dtype, uint8_t>(stages);
    add_small_float<dtype>(stages);
  }
  if constexpr (Index + 1 < dtype_count) add_float8s<Index + 1>(stages);
}

template <class T>
void add_precision(Arithmetic& arithmetic, Stage& to_nearest_whole) {
  arithmetic.multiply_complex = multiply_complex<T>;
  arithmetic.apply_cells[0] = apply_cells<T, 1>;
  arithmetic.apply_cells[1] = apply_cells<T, 2>;
  to_nearest_whole = stage<numbers::to_nearest_whole<T>>;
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
  add_float8s(stages);
  add_float<float16, uint16_t>(stages);
  add_float<bfloat16, uint16_t>(stages);
  add_float<float32, uint32_t>(stages);
  add_float<float64, uint64_t>(stages);
  stages.convert[complex32][boolean] = stage<numbers::complex32_is_nonzero>;
  stages.convert[complex32][float16] = stage<numbers::cast<uint32_t, uint16_t>>;
  stages.convert[float16][complex32] = stage<numbers::cast<uint16_t, uint32_t>>;
  stages.conjugate[complex32] = stage<numbers::negate_float<uint32_t>>;
  stages.conjugate[complex64] = stage<numbers::negate_float<uint64_t>>;
  stages.conjugate[complex128] = stage<numbers::conjugate>;
  stages.float64_to_odd_float32 = stage<numbers::to_odd_float>;
  stages.up_to_power = stage<numbers::SmallFloat<float8_e8m0fnu>::up_to_power>;
  add_precision<float>(table.float32, stages.to_nearest_whole[float32]);
  add_precision<double>(table.float64, stages.to_nearest_whole[float64]);
}
