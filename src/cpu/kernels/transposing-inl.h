// The gathers whose rows become columns.
//
// Included inside the namespace of each instruction set, by simd_gathers.cc. So it has no guard and
// no includes.

constexpr int rows_in_step = 4;

// As with_pace, and the loop also gets the offset of each row. Evenly spaced rows need no table.
template <class Loop>
HWY_INLINE void with_pace_and_rows(const GatherShape& shape, Prefetcher& shared, Loop loop) {
  with_pace(shared, [&](auto& pace) RESTRIDE_INLINE_LAMBDA {
    if (const int64_t step = shape.src_step; step != 0) {
      return loop(pace, [step, first = shape.row_src[0]](int64_t r) { return first + r * step; });
    }
    loop(pace, [table = shape.row_src](int64_t r) { return table[r]; });
  });
}

// Units of 16, 32 or 64 bytes need no shuffle. A strip that is up to a line of the source wide goes
// down all the rows, a few in each step, so each line of the destination is finished at once.
template <int Unit, int Columns = line_bytes / Unit>
void transpose_in_lines(const GatherShape& given, const std::byte* src, std::byte* dst,
                        Prefetcher& shared) {
  constexpr int rows = rows_in_step;
  with_pace_and_rows(given, shared, [&](auto& pace, auto row_src) RESTRIDE_INLINE_LAMBDA {
    const GatherShape shape = given;
    const int64_t last_row = shape.rows - rows;
    const int64_t last_column = shape.columns - Columns;
    for (int64_t p = 0; p < shape.planes; ++p) {
      for (int64_t c = 0;; c = std::min(c + Columns, last_column)) {
        const std::byte* const strip = src + shape.plane_src[p] + c * Unit;
        std::byte* starts[Columns];
        RESTRIDE_UNROLL for (int k = 0; k < Columns; ++k) {
          starts[k] = dst + shape.plane_dst[p] + shape.column_dst[c + k];
        }
        for (int64_t r = 0;; r = std::min(r + rows, last_row)) {
          pace.advance(rows * Columns * Unit);
          const std::byte* from[rows];
          RESTRIDE_UNROLL for (int i = 0; i < rows; ++i) from[i] = strip + row_src(r + i);
          RESTRIDE_UNROLL for (int k = 0; k < Columns; ++k) {
            RESTRIDE_UNROLL for (int at = 0; at < rows * Unit; at += gather_bytes) {
              std::byte* const to = starts[k] + r * Unit + at;
              if constexpr (Unit == SliceBlock::unit) {
                SliceBlock::move(from + at / Unit, k * Unit, to, nullptr);
              } else {
                copy_vectors<gather_bytes, gather_bytes>(to,
                                                         from[at / Unit] + k * Unit + at % Unit);
              }
            }
          }
          if (r == last_row) break;
        }
        if (c == last_column) break;
      }
    }
  });
}

// Where L1 holds a line of each row, units of 16 bytes may go a column at a time. The stores are
// then aligned and in order, and ask for their lines a little ahead. The rows are evenly spaced.
void lead_down_columns(const GatherShape& given, const std::byte* src, std::byte* dst,
                       Prefetcher& prefetcher) {
  constexpr int64_t unit = SliceBlock::unit;
  constexpr int64_t lead = ahead_bytes / 2;
  if (!prefetcher.is_idle()) return transpose_in_lines<unit>(given, src, dst, prefetcher);
  const GatherShape shape = given;
  const int64_t step = shape.src_step;
  const auto move_line = [step](const std::byte* from, std::byte* to,
                                int64_t ahead) RESTRIDE_INLINE_LAMBDA {
    prefetch(reinterpret_cast<uintptr_t>(to) + ahead);
    const std::byte* const rows[] = {from, from + step, from + 2 * step, from + 3 * step};
    RESTRIDE_UNROLL for (int i = 0; i < rows_in_step; i += SliceBlock::rows) {
      SliceBlock::move(rows + i, 0, to + i * unit, nullptr);
    }
  };
  const int64_t last = shape.rows - rows_in_step;
  const int64_t bytes = shape.rows * unit;
  for (int64_t p = 0; p < shape.planes; ++p) {
    const std::byte* column = src + shape.plane_src[p] + shape.row_src[0];
    std::byte* const plane = dst + shape.plane_dst[p];
    const int64_t to_next = to_next_plane(shape, p);
    for (int64_t c = 0; c < shape.columns; ++c, column += unit) {
      const std::byte* from = column;
      std::byte* to = plane + shape.column_dst[c];
      std::byte* const end = to + last * unit;
      // From `turn` on, the lead goes on in the next column.
      const int64_t gap =
          (c + 1 < shape.columns ? shape.column_dst[c + 1] : to_next) - shape.column_dst[c] - bytes;
      const int64_t wrapped = gap == 0 ? lead : std::min(lead, bytes) + gap;
      std::byte* const turn = to + std::max<int64_t>(0, bytes - lead);
      if (bytes_into_line(to) % gather_bytes >= unit) {
        std::memcpy(to, from, unit);
        from += step;
        to += unit;
      }
      for (; to < end; from += rows_in_step * step, to += line_bytes)
        move_line(pinned(from), to, to < turn ? lead : wrapped);
      move_line(column + last * step, end, wrapped);
    }
  }
}

// A few rows of such units take turns in one run, whose lines are asked for a little ahead.
template <int Unit>
void merge_rows(const GatherShape& given, const std::byte* src, std::byte* dst,
                Prefetcher& shared) {
  with_pace_and_rows(given, shared, [&](auto& pace, auto row_src) RESTRIDE_INLINE_LAMBDA {
    const GatherShape shape = given;
    for (int64_t p = 0; p < shape.planes; ++p) {
      const std::byte* column = src + shape.plane_src[p];
      std::byte* to = dst + shape.plane_dst[p];
      for (int64_t c = 0; c < shape.columns; ++c, column += Unit) {
        pace.advance(shape.dst_step);
        for (int64_t r = 0; r < shape.rows; ++r, to += Unit) {
          prefetch_ahead<Unit>(to);
          copy_vectors<Unit, gather_bytes>(to, column + row_src(r));
        }
      }
    }
  });
}

// Calls move(from, to) for each unit, in the destination's order. Unrolling the loop over the rows
// takes Ice Lake a twentieth longer.
template <class Move>
HWY_INLINE void for_each_unit(const GatherShape& given, const std::byte* src, std::byte* dst,
                              Prefetcher& shared, Move move) {
  with_pace_and_rows(given, shared, [&](auto& pace, auto row_src) RESTRIDE_INLINE_LAMBDA {
    const GatherShape shape = given;
    for (int64_t p = 0; p < shape.planes; ++p) {
      for (int64_t c = 0; c < shape.columns; ++c) {
        const std::byte* const column = src + shape.plane_src[p] + c * shape.unit;
        std::byte* to = dst + shape.plane_dst[p] + shape.column_dst[c];
        for (int64_t r = 0; r < shape.rows; ++r, to += shape.unit) {
          pace.advance(shape.unit);
          move(column + row_src(r), to);
        }
      }
    }
  });
}

// Other units of a vector or more.
template <int64_t Tail>
void transpose_wide_units(const GatherShape& shape, const std::byte* src, std::byte* dst,
                          Prefetcher& shared) {
  const int64_t last = shape.unit - Tail;
  const auto move = [last](const std::byte* from, std::byte* to) RESTRIDE_INLINE_LAMBDA {
    copy_unit<any_vectors, gather_bytes, Tail>(to, from, last);
  };
  for_each_unit(shape, src, dst, shared, move);
}

// Units of so many vectors of Width bytes. One of over a line asks for its place a little ahead.
template <int Vectors, int64_t Width, int64_t Tail>
void transpose_unrolled(const GatherShape& shape, const std::byte* src, std::byte* dst,
                        Prefetcher& shared) {
  const int64_t last = shape.unit - Tail;
  const auto move = [last](const std::byte* from, std::byte* to) RESTRIDE_INLINE_LAMBDA {
    if constexpr (Vectors * Width > line_bytes)
      prefetch_ahead<Vectors * Width, ahead_bytes / 2>(to);
    copy_unit<Vectors, Width, Tail>(to, from, last);
  };
  for_each_unit(shape, src, dst, shared, move);
}

// A weave takes a few rows at a time across all the columns, each with load instructions of its
// own. Their strides then never change, which is likely what Zen 5's prefetcher needs.
template <int Vectors, int64_t Width, int64_t Tail>
void weave_rows(const GatherShape& given, const std::byte* src, std::byte* dst,
                Prefetcher& prefetcher) {
  const GatherShape shape = given;
  const int64_t last = shape.unit - Tail;
  const bool is_paced = !prefetcher.is_idle();
  for (int64_t p = 0; p < shape.planes; ++p) {
    for (int64_t first = 0; first < shape.rows; first += GatherShape::woven_rows) {
      const int64_t rows = std::min(GatherShape::woven_rows, shape.rows - first);
      const int64_t* const row_src = shape.row_src + first;
      const std::byte* column = src + shape.plane_src[p];
      std::byte* const top = dst + shape.plane_dst[p] + first * shape.unit;
      for (int64_t c = 0; c < shape.columns; ++c, column += shape.unit) {
        if (is_paced) prefetcher.advance(rows * shape.unit);
        std::byte* to = top + shape.column_dst[c];
        RESTRIDE_UNROLL for (int r = 0; r < GatherShape::woven_rows; ++r, to += shape.unit) {
          copy_unit<Vectors, Width, Tail>(to, pinned(column + row_src[r]), last);
          if (r + 1 == rows) break;
        }
      }
    }
  }
}

// The largest block that fits, down to a quarter of a full one on each side.
template <class T, int Rows = block_lanes<T>, int Columns = block_lanes<T>>
GatherKernel block_gather(const GatherShape& shape) {
  if constexpr (std::min(Rows, Columns) < std::max(2, block_lanes<T> / 4)) {
    return unit_gather_for(shape);
  } else {
    if (shape.rows < Rows) return block_gather<T, Rows / 2, Columns>(shape);
    if (shape.columns < Columns) return block_gather<T, Rows, Columns / 2>(shape);
    if constexpr (Rows * Columns == 256) {
      return block_kernel<ByteBlock>(shape);
    } else {
      return block_kernel<Block<T, Rows, Columns>>(shape);
    }
  }
}

template <class T>
GatherKernel lane_gather(const GatherShape& shape) {
  if (const GatherKernel kernel = channel_gather(shape); kernel.gather != nullptr) return kernel;
  using Full = FullBlock<T>;
  if (shape.descent_columns != 0 && shape.descent_columns < Full::columns)
    return block_gather<T, block_lanes<T>, block_lanes<T> / 2>(shape);
  if (shape.rows >= Full::rows && shape.columns >= Full::columns)
    return full_block_kernel<Full>(shape);
  return block_gather<T>(shape);
}

template <class T>
GatherKernel triple_gather(const GatherShape& shape) {
  using Triples = TripleBlock<T>;
  if (shape.rows < Triples::rows || shape.columns < Triples::columns) return unit_gather_for(shape);
  return block_kernel<Triples>(shape);
}

GatherKernel usual_transposing_gather(const GatherShape& shape) {
  const auto descending = [&shape](Gather gather, int shuffles, int64_t starts) {
    GatherKernel kernel = vector_kernel(gather, shape, shuffles, starts);
    kernel.descends = true;
    return kernel;
  };
  if (shape.rows >= rows_in_step && shape.columns > 1 && shape.columns * shape.unit >= line_bytes) {
    const auto in_lines = [&](Gather gather) {
      return descending(gather, 3, shape.columns * shape.unit / line_bytes);
    };
    if (shape.unit == 16) {
#if RESTRIDE_TARGET_IS_AVX512
      // With smaller units, it is no faster than a FullBlock.
      static_assert(LineBlock<16>::rows == rows_in_step);
      GatherKernel kernel = full_block_kernel<LineBlock<16>>(shape);
#else
      GatherKernel kernel = in_lines(transpose_in_lines<16>);
#endif
      if (shape.may_lead && shape.src_step != 0 && shape.rows >= 2 * rows_in_step) {
        kernel = in_lines(lead_down_columns);
        kernel.leads = true;
      }
      return kernel;
    }
    const bool merges = shape.dst_step == shape.rows * shape.unit && shape.dst_step <= ahead_bytes;
    if (shape.unit == 32) return in_lines(merges ? merge_rows<32> : transpose_in_lines<32>);
    if (shape.unit == 64) return in_lines(merges ? merge_rows<64> : transpose_in_lines<64>);
  }
  if (shape.rows >= rows_in_step && shape.columns > 1 && shape.unit == 16) {
    return vector_kernel(shape.columns == 2 ? transpose_in_lines<16, 2> : transpose_in_lines<16, 3>,
                         shape, 3, 1);
  }
  if (shape.unit > 32 && (shape.columns > 1 || shape.unit > 64)) {
    const Gather gather = with_tail<gather_bytes>(
        shape.unit, []<int64_t Tail>() -> Gather { return transpose_wide_units<Tail>; });
    return descending(gather, 2, shape.rows * shape.columns);
  }
  if (shape.columns == 1) return unit_gather_for(shape);
  if (shape.unit == 1) return lane_gather<uint8_t>(shape);
  if (shape.unit == 2) return lane_gather<uint16_t>(shape);
  if (shape.unit == 4) return lane_gather<uint32_t>(shape);
  if (shape.unit == 8) return lane_gather<uint64_t>(shape);
  if (shape.unit == 3) return triple_gather<uint32_t>(shape);
  if (shape.unit == 6) return triple_gather<uint64_t>(shape);
  return unit_gather_for(shape);
}

template <int64_t Width, int Least, int Most>
Gather unrolled_gather(int64_t unit) {
  return with_vectors<Width, Least, Most>(unit, []<int Vectors, int64_t Tail>() -> Gather {
    return transpose_unrolled<Vectors, Width, Tail>;
  });
}

template <int64_t Width, int Least, int Most>
GatherKernel weaving_gather(const GatherShape& shape) {
  const Gather unrolled = with_vectors<Width, Least, Most>(
      shape.unit,
      []<int Vectors, int64_t Tail>() -> Gather { return weave_rows<Vectors, Width, Tail>; });
  const int64_t vectors = shape.rows * divide_up(shape.unit, Width);
  const int64_t passes = divide_up(shape.rows, GatherShape::woven_rows);
  return {.gather =
              unrolled != nullptr ? unrolled : weave_rows<any_vectors, gather_bytes, gather_bytes>,
          .shuffles = 1.5 * static_cast<double>(shape.planes * shape.columns * (vectors + passes)),
          .moves = 0,
          .starts = static_cast<double>(shape.planes * passes),
          .descends = true};
}

GatherKernel transposing_gather(const GatherShape& shape) {
  // No core with narrower vectors is known to gain from a weave.
  if constexpr (gather_bytes == 32) {
    if (shape.may_weave) {
      return shape.unit < gather_bytes ? weaving_gather<gather_bytes / 2, 2, 2>(shape)
                                       : weaving_gather<gather_bytes, 1, 8>(shape);
    }
  }
  GatherKernel kernel = usual_transposing_gather(shape);
  // It comes back to a row's line for the next column, as transpose_in_lines does not.
  const bool loses_lines = shape.unit == 32 && shape.columns > 1 && !shape.rows_stay;
  if (loses_lines) return kernel;
  // Few stores of 16 bytes cross a line, which matters most in a short unit.
  kernel.unrolled =
      shape.unit <= line_bytes
          ? unrolled_gather<SliceBlock::unit, 2, 4>(shape.unit)
          : unrolled_gather<gather_bytes, line_bytes / gather_bytes + 1, 8>(shape.unit);
  return kernel;
}
