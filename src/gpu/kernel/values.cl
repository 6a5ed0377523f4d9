// Converting and scaling one element, by the rules of docs/values.md.
//
// Each dtype is decoded to a Value and encoded from one, so the code is a sum over the dtypes and
// not a product. A Value holds its number exactly, so that encoding is the only rounding.

typedef struct {
  u32 format;  // Says which field holds the number. Floats narrower than 64 bits use re32 and im32.
  u64 integer;
  f32 re32, im32;
  f64 re64, im64;
} Value;

FUNCTION u32 part_size(u32 format) { return format & COMPLEX ? (format & SIZE) / 2 : format & SIZE; }

FUNCTION Bits join_parts(u32 format, u64 re, u64 im) {
  Bits parts = bits_of(re, 0);
  if (format & COMPLEX) put_lane(&parts, 1, part_size(format), bits_of(im, 0));
  return parts;
}

FUNCTION u64 real_part(u32 format, Bits x) {
  return number_of(get_lane(x, 0, part_size(format)), part_size(format));
}

FUNCTION u64 imaginary_part(u32 format, Bits x) {
  return format & COMPLEX ? number_of(get_lane(x, 1, part_size(format)), part_size(format)) : 0;
}

// Flags. Both functions are their own inverses.

FUNCTION u64 reverse_bytes(u64 x, u32 bytes) {
  x = x << 32 | x >> 32;
  x = (x & 0x0000FFFF0000FFFF) << 16 | (x >> 16 & 0x0000FFFF0000FFFF);
  x = (x & 0x00FF00FF00FF00FF) << 8 | (x >> 8 & 0x00FF00FF00FF00FF);
  return x >> (64 - 8 * bytes);
}

FUNCTION void swap_bytes(u32 format, Bits* x) {
  if (!(format & SWAPPED)) return;
  *x = join_parts(format, reverse_bytes(real_part(format, *x), part_size(format)),
                  reverse_bytes(imaginary_part(format, *x), part_size(format)));
}

FUNCTION void flip_signs(u32 format, Bits* x) {
  if (!(format & (NEGATED | CONJUGATED))) return;
  if (format & INTEGER) {
    *x = bits_of((0 - number_of(*x, format & SIZE)) & mask_of(format & SIZE), 0);
    return;
  }
  if ((format & FNUZ) && !(x->x & 0x7F)) return;  // Its zero and its NaN have no sign.
  const u64 sign = (u64)1 << (8 * part_size(format) - 1);
  const u64 negation = format & NEGATED ? sign : 0;
  const Bits flips = join_parts(format, negation, format & CONJUGATED ? negation ^ sign : negation);
  *x = of_words(x->x ^ flips.x, x->y ^ flips.y, x->z ^ flips.z, x->w ^ flips.w);
}

// Floats of 8 and 16 bits, with `exponent` and `mantissa` bits and a sign.

enum { F32_INFINITY = 0x7F800000, F32_NAN = 0x7FC00000 };

FUNCTION u32 bias_of(u32 exponent) { return (1u << (exponent - 1)) - 1; }

// The codes above `largest` are the infinity, if there is one, and then NaNs.
FUNCTION f32 widen(u32 code, u32 exponent, u32 mantissa, u32 largest, bool has_infinity) {
  const u32 sign = code >> (exponent + mantissa) << 31;
  const u32 magnitude = code & ((1u << (exponent + mantissa)) - 1);
  const f32 rebias = f32_of_bits((254 - bias_of(exponent)) << 23);
  u32 bits = bits_of_f32(f32_of_bits(magnitude << (23 - mantissa)) * rebias);
  if (magnitude > largest) bits = has_infinity && magnitude == largest + 1 ? F32_INFINITY : F32_NAN;
  return f32_of_bits(sign | bits);
}

// Rounds to nearest even. Whatever is too large gets the code `overflow`.
FUNCTION u32 narrow(f32 x, u32 exponent, u32 mantissa, u32 overflow) {
  const u32 magnitude = bits_of_f32(x) & 0x7FFFFFFF;
  const u32 dropped = 23 - mantissa;
  const u32 rebias = (127 - bias_of(exponent)) << 23;
  const u32 round_up = (1u << (dropped - 1)) - 1 + (magnitude >> dropped & 1);
  u32 code = (magnitude - rebias + round_up) >> dropped;
  if (rebias != 0 && magnitude < rebias + (1u << 23)) {
    // A subnormal. Adding a number whose last place is the smallest subnormal does the rounding.
    const u32 anchor = rebias + ((dropped + 1) << 23);
    code = bits_of_f32(f32_of_bits(magnitude) + f32_of_bits(anchor)) - anchor;
  }
  if (code > overflow) code = overflow;
  if (magnitude > F32_INFINITY) code = (1u << (exponent + mantissa)) - 1;
  return code | bits_of_f32(x) >> 31 << (exponent + mantissa);
}

#ifdef HAS_PTX
FUNCTION f32 widen_float16(u32 code) {
  f32 x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"((u16)code));
  return x;
}

FUNCTION u32 narrow_float16(f32 x) {
  u16 code;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(code) : "f"(x));
  return code;
}
#else
FUNCTION f32 widen_float16(u32 code) { return widen(code, 5, 10, 0x7BFF, true); }
FUNCTION u32 narrow_float16(f32 x) { return narrow(x, 5, 10, 0x7C00); }
#endif

#if defined(HAS_PTX) && __CUDA_ARCH__ >= 800
FUNCTION u32 narrow_bfloat16(f32 x) {
  u16 code;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(code) : "f"(x));
  return code;
}
#else
FUNCTION u32 narrow_bfloat16(f32 x) { return narrow(x, 8, 7, 0x7F80); }
#endif

// From sm_89 on, but only CUDA 12.1 knows that of sm_89.
#if defined(HAS_PTX) && \
    __CUDA_ARCH__ >= (__CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ > 1200 ? 890 : 900)
FUNCTION f32 widen_e4m3(u32 code) {
  u32 halves;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"((u16)code));
  return widen_float16(halves);
}

FUNCTION u32 narrow_e4m3(f32 x) {
  u16 codes;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, 0f00000000, %1;" : "=h"(codes) : "f"(x));
  return codes;
}

// The hardware stops at the largest finite value. From half a step above that, we give the next
// code, which is infinity.
FUNCTION u32 narrow_e5m2(f32 x) {
  u16 codes;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, 0f00000000, %1;" : "=h"(codes) : "f"(x));
  return codes + (fabsf(x) >= 61440.0f);
}
#else
FUNCTION f32 widen_e4m3(u32 code) { return widen(code, 4, 3, 0x7E, false); }
FUNCTION u32 narrow_e4m3(f32 x) { return narrow(x, 4, 3, 0x7E); }
FUNCTION u32 narrow_e5m2(f32 x) { return narrow(x, 5, 2, 0x7C); }
#endif

// The exponent's bias is one more than in the other floats, and NaN has the place of -0.
FUNCTION f32 widen_fnuz(u32 code, u32 exponent) {
  return code == 0x80 ? f32_of_bits(F32_NAN) : widen(code, exponent, 7 - exponent, 0x7F, false) * 0.5f;
}

FUNCTION u32 narrow_fnuz(f32 x, u32 exponent, bool saturates) {
  const u32 code = narrow(2 * x, exponent, 7 - exponent, 0x80 - saturates);
  const bool is_zero = !(code & 0x7F) && (bits_of_f32(x) & 0x7FFFFFFF) < bits_of_f32(1.0f);
  return x != x ? 0x80 : is_zero ? 0 : code;
}

// The exponent of a float32. The least code is 2^-127, which is a subnormal there.
FUNCTION f32 widen_e8m0(u32 code) { return f32_of_bits(code << 23 | (code == 0 || code == 0xFF) << 22); }

FUNCTION u32 narrow_e8m0(f32 x, bool upward, bool saturates) {
  const u32 magnitude = bits_of_f32(x) & 0x7FFFFFFF;
  if (magnitude > F32_INFINITY) return 0xFF;
  if (magnitude < (upward ? 0x400001u : 0x600000u)) return 0;
  return LEAST((magnitude + (upward ? 0x7FFFFF : 0x400000)) >> 23, 0xFFu - saturates);
}

FUNCTION f32 decode_f32(u32 format, u32 code) {
  if (format & FNUZ) return format & E4M3 ? widen_fnuz(code, 4) : widen_fnuz(code, 5);
  if (format & E8M0) return widen_e8m0(code);
  if (format & E4M3) return widen_e4m3(code);
  if (format & E5M2) return widen_float16(code << 8);
  if (format & FLOAT16) return widen_float16(code);
  return f32_of_bits(format & BFLOAT16 ? code << 16 : code);
}

FUNCTION u32 encode_f32(u32 format, u32 mode, f32 x) {
  const bool saturates = !(mode & UNSATURATED);  // If it has no infinity.
  if (format & FNUZ) return format & E4M3 ? narrow_fnuz(x, 4, saturates) : narrow_fnuz(x, 5, saturates);
  if (format & E8M0) return narrow_e8m0(x, mode & UPWARD, saturates);
  if (format & E4M3) return narrow_e4m3(x) | (!saturates && (x > 464.0f || x < -464.0f));
  if (format & E5M2) return narrow_e5m2(x);
  if (format & FLOAT16) return narrow_float16(x);
  return format & BFLOAT16 ? narrow_bfloat16(x) : bits_of_f32(x);
}

// Infinity becomes the code before it.
FUNCTION void to_finite(u32 format, Bits* x) {
  if ((format & FNUZ) || !(format & FLOAT & ~(E4M3 | E8M0))) return;
  const u32 exponent = format & FLOAT64 ? 11 : format & (FLOAT32 | BFLOAT16) ? 8 : 5;
  const u32 spare = 65 - 8 * part_size(format);  // With the sign.
  const u64 infinity = ~(u64)0 << (64 - exponent);
  const u64 re = real_part(format, *x), im = imaginary_part(format, *x);
  *x = join_parts(format, re - (re << spare == infinity), im - (im << spare == infinity));
}

// Rounding to odd truncates, and sets the last bit if anything was lost. A narrower float rounded
// from the result is the one that the exact number would have given.

FUNCTION f32 odd_from_integer(u64 x, bool is_signed) {
  // Of two neighbours one is odd, so rounding down serves as well as truncating.
  const u64 signs = is_signed ? (u64)((i64)x >> 63) : 0;
  const u32 dropped = 40 - leading_zeros((x ^ signs) | 0xFFFFFF);
  const u64 kept = ((x ^ signs) >> dropped) ^ signs;
  return (f32)((i32)kept | (kept << dropped != x)) * f32_of_bits((127 + dropped) << 23);
}

// Toward zero, saturating, and 0 for NaN.
#define DEFINE_TRUNCATE(name, real)                                           \
  FUNCTION u64 name(u32 format, real x) {                                     \
    const u32 value_bits = 8 * (format & SIZE) - (format & SIGNED ? 1 : 0);   \
    const u64 largest = ~(u64)0 >> (64 - value_bits);                         \
    const real limit = f32_of_bits((127 + value_bits) << 23);                 \
    if (x >= limit) return largest;                                           \
    if (format & UNSIGNED) return x > 0 ? (format & 8 ? (u64)x : (u32)x) : 0; \
    if (x > -limit) return format & 8 ? (i64)x : (i32)x;                      \
    return x == x ? ~largest : 0;                                             \
  }
DEFINE_TRUNCATE(truncate_f32, f32)

// All that a conversion does with a float64.

#ifndef NO_FLOAT64
DEFINE_TRUNCATE(truncate_f64, f64)

FUNCTION f32 odd_from_f64(f64 x) {
  const f32 nearest = (f32)x;
  const f64 back = nearest;
  if (!(back < x || back > x)) return nearest;
  const bool away_from_zero = (back > x) == (x > 0);
  return f32_of_bits((bits_of_f32(nearest) - away_from_zero) | 1);
}

FUNCTION f32 f32_from_f64(f64 x, bool to_odd) { return to_odd ? odd_from_f64(x) : (f32)x; }
FUNCTION f64 f64_from_f32(f32 x) { return x; }
FUNCTION f64 f64_from_integer(u64 x, bool is_signed) { return is_signed ? (f64)(i64)x : (f64)x; }
FUNCTION bool is_nonzero_f64(f64 x) { return x != 0; }
FUNCTION f64 nearest_whole_f64(f64 x) { return rint(x); }

#else  // Intel's Arc and most of its integrated GPUs have none, so they work on the bits.

#define F64_SIGN ((u64)1 << 63)
#define F64_INFINITY ((u64)0x7FF << 52)

// The 53 bits of a normal number. A subnormal gets a leading 1 too, and is still too small to count.
FUNCTION u64 significand_of(f64 x) { return x << 12 >> 12 | (u64)1 << 52; }
FUNCTION i32 exponent_of(f64 x) { return (i32)(x >> 52 & 0x7FF) - 1023; }
FUNCTION bool is_nonzero_f64(f64 x) { return x << 1 != 0; }

// Drops 1 to 63 low bits, and rounds to odd or to nearest even.
FUNCTION u64 shortened(u64 x, u32 dropped, bool to_odd) {
  const u64 kept = x >> dropped, lost = x << (64 - dropped);
  return to_odd ? kept | (lost != 0) : kept + ((lost | (kept & 1)) > F64_SIGN);
}

FUNCTION u64 truncate_f64(u32 format, f64 x) {
  const i32 value_bits = 8 * (format & SIZE) - (format & SIGNED ? 1 : 0), exponent = exponent_of(x);
  const u64 largest = ~(u64)0 >> (64 - value_bits);
  const bool is_negative = x >> 63;
  if (exponent < 0 || (x & ~F64_SIGN) > F64_INFINITY || (is_negative && (format & UNSIGNED))) return 0;
  if (exponent >= value_bits) return is_negative ? ~largest : largest;
  const u64 whole = significand_of(x) << 11 >> (63 - exponent);
  return is_negative ? 0 - whole : whole;
}

FUNCTION f32 f32_from_f64(f64 x, bool to_odd) {
  const u64 magnitude = x & ~F64_SIGN;
  const i32 exponent = exponent_of(x);
  // A carry out of the mantissa raises the exponent, as it should.
  u64 code = exponent >= -126 ? shortened(magnitude - ((u64)(1023 - 127) << 52), 52 - 23, to_odd)
                              : shortened(significand_of(x), LEAST(52 - 149 - exponent, 63), to_odd);
  code = LEAST(code, (u64)F32_INFINITY - to_odd);
  if (magnitude == 0) code = 0;
  if (magnitude >= F64_INFINITY) code = magnitude == F64_INFINITY ? F32_INFINITY : F32_NAN;
  return f32_of_bits((u32)(x >> 63) << 31 | (u32)code);
}

// whole * 2^exponent, which is 0 or normal. The leading 1 of the significand adds to the exponent.
FUNCTION f64 f64_from_parts(bool is_negative, u64 whole, i32 exponent) {
  const i32 zeros = leading_zeros(whole | 1);
  const u64 magnitude = ((u64)(1022 + exponent + 63 - zeros) << 52) + shortened(whole << zeros, 11, false);
  return (u64)is_negative << 63 | (whole != 0 ? magnitude : 0);
}

FUNCTION f64 f64_from_f32(f32 x) {
  const u32 bits = bits_of_f32(x), mantissa = bits & 0x7FFFFF;
  const i32 biased = bits >> 23 & 0xFF;
  if (biased == 0xFF) return (u64)(bits >> 31) << 63 | F64_INFINITY | (u64)(mantissa != 0) << 51;
  return f64_from_parts(bits >> 31, biased != 0 ? mantissa | 1 << 23 : mantissa, MOST(biased, 1) - 150);
}

FUNCTION f64 f64_from_integer(u64 x, bool is_signed) {
  const bool is_negative = is_signed && (i64)x < 0;
  return f64_from_parts(is_negative, is_negative ? 0 - x : x, 0);
}

FUNCTION f64 nearest_whole_f64(f64 x) {
  const i32 fraction = 52 - exponent_of(x);
  return fraction <= 0 ? x : f64_from_parts(x >> 63, shortened(significand_of(x), LEAST(fraction, 63), false), 0);
}
#endif

FUNCTION Value decode(u32 format, Bits x) {
  Value value = {format, 0, 0, 0, 0, 0};
  if (format & BOOL) {
    value.integer = x.x != 0;
  } else if (format & INTEGER) {
    const u32 spare = 64 - 8 * (format & SIZE);
    const u64 number = number_of(x, format & SIZE);
    value.integer = format & SIGNED ? (u64)((i64)(number << spare) >> spare) : number;
  } else if (format & FLOAT64) {
    value.re64 = f64_of_bits(join_words(x.x, x.y));
    if (format & COMPLEX) value.im64 = f64_of_bits(join_words(x.z, x.w));
  } else {
    value.re32 = decode_f32(format, (u32)real_part(format, x));
    if (format & COMPLEX) value.im32 = decode_f32(format, (u32)imaginary_part(format, x));
  }
  return value;
}

// Rounds to nearest, or to odd on the way to a narrower float.
FUNCTION void to_f32(Value* x, bool to_odd) {
  const u32 format = x->format;
  if (format & FLOAT64) {
    x->re32 = f32_from_f64(x->re64, to_odd);
    if (format & COMPLEX) x->im32 = f32_from_f64(x->im64, to_odd);
  } else if (format & INTEGER) {
    if (format & (1 | 2)) {
      x->re32 = (f32)(i32)x->integer;
    } else if (to_odd) {
      x->re32 = odd_from_integer(x->integer, format & SIGNED);
    } else {
      x->re32 = format & SIGNED ? (f32)(i64)x->integer : (f32)x->integer;
    }
  }
  x->format = FLOAT32 | (format & COMPLEX);
}

FUNCTION void to_f64(Value* x) {
  const u32 format = x->format;
  if (format & INTEGER) {
    x->re64 = f64_from_integer(x->integer, format & SIGNED);
  } else if (!(format & FLOAT64)) {
    x->re64 = f64_from_f32(x->re32);
    x->im64 = f64_from_f32(x->im32);
  }
  x->format = FLOAT64 | (format & COMPLEX);
}

FUNCTION bool is_nonzero(const Value* x) {
  if (x->format & INTEGER) return x->integer != 0;
  if (x->format & FLOAT64) return is_nonzero_f64(x->re64) || is_nonzero_f64(x->im64);
  return x->re32 != 0 || x->im32 != 0;
}

FUNCTION Bits encode(u32 format, u32 mode, Value* x) {
  if (format & BOOL) return bits_of(is_nonzero(x), 0);
  if (format & INTEGER) {
    if (mode & NEAREST) {
      x->re32 = nearest_whole_f32(x->re32);
      if (x->format & FLOAT64) x->re64 = nearest_whole_f64(x->re64);
    }
    const u64 integer = x->format & INTEGER   ? x->integer
                        : x->format & FLOAT64 ? truncate_f64(format, x->re64)
                                              : truncate_f32(format, x->re32);
    return bits_of(integer & mask_of(format & SIZE), 0);
  }
  if (format & FLOAT64) {
    to_f64(x);
    return join_parts(format, bits_of_f64(x->re64), bits_of_f64(x->im64));
  }
  // An integer that float32 rounds is beyond the range of floats with a shorter exponent.
  to_f32(x, x->format & INTEGER ? format & (BFLOAT16 | E8M0) : !(format & FLOAT32));
  return join_parts(format, encode_f32(format, mode, x->re32),
                    format & COMPLEX ? encode_f32(format, mode, x->im32) : 0);
}

// Every product is rounded before it is added: the compilers are told not to fuse them.
#define DEFINE_MULTIPLY(name, real, re, im)                           \
  FUNCTION void name(Value* x, real c, real d, bool complex_factor) { \
    const real a = x->re, b = x->im;                                  \
    x->re = complex_factor ? a * c - b * d : a * c;                   \
    x->im = complex_factor ? a * d + b * c : b * c;                   \
  }
DEFINE_MULTIPLY(multiply_f32, f32, re32, im32)
DEFINE_MULTIPLY(multiply_f64, f64, re64, im64)

// The scale and the shift of one element, as they are stored.
typedef struct {
  u32 formats[2];
  Bits cells[2];
} Cells;

// Expects both in the precision of x.
#define APPLY_CELLS(x, scale, shift, re, im) (x->re = x->re * scale.re + shift.re, x->im *= scale.re)

FUNCTION void apply_cells(Value* x, Cells* cells) {
  UNROLLED for (u32 k = 0; k < 2; ++k) {
    swap_bytes(cells->formats[k], &cells->cells[k]);
    flip_signs(cells->formats[k], &cells->cells[k]);
  }
  Value scale = decode(cells->formats[0], cells->cells[0]);
  Value shift = decode(cells->formats[1], cells->cells[1]);
  if (x->format & FLOAT64) {
    to_f64(&scale);
    to_f64(&shift);
    APPLY_CELLS(x, scale, shift, re64, im64);
  } else {
    to_f32(&scale, false);
    to_f32(&shift, false);
    APPLY_CELLS(x, scale, shift, re32, im32);
  }
}

// Sets x to alpha * (x * scale + shift) + beta * y. With NO_FLOAT64, the host refuses what would take
// the first branch.
FUNCTION void scale(Value* x, Value* y, u32 mode, const Factors* factors, Cells* cells) {
  const u32 either = x->format | y->format;
  const bool is_wide = (either & FLOAT64) || ((x->format & INTEGER) && (x->format & (4 | 8)));
  is_wide ? to_f64(x) : to_f32(x, false);
  if (mode & OPERANDS) apply_cells(x, cells);
  if (is_wide) {
    if (!(mode & ALPHA_IS_ONE)) {
      multiply_f64(x, f64_of_bits(factors->alpha64[0]), f64_of_bits(factors->alpha64[1]),
                   mode & COMPLEX_ALPHA);
    }
    if (mode & READS_DST) {
      to_f64(y);
      if (!(mode & BETA_IS_ONE)) {
        multiply_f64(y, f64_of_bits(factors->beta64[0]), f64_of_bits(factors->beta64[1]),
                     mode & COMPLEX_BETA);
      }
      x->re64 += y->re64;
      x->im64 += y->im64;
    }
  } else {
    if (!(mode & ALPHA_IS_ONE)) {
      multiply_f32(x, factors->alpha32[0], factors->alpha32[1], mode & COMPLEX_ALPHA);
    }
    if (mode & READS_DST) {
      if (mode & OPERANDS) to_f32(y, false);  // It may be an integer.
      if (!(mode & BETA_IS_ONE)) {
        multiply_f32(y, factors->beta32[0], factors->beta32[1], mode & COMPLEX_BETA);
      }
      x->re32 += y->re32;
      x->im32 += y->im32;
    }
  }
  x->format |= either & COMPLEX;
}

// Turns the stored source element x into what is to be stored. y is the destination's element, if
// beta needs it.
FUNCTION void transform(u32 src, u32 dst, u32 mode, const Factors* factors, Cells* cells,
                        Bits* x, Bits* y) {
  if ((mode & CONJ) && (src & COMPLEX)) src ^= CONJUGATED;
  swap_bytes(src, x);
  flip_signs(src, x);
  if ((mode & SCALED) || ((src ^ dst) & DTYPE)) {
    Value value = decode(src, *x);
    if (mode & SCALED) {
      swap_bytes(dst, y);
      flip_signs(dst, y);
      Value old = decode(dst, *y);
      scale(&value, &old, mode, factors, cells);
    }
    *x = encode(dst, mode, &value);
  }
  if (mode & SATURATED) to_finite(dst, x);
  flip_signs(dst, x);
  swap_bytes(dst, x);
}
