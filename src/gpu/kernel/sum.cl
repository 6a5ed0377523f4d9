// The kernel of sums. A thread takes one element of a tile through all of its group's sums. Tiles
// have long runs in every block, so what one warp leaves of a line, another finds in the cache.
//
// The host defines what move.cl lists, and SUM_FORMAT, in which the terms are multiplied and added.

typedef struct {
  u32 along[SUM_LOOPS];
} Point;

FUNCTION Point point_of(u64 task, u32 element) {
  Point point;
  UNROLLED for (u32 k = 0; k < SUM_LOOPS; ++k) {
    const u32 rest = element * AT(const SumTask, task)->reciprocals[k] >> SUM_SHIFT;
    point.along[k] = element - rest * AT(const SumTask, task)->extents[k];
    element = rest;
  }
  return point;
}

FUNCTION i64 offset_in(u64 block, const Point* point) {
  i64 offset = 0;
  UNROLLED for (u32 k = 0; k < SUM_LOOPS; ++k) offset += point->along[k] * AT(const SumBlock, block)->strides[k];
  return offset;
}

// Adds the term at `entry`, of a stored element.
FUNCTION void add_term(Value* sum, u64 entry, u32 format, u32 mode, Bits* bits) {
  const u64 real = AT(const SumEntry, entry)->real, imag = AT(const SumEntry, entry)->imag;
  const bool is_complex = (SUM_FORMAT & COMPLEX) && AT(const SumEntry, entry)->is_complex;
  if ((mode & CONJ) && (format & COMPLEX)) format ^= CONJUGATED;
  swap_bytes(format, bits);
  flip_signs(format, bits);
  Value x = decode(format, *bits);
  if (SUM_FORMAT & FLOAT64) {
    to_f64(&x);
    multiply_f64(&x, f64_of_bits(real), f64_of_bits(imag), is_complex);
    sum->re64 += x.re64;
    sum->im64 += x.im64;
  } else {
    to_f32(&x, false);
    multiply_f32(&x, f32_of_bits((u32)real), f32_of_bits((u32)imag), is_complex);
    sum->re32 += x.re32;
    sum->im32 += x.im32;
  }
}

KERNEL(SUM_THREADS, true) restride_sum(const SumLaunch launch) {
  const u64 task = launch.tasks + (launch.first_group + GROUP) * (u64)sizeof(SumTask);
  const u32 volume = AT(const SumTask, task)->volume;
  const u32 first_source = AT(const SumTask, task)->first_source;
  const u32 first_item = AT(const SumTask, task)->first_item;
  const u32 item_count = AT(const SumTask, task)->item_count;
  const u64 offsets = launch.offsets + AT(const SumTask, task)->first_offset * sizeof(i64);

  ROLLED for (u32 element = THREAD; element < volume; element += SUM_THREADS) {
    const Point point = point_of(task, element);
    ROLLED for (u32 i = 0; i < item_count; ++i) {
      const u64 destination = launch.destinations + (first_item + i) * (u64)sizeof(SumBlock);
      const u32 term_count = AT(const SumBlock, destination)->term_count;
      Factors factors = launch.factors;
      if ((ANY_MODE & SCALED) && launch.factor_table) {
        factors = AT(const Factors, launch.factor_table)[first_item + i];
      }
      const u32 mode = NARROWED(factors.mode, MODE);

      // Adding to -0 changes no number.
      const u64 sign = term_count != 0;
      Value sum = {SUM_FORMAT, 0, f32_of_bits((u32)sign << 31), f32_of_bits((u32)sign << 31),
                   f64_of_bits(sign << 63), f64_of_bits(sign << 63)};
      u64 entry = launch.terms + AT(const SumBlock, destination)->first_term * sizeof(SumEntry);
      ROLLED for (u32 k = 0; k < term_count; ++k, entry += sizeof(SumEntry)) {
        const u32 j = AT(const SumEntry, entry)->source, buffer = (first_source + j) & launch.buffer_mask;
        const u64 source = launch.sources + (first_source + j) * (u64)sizeof(SumBlock);
        const u32 format = NARROWED(AT(const SumBlock, source)->format, SRC);
        u64 src = AT(const i64, offsets)[item_count + j] + offset_in(source, &point);
        if (launch.address_table) {
          src += AT(const u64, launch.address_table)[buffer];
        } else {
          src += launch.srcs[buffer];
        }
        Bits bits = load_lanes(src, format & SIZE, 1);
        add_term(&sum, entry, format, mode, &bits);
      }

      const u32 format = NARROWED(AT(const SumBlock, destination)->format, DST);
      const u64 dst = launch.dst + AT(const i64, offsets)[i] + offset_in(destination, &point);
      Bits x = encode(SUM_FORMAT, 0, &sum), y = bits_of(0, 0);
      if (mode & READS_DST) y = load_lanes(dst, format & SIZE, 1);
      Cells none;
      transform(SUM_FORMAT, format, mode & ~CONJ, &factors, &none, &x, &y);
      store_lanes(dst, format & SIZE, 1, x);
    }
  }
}
