// Moves banded panels: transposes whose lines go from registers straight to the destination.
//
// A streaming store must fill a whole aligned line, and columns seldom start one. Where all columns
// are equally far from a line's start, the bands are shifted by that many rows. The last band is
// then a *seam*, which holds the end of one column and the start of the next:
//
//     column c                        column c + 1
//     | head | band 0 | band 1 | tail | head | band 0 | ...
//                              '--- seam ----'
//
// Where they are not, bands are relayed through a ring, from which each column's lines are cut at
// its own offset. Ends that have no neighbour in the panel go through a writer.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/job.h"
#include "cpu/lookahead.h"
#include "cpu/row_table.h"

namespace restride::cpu {

/// What one thread needs for bands.
struct BandScratch {
  /// The bands by which a ring may slide before it starts again.
  static constexpr int64_t ring_slack = 2 * Banding::most_part_bands;
  /// The columns whose rows are converted at once. The last may be a block more.
  static constexpr int64_t converted_columns = 128;

  BandScratch();
  /// Drops the tables of an earlier schedule.
  void forget();
  std::byte* ring_start() { return ring[2 * Banding::most_columns].bytes; }

  RowTable rows;
  const Tiling* columns_of = nullptr;
  uint64_t columns_short_loops = 0;
  int64_t column_dst[Banding::most_columns];
  int64_t column_ring[Banding::most_columns];
  Line ring[2 * Banding::most_columns + ring_slack + 2];
  /// Parts of lines that wait in the ring for a writer.
  struct Ends {
    static constexpr int64_t capacity = 128;
    int64_t src_offsets[capacity];
    int64_t dst_offsets[capacity];
    int64_t lengths[capacity];
  } ends;
  Line converted[converted_columns + 16];
};

class BandMover {
 public:
  BandMover(const Kernels& kernels, const Output& output, OutputScratch& output_scratch,
            BandScratch& scratch)
      : kernels_(kernels), output_(output), output_scratch_(output_scratch), scratch_(scratch) {}

  /// Moves the current panel of `lookahead`.
  void move(const Panel& panel, bool stream, Lookahead& lookahead);

 private:
  // Columns [first, first + count) of the panel.
  struct Columns {
    int64_t first;
    int64_t count;
  };

  void start_panel(const Panel& panel);
  void choose_kernels(bool stream);
  const BandKernels* find_cast() const;
  void list_columns(const Panel& panel);
  void move_shifted(const Panel& panel);
  void move_seams(const Panel& panel, int64_t shift);
  void move_ends(Columns columns, const std::byte* src, const int64_t* row_src, int64_t skipped,
                 int64_t bytes, std::byte* dst);
  void gather_end(const std::byte* src, const int64_t* row_src, int64_t bytes, std::byte* to) const;
  void write_ends(Writer writer);
  void move_relayed(const Panel& panel, bool continues);
  void write_from_ring(int64_t from, bool from_line, int64_t to, bool to_line);
  void run(BandKernel kernel, const std::byte* src, const int64_t* row_src, int64_t bands,
           Columns columns, std::byte* dst, const int64_t* column_dst, std::byte* ring = nullptr);
  void run_converted(BandKernel kernel, const Bands& bands);
  const int64_t* row_src(int64_t row) const { return part_src_ + (row - part_start_); }

  const Kernels& kernels_;
  const Output& output_;
  OutputScratch& output_scratch_;
  BandScratch& scratch_;

  // Of the current panel, and its current plane.
  const Tiling* tiling_ = nullptr;
  Prefetcher* prefetcher_ = nullptr;
  const BandKernels* operation_ = nullptr;
  BandKernel direct_ = nullptr;
  BandKernel end_gather_ = nullptr;
  bool converts_first_ = false;
  Writer end_writer_ = nullptr;
  const int64_t* part_src_ = nullptr;
  int64_t part_start_ = 0;
  int64_t part_end_ = 0;
  int64_t columns_ = 0;
  const std::byte* src_ = nullptr;
  std::byte* dst_ = nullptr;
  std::byte* panel_dst_ = nullptr;
  int64_t end_count_ = 0;
  int64_t end_slots_ = 0;  // The places in the ring that ends take.
  // The band at the ring's start, while the ring holds bands that the next panel continues.
  static constexpr int64_t no_band = -1;
  int64_t ring_band_ = no_band;
};

}  // namespace restride::cpu
