// The gathers that cover a shape with transposing blocks. The shape has one block at least, and at
// an edge the last block overlaps the one before it.
//
// Included inside the namespace of each instruction set, by simd_gathers.cc. So it has no guard and
// no includes.

// The compiler must then hold this address, in place of one for each offset from it.
template <class Address>
HWY_INLINE Address pinned(Address address) {
  asm("" : "+r"(address));
  return address;
}

// One register serves four rows.
template <int Rows>
HWY_INLINE void space_evenly(const std::byte* (&rows)[Rows], const std::byte* four, int64_t step) {
  RESTRIDE_UNROLL for (int i = 0; i < Rows; ++i) {
    if (i % 4 == 0) four = pinned(i == 0 ? four : four + 4 * step);
    rows[i] = four + i % 4 * step;
  }
}

// A row of blocks, whose rows and columns are in the shape's tables.
template <class Block>
struct ListedBlocks {
  HWY_INLINE ListedBlocks(const GatherShape& shape, const std::byte* plane, int64_t row)
      : column_dst(shape.column_dst) {
    RESTRIDE_UNROLL for (int i = 0; i < Block::rows; ++i) from[i] = plane + shape.row_src[row + i];
  }
  HWY_INLINE void move(int64_t column, std::byte* to) const {
    Block::move(from, column * Block::unit, to, column_dst + column);
  }

  const std::byte* from[Block::rows];
  const int64_t* column_dst;
};

// Where both are evenly spaced, only the first row is looked up.
template <class Block>
struct EvenBlocks {
  HWY_INLINE EvenBlocks(const GatherShape& shape, const std::byte* plane, int64_t row)
      : first(plane + shape.row_src[row]), src_step(shape.src_step), dst_step(shape.dst_step) {}
  HWY_INLINE void move(int64_t column, std::byte* to) const {
    const std::byte* from[Block::rows];
    space_evenly(from, first + column * Block::unit, src_step);
    int64_t column_dst[Block::columns];
    RESTRIDE_UNROLL for (int k = 0; k < Block::columns; ++k) column_dst[k] = k * dst_step;
    Block::move(from, 0, pinned(to + column * dst_step), column_dst);
  }

  const std::byte* first;
  int64_t src_step;
  int64_t dst_step;
};

// One row of blocks, from row `r` on.
template <class Block, template <class> class Blocks>
HWY_INLINE void cross(const GatherShape& shape, const std::byte* src, std::byte* dst, int64_t r,
                      auto& pace) {
  const Blocks<Block> blocks(shape, src, r);
  const int64_t last_column = shape.columns - Block::columns;
  for (int64_t c = 0;; c = std::min(c + Block::columns, last_column)) {
    pace.advance(Block::rows * Block::columns * Block::unit);
    blocks.move(c, dst + r * Block::unit);
    if (c == last_column) break;
  }
}

// The last rows may have lower blocks.
template <class Block, template <class> class Blocks, class Last = Block>
void cover_across(const GatherShape& given, const std::byte* src, std::byte* dst,
                  Prefetcher& shared) {
  with_pace(shared, [&](auto& pace) RESTRIDE_INLINE_LAMBDA {
    const GatherShape shape = given;
    const int64_t last_row = shape.rows - Last::rows;
    for (int64_t p = 0; p < shape.planes; ++p) {
      const std::byte* const from = src + shape.plane_src[p];
      std::byte* const to = dst + shape.plane_dst[p];
      for (int64_t r = 0;; r = std::min(r + Block::rows, last_row)) {
        std::is_same_v<Last, Block> || r < last_row ? cross<Block, Blocks>(shape, from, to, r, pace)
                                                    : cross<Last, Blocks>(shape, from, to, r, pace);
        if (r == last_row) break;
      }
    }
  });
}

// Those are the lowest that have the rest, down to a quarter of the rows, or to stores of a word.
// That is up to a third faster than going far back over the rows before.
template <class Whole, template <class> class Blocks, class Last = Whole>
Gather across_gather(int64_t rows) {
  constexpr int half = Last::rows / 2;
  if constexpr (8 % Last::unit == 0 && 4 * half >= Whole::rows && half * Last::unit >= 4) {
    using Lower = Block<hwy::UnsignedFromSize<Last::unit>, half, Last::columns>;
    if ((rows - 1) % Whole::rows < half) return across_gather<Whole, Blocks, Lower>(rows);
  }
  return cover_across<Whole, Blocks, Last>;
}

// The columns of one block, down all the rows. Each block first calls lead(to) with its place.
template <class Block, bool HasEvenRows, class Lead>
HWY_INLINE void descend(const GatherShape& shape, const std::byte* src, std::byte* dst,
                        const int64_t* column_dst, Lead lead) {
  const auto move = [&](int64_t r) RESTRIDE_INLINE_LAMBDA {
    std::byte* const to = pinned(dst + r * Block::unit);
    lead(to);
    const std::byte* from[Block::rows];
    if constexpr (HasEvenRows) {
      space_evenly(from, src + r * shape.src_step, shape.src_step);
    } else {
      RESTRIDE_UNROLL for (int i = 0; i < Block::rows; ++i) from[i] = src + shape.row_src[r + i];
    }
    Block::move(from, 0, to, column_dst);
  };
  const int64_t last_row = shape.rows - Block::rows;
  for (int64_t r = 0; r < last_row; r += Block::rows) move(r);
  move(last_row);
}

// Where the shape asks for it; and for many listed rows of a few columns, which take longer to look
// up than a row of blocks to move. It has no registers left for a prefetcher, so that is told of a
// whole descent at once.
template <class Block>
void cover_down(const GatherShape& given, const std::byte* src, std::byte* dst,
                Prefetcher& prefetcher) {
  const bool is_paced = !prefetcher.is_idle();
  if (is_paced && given.descent_columns == 0) {
    return cover_across<Block, ListedBlocks>(given, src, dst, prefetcher);
  }
  const GatherShape shape = given;
  const int64_t last_column = shape.columns - Block::columns;
  for (int64_t p = 0; p < shape.planes; ++p) {
    for (int64_t c = 0;; c = std::min(c + Block::columns, last_column)) {
      if (is_paced) prefetcher.advance(shape.rows * Block::columns * Block::unit);
      const std::byte* const strip = pinned(src + shape.plane_src[p] + c * Block::unit);
      int64_t column_dst[Block::columns];
      RESTRIDE_UNROLL for (int k = 0; k < Block::columns; ++k) {
        column_dst[k] = shape.plane_dst[p] + shape.column_dst[c + k];
      }
      descend<Block, false>(shape, strip, dst, column_dst, [](std::byte*) {});
      if (c == last_column) break;
    }
  }
}

// Stores that go across many columns miss L1 one by one. Here they go down a few, and each block
// asks for its place in later columns, which may be those of the next plane or strip.
template <class Block, bool HasEvenRows, bool HasEvenColumns, bool IsPaced = false>
HWY_NOINLINE void lead_down(const GatherShape& given, const std::byte* src, std::byte* dst,
                            Prefetcher& prefetcher) {
  if (!IsPaced && !prefetcher.is_idle()) {
    return lead_down<Block, HasEvenRows, HasEvenColumns, true>(given, src, dst, prefetcher);
  }
  const GatherShape shape = given;
  const int64_t last_column = shape.columns - Block::columns;
  const int64_t lead =
      std::clamp<int64_t>(ahead_bytes / Block::unit / shape.rows, Block::columns, shape.columns);
  if constexpr (HasEvenRows) src += shape.row_src[0];
  for (int64_t p = 0; p < shape.planes; ++p) {
    const std::byte* const from = src + shape.plane_src[p];
    std::byte* const plane = dst + shape.plane_dst[p];
    const int64_t to_next = to_next_plane(shape, p);
    for (int64_t c = 0;; c = std::min(c + Block::columns, last_column)) {
      const bool wraps = c + lead >= shape.columns;
      const int64_t later = std::min(c + lead - (wraps ? shape.columns : 0), last_column);
      const int64_t shift =
          (wraps ? to_next : 0) + (HasEvenColumns ? (later - c) * shape.dst_step : 0);
      int64_t column_dst[Block::columns];
      RESTRIDE_UNROLL for (int k = 0; k < Block::columns; ++k) {
        column_dst[k] = HasEvenColumns ? k * shape.dst_step : shape.column_dst[c + k];
      }
      const auto fetch = [&](std::byte* to) RESTRIDE_INLINE_LAMBDA {
        if (IsPaced) prefetcher.advance(Block::rows * Block::columns * Block::unit);
        const uintptr_t ahead = pinned(reinterpret_cast<uintptr_t>(to) + shift);
        // Listed ones are read each time, since there are no registers left for them.
        const int64_t* const offsets =
            HasEvenColumns ? column_dst : pinned(shape.column_dst + later);
        RESTRIDE_UNROLL for (int k = 0; k < Block::columns; ++k) prefetch(ahead + offsets[k]);
      };
      descend<Block, HasEvenRows>(shape, from + c * Block::unit,
                                  plane + (HasEvenColumns ? c * shape.dst_step : 0), column_dst,
                                  fetch);
      if (c == last_column) break;
    }
  }
}

template <class Block>
GatherKernel block_kernel(const GatherShape& shape) {
  const bool is_even = shape.src_step != 0 && shape.dst_step != 0;
  const bool is_tall = shape.rows > shape.columns && shape.columns <= 4 * Block::columns;
  const int64_t starts = shape.planes * divide_up(shape.rows, Block::rows);
  const int64_t across = divide_up(shape.columns, Block::columns);
  const int64_t blocks = starts * across;
  if (shape.descent_columns != 0 && across > 1) {
    return {cover_down<Block>, static_cast<double>(blocks * Block::shuffles), 0,
            static_cast<double>(shape.planes * across), true};
  }
  return {is_even                      ? across_gather<Block, EvenBlocks>(shape.rows)
          : is_tall && shape.rows_stay ? cover_down<Block>
                                       : across_gather<Block, ListedBlocks>(shape.rows),
          static_cast<double>(blocks * Block::shuffles), 0, static_cast<double>(starts)};
}

// The same for one of the largest blocks. Shorter columns are written nearly in order anyway.
template <class Block>
GatherKernel full_block_kernel(const GatherShape& shape) {
  constexpr int64_t least_led_bytes = Block::unit < 8 ? 96 : 64;
  GatherKernel kernel = block_kernel<Block>(shape);
  if (!shape.may_lead || shape.rows * Block::unit <= least_led_bytes) return kernel;
  constexpr Gather gathers[2][2] = {{lead_down<Block, false, false>, lead_down<Block, false, true>},
                                    {lead_down<Block, true, false>, lead_down<Block, true, true>}};
  kernel.gather = gathers[shape.src_step != 0][shape.dst_step != 0];
  kernel.starts = static_cast<double>(shape.planes * divide_up(shape.columns, Block::columns));
  kernel.descends = kernel.leads = true;
  return kernel;
}
