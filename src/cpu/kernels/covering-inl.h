// The gathers that cover a shape with transposing blocks. The shape has one block at least, and at
// an edge the last block overlaps the one before it.
//
// Included inside the namespace of each instruction set, by simd_gathers.cc. So it has no guard and
// no includes.

// The compiler must then hold this address, in place of one for each offset from it.
template <class T>
HWY_INLINE T* pinned(T* address) {
  asm("" : "+r"(address));
  return address;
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

// Where both are evenly spaced, only the first row is looked up, and one register serves four rows.
template <class Block>
struct EvenBlocks {
  HWY_INLINE EvenBlocks(const GatherShape& shape, const std::byte* plane, int64_t row)
      : first(plane + shape.row_src[row]), src_step(shape.src_step), dst_step(shape.dst_step) {}
  HWY_INLINE void move(int64_t column, std::byte* to) const {
    const std::byte* from[Block::rows];
    const std::byte* four = first + column * Block::unit;
    RESTRIDE_UNROLL for (int i = 0; i < Block::rows; ++i) {
      if (i % 4 == 0) four = pinned(i == 0 ? four : four + 4 * src_step);
      from[i] = four + i % 4 * src_step;
    }
    int64_t column_dst[Block::columns];
    RESTRIDE_UNROLL for (int k = 0; k < Block::columns; ++k) column_dst[k] = k * dst_step;
    Block::move(from, 0, pinned(to + column * dst_step), column_dst);
  }

  const std::byte* first;
  int64_t src_step;
  int64_t dst_step;
};

template <class Block, template <class> class Blocks>
void cover_across(const GatherShape& given, const std::byte* src, std::byte* dst,
                  Prefetcher& shared) {
  with_pace(shared, [&](auto& pace) RESTRIDE_INLINE_LAMBDA {
    const GatherShape shape = given;
    const int64_t last_row = shape.rows - Block::rows;
    const int64_t last_column = shape.columns - Block::columns;
    for (int64_t p = 0; p < shape.planes; ++p) {
      const std::byte* const from = src + shape.plane_src[p];
      std::byte* const to = dst + shape.plane_dst[p];
      for (int64_t r = 0;; r = std::min(r + Block::rows, last_row)) {
        const Blocks<Block> blocks(shape, from, r);
        for (int64_t c = 0;; c = std::min(c + Block::columns, last_column)) {
          pace.advance(Block::rows * Block::columns * Block::unit);
          blocks.move(c, to + r * Block::unit);
          if (c == last_column) break;
        }
        if (r == last_row) break;
      }
    }
  });
}

// For many listed rows of a few columns, which take longer to look up than a row of blocks to move.
// It has no registers left for a prefetcher, but each column may ask for its own next lines.
template <class Block, bool Leads = false>
void cover_down(const GatherShape& given, const std::byte* src, std::byte* dst,
                Prefetcher& prefetcher) {
  if (!prefetcher.is_idle()) return cover_across<Block, ListedBlocks>(given, src, dst, prefetcher);
  const GatherShape shape = given;
  const int64_t last_row = shape.rows - Block::rows;
  const int64_t last_column = shape.columns - Block::columns;
  for (int64_t p = 0; p < shape.planes; ++p) {
    for (int64_t c = 0;; c = std::min(c + Block::columns, last_column)) {
      const std::byte* const strip = pinned(src + shape.plane_src[p] + c * Block::unit);
      int64_t column_dst[Block::columns];
      RESTRIDE_UNROLL for (int k = 0; k < Block::columns; ++k) {
        column_dst[k] = shape.plane_dst[p] + shape.column_dst[c + k];
      }
      for (int64_t r = 0;; r = std::min(r + Block::rows, last_row)) {
        const ListedBlocks<Block> blocks(shape, strip, r);
        std::byte* const to = pinned(dst + r * Block::unit);
        if constexpr (Leads) {
          RESTRIDE_UNROLL for (const int64_t column : column_dst) {
            prefetch(reinterpret_cast<uintptr_t>(to) + column + 4 * line_bytes);
          }
        }
        Block::move(blocks.from, 0, to, column_dst);
        if (r == last_row) break;
      }
      if (c == last_column) break;
    }
  }
}

template <class Block>
GatherKernel block_kernel(const GatherShape& shape) {
  const bool is_even = shape.src_step != 0 && shape.dst_step != 0;
  const bool is_tall = shape.rows > shape.columns && shape.columns <= 4 * Block::columns;
  const int64_t starts = shape.planes * ((shape.rows + Block::rows - 1) / Block::rows);
  const int64_t blocks = starts * ((shape.columns + Block::columns - 1) / Block::columns);
  return {is_even                      ? cover_across<Block, EvenBlocks>
          : is_tall && shape.rows_stay ? cover_down<Block>
                                       : cover_across<Block, ListedBlocks>,
          static_cast<double>(blocks * Block::shuffles), 0, static_cast<double>(starts)};
}
