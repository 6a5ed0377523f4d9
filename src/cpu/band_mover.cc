#include "cpu/band_mover.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "cpu/offsets.h"

namespace restride::cpu {
namespace {

int64_t whole_units(const Banding& banding, int64_t bytes) {
  return bytes >> std::countr_zero<uint64_t>(banding.unit);
}

int64_t whole_bands(const Banding& banding, int64_t rows) {
  return rows >> std::countr_zero<uint64_t>(banding.band_rows);
}

}  // namespace

BandScratch::BandScratch() {
  for (int64_t c = 0; c < Banding::most_columns; ++c) column_ring[c] = -c * ring_pitch;
}

void BandScratch::forget() {
  rows.forget();
  columns_of = nullptr;
}

void BandMover::move(const Panel& panel, bool stream, Lookahead& lookahead) {
  start_panel(panel);
  choose_kernels(stream);
  const int64_t passes = converts_first_ ? 2 : 1;
  prefetcher_ = &lookahead.prefetcher(passes * tiling_->panel_elements * tiling_->dst.size);
  const Panel& next = lookahead.peek();
  const size_t plane_loop = tiling_->banding.plane_loop;
  const Loop& plane = tiling_->loops[plane_loop];
  const int64_t planes =
      plane_loop == 0 ? 1 : panel_extent(*tiling_, plane_loop, panel.short_loops);
  for (int64_t p = 0; p < planes; ++p) {
    src_ = panel.src + p * plane.src_stride;
    dst_ = panel.dst + p * plane.dst_stride;
    if (stream && !Job::is_in_phase(panel)) {
      move_relayed(panel, next.tiling != nullptr && next.part == panel.part + 1);
    } else {
      move_shifted(panel);
    }
  }
  write_ends(end_writer_);
}

void BandMover::start_panel(const Panel& panel) {
  tiling_ = panel.tiling;
  panel_dst_ = panel.dst;
  const Banding& banding = tiling_->banding;
  part_src_ = scratch_.rows.get(*tiling_, panel.part);
  part_start_ = panel.part * banding.part_rows;
  part_end_ = std::min(banding.rows, part_start_ + banding.part_rows);
  columns_ = panel_columns(*tiling_, panel.short_loops);
  list_columns(panel);
}

void BandMover::choose_kernels(bool stream) {
  const int64_t unit = tiling_->banding.unit;
  const BandKernels* const cast = output_.has_stages() ? find_cast() : nullptr;
  const BandKernels& unscaled = cast != nullptr ? *cast : kernels_.copy_bands[unit];
  const Arithmetic* const arithmetic = output_.writers_arithmetic();
  converts_first_ = output_.has_stages() && cast == nullptr;
  operation_ = arithmetic != nullptr ? &arithmetic->scale_bands[unit] : &unscaled;
  direct_ = stream ? operation_->stream : operation_->store;
  if (arithmetic != nullptr && output_.request().beta != 0.0) {
    direct_ = arithmetic->accumulate_bands[unit];
  }
  end_gather_ = unscaled.store;
  end_writer_ = output_.writer(stream);
}

const BandKernels* BandMover::find_cast() const {
  for (const CastBands& cast : kernels_.cast_bands) {
    if (cast.kernels.store != nullptr &&
        output_.request() == Output::Request{cast.from, cast.to, 1.0, 0.0}) {
      return &cast.kernels;
    }
  }
  return nullptr;
}

void BandMover::list_columns(const Panel& panel) {
  if (scratch_.columns_of == tiling_ && scratch_.columns_short_loops == panel.short_loops) return;
  scratch_.columns_of = tiling_;
  scratch_.columns_short_loops = panel.short_loops;
  Offsets offsets(scratch_.column_dst);
  for (const uint8_t k : tiling_->by_src) {
    const TiledLoop& loop = tiling_->loops[k];
    if (loop.role != Role::column) continue;
    offsets.add_loop(panel_extent(*tiling_, k, panel.short_loops), loop.dst_stride);
  }
}

void BandMover::move_shifted(const Panel& panel) {
  const Banding& banding = tiling_->banding;
  const int64_t shift = Job::shift_of(panel);
  const int64_t first = part_start_ + shift;
  const int64_t bands = whole_bands(banding, std::min(part_end_ + shift, banding.rows) - first);
  if (bands > 0) {
    run(direct_, src_, row_src(first), bands, {0, columns_}, dst_ + first * banding.unit,
        scratch_.column_dst);
  }
  const int64_t rest = banding.rows - first - bands * banding.band_rows;
  if (part_end_ < banding.rows || rest == 0) return;
  if (shift != 0) return move_seams(panel, shift);
  const int64_t bytes = rest * banding.unit;
  move_ends({0, columns_}, src_, row_src(banding.rows - banding.band_rows), line_bytes - bytes,
            bytes, dst_ + banding.rows * banding.unit - bytes);
}

// In each group of columns, all but the last `successor` are followed by another of the group.
// Those last ones are followed by the next panel's first, unless the group's loop ends here.
void BandMover::move_seams(const Panel& panel, int64_t shift) {
  const Banding& banding = tiling_->banding;
  const int64_t head_bytes = shift * banding.unit;
  const int64_t tail_bytes = line_bytes - head_bytes;
  std::byte* const seam_dst = dst_ + banding.rows * banding.unit - tail_bytes;
  const int64_t* const last_band = row_src(banding.rows - banding.band_rows);

  const size_t loop = banding.row_loops;
  const bool joins = banding.successor != 0;
  const int64_t group =
      joins ? banding.successor * panel_extent(*tiling_, loop, panel.short_loops) : columns_;
  const int64_t edge = joins ? banding.successor : group;
  int64_t joined = !joins || (panel.last_loops >> loop & 1) != 0 ? group - edge : group;
  const bool fills_block = joined * banding.unit >= 16;
  if (!fills_block) joined = 0;
  const int64_t heads_from = joins && (panel.later_loops >> loop & 1) != 0 ? edge : 0;
  const int64_t heads_to = fills_block ? edge : group;

  for (int64_t first = 0; first < columns_; first += group) {
    if (joined > 0) {
      run(direct_, src_, last_band + shift, 1, {first, joined}, seam_dst,
          scratch_.column_dst + first);
    }
    move_ends({first + heads_from, heads_to - heads_from},
              src_ - banding.successor * banding.column_step, row_src(banding.rows), 0, head_bytes,
              dst_);
    move_ends({first + joined, group - joined}, src_, last_band, head_bytes, tail_bytes, seam_dst);
  }
}

// Lists `bytes` of one band of each column, from `skipped` bytes into the band, to be written
// later. So the ends of neighbouring planes meet, and loading them does not wait for their stores.
void BandMover::move_ends(Columns columns, const std::byte* src, const int64_t* row_src,
                          int64_t skipped, int64_t bytes, std::byte* dst) {
  const Banding& banding = tiling_->banding;
  BandScratch::Ends& ends = scratch_.ends;
  constexpr int64_t most = BandScratch::Ends::capacity / 2;
  for (; columns.count > 0; columns = {columns.first + most, columns.count - most}) {
    const int64_t count = std::min(most, columns.count);
    const bool alone = count == 1 && banding.unit >= 4 && !output_.has_stages();
    const int64_t slots = alone ? 1 : std::max(count, banding.band_rows / 4);
    const int64_t first = std::min(columns.first, columns_ - slots);
    if (end_slots_ + slots > ends.capacity) write_ends(end_writer_);
    std::byte* const ring = scratch_.ring_start() - end_slots_ * ring_pitch;
    if (alone) {
      gather_end(src + first * banding.column_step, row_src + whole_units(banding, skipped), bytes,
                 ring + skipped);
    } else {
      run(end_gather_, src, row_src, 1, {first, slots}, ring, scratch_.column_ring);
    }
    for (int64_t c = columns.first; c < columns.first + count; ++c, ++end_count_) {
      ends.src_offsets[end_count_] = skipped - (end_slots_ + c - first) * ring_pitch;
      ends.dst_offsets[end_count_] = dst - panel_dst_ + scratch_.column_dst[c];
      ends.lengths[end_count_] = bytes;
    }
    end_slots_ += slots;
  }
}

void BandMover::gather_end(const std::byte* src, const int64_t* row_src, int64_t bytes,
                           std::byte* to) const {
  const auto gather = [&]<int64_t Unit>() {
    for (int64_t r = 0; r < bytes / Unit; ++r) std::memcpy(to + r * Unit, src + row_src[r], Unit);
  };
  const int64_t unit = tiling_->banding.unit;
  unit == 4 ? gather.operator()<4>() : unit == 8 ? gather.operator()<8>() : gather.operator()<16>();
}

void BandMover::write_ends(Writer writer) {
  if (end_count_ == 0) return;
  const BandScratch::Ends& ends = scratch_.ends;
  const Output::Request& request = output_.request();
  writer({.src = scratch_.ring_start(),
          .dst = panel_dst_,
          .bytes = 0,
          .count = end_count_,
          .src_offsets = ends.src_offsets,
          .dst_offsets = ends.dst_offsets,
          .staged = true,
          .lengths = ends.lengths},
         {request.alpha.real(), request.beta.real(), *prefetcher_, output_scratch_.combiner});
  end_count_ = end_slots_ = 0;
}

// A line is written by the panel that holds the second of its two bands.
void BandMover::move_relayed(const Panel& panel, bool continues) {
  const Banding& banding = tiling_->banding;
  const int64_t end = whole_bands(banding, part_end_ + banding.band_rows - 1);
  int64_t band = whole_bands(banding, part_start_);
  if (ring_band_ == no_band) ring_band_ = band = panel.part == 0 ? 0 : band - 1;

  // Moves up to `bands`, and returns how many.
  const auto relay = [&](const int64_t* rows, int64_t bands) {
    std::byte* const ring = scratch_.ring_start() + (band - ring_band_) * line_bytes;
    if (band - ring_band_ < 2) {
      bands = 1;
      run(operation_->store, src_, rows, 1, {0, columns_}, ring, scratch_.column_ring);
      if (band == 0 && panel.part == 0) write_from_ring(0, false, 0, true);
    } else {
      run(operation_->relay, src_, rows, bands, {0, columns_}, dst_ + band * line_bytes,
          scratch_.column_dst, ring);
    }
    return bands;
  };
  for (const int64_t whole = whole_bands(banding, part_end_); band < whole;) {
    band += relay(row_src(band * banding.band_rows), whole - band);
  }
  if (band < end) {  // A short last band repeats its last row.
    int64_t rows[line_bytes];
    for (int64_t r = 0; r < banding.band_rows; ++r) {
      rows[r] = *row_src(std::min(band * banding.band_rows + r, banding.rows - 1));
    }
    relay(rows, 1);
  }

  if (continues && end - ring_band_ + Banding::most_part_bands <= BandScratch::ring_slack) return;
  const bool last = part_end_ == banding.rows;
  write_from_ring(std::max(end - 2, ring_band_) * line_bytes, true,
                  last ? banding.rows * banding.unit : (end - 1) * line_bytes, !last);
  ring_band_ = no_band;
}

// Streams bytes [from, to) of each column. Either bound may first move up to the start of a line.
void BandMover::write_from_ring(int64_t from, bool from_line, int64_t to, bool to_line) {
  BandScratch::Ends& ends = scratch_.ends;
  for (int64_t c = 0; c < columns_; ++c) {
    const std::byte* const column = dst_ + scratch_.column_dst[c];
    const int64_t skew = bytes_to_line(column);
    const int64_t start = from + (from_line ? skew : 0);
    ends.src_offsets[end_count_] = start - ring_band_ * line_bytes - c * ring_pitch;
    ends.dst_offsets[end_count_] = column + start - panel_dst_;
    ends.lengths[end_count_] = to + (to_line ? skew : 0) - start;
    if (++end_count_ == ends.capacity / 4) write_ends(kernels_.copy.stream);
  }
  write_ends(kernels_.copy.stream);
}

void BandMover::run(BandKernel kernel, const std::byte* src, const int64_t* row_src, int64_t bands,
                    Columns columns, std::byte* dst, const int64_t* column_dst, std::byte* ring) {
  const Banding& banding = tiling_->banding;
  src += columns.first * banding.column_step;
  // Wide loads that split lines cost more than starting a long row with a few narrow ones.
  int64_t aligned_from = 0;
  if (columns.count >= 8 * banding.band_rows && banding.pieces <= 1) {
    const int64_t skew = bytes_to_line(src + row_src[0]) / banding.column_step;
    aligned_from = skew == 0 || skew >= banding.band_rows / 4 ? skew : skew + banding.band_rows;
  }
  const Bands all{.src = src,
                  .row_src = row_src,
                  .count = bands,
                  .columns = columns.count,
                  .column_step = banding.column_step,
                  .width = banding.width,
                  .aligned_from = aligned_from,
                  .dst = dst,
                  .column_dst = column_dst,
                  .ring = ring,
                  .alpha = output_.request().alpha.real(),
                  .beta = output_.request().beta.real()};
  converts_first_ ? run_converted(kernel, all) : kernel(all, *prefetcher_);
}

// Converts some columns of one band at a time, and has the kernel move them from L1.
void BandMover::run_converted(BandKernel kernel, const Bands& bands) {
  const Banding& banding = tiling_->banding;
  const int64_t rows = banding.band_rows;
  std::byte* const converted = scratch_.converted[0].bytes;
  int64_t converted_rows[line_bytes];
  for (int64_t band = 0; band < bands.count; ++band) {
    const int64_t* const row_src = bands.row_src + band * rows;
    for (int64_t first = 0, count = 0; first < bands.columns; first += count) {
      count = bands.columns - first;
      if (count > BandScratch::converted_columns + 16) count = BandScratch::converted_columns;
      for (int64_t r = 0; r < rows; ++r) converted_rows[r] = r * count * banding.unit;
      for (int64_t r = 0, end = 0; r < rows; r = end) {  // Rows that touch are converted as one.
        for (end = r + 1; end < rows; ++end) {
          if (row_src[end] - row_src[end - 1] != count * bands.column_step) break;
        }
        prefetcher_->advance((end - r) * count * banding.unit);
        output_.convert(bands.src + row_src[r] + first * bands.column_step,
                        converted + converted_rows[r], (end - r) * count, output_scratch_);
      }
      const int64_t at = band * line_bytes;
      kernel({.src = converted,
              .row_src = converted_rows,
              .count = 1,
              .columns = count,
              .column_step = banding.unit,
              .width = count,
              .aligned_from = 0,
              .dst = bands.dst + at,
              .column_dst = bands.column_dst + first,
              .ring = bands.ring == nullptr ? nullptr : bands.ring + at - first * ring_pitch,
              .alpha = 1,
              .beta = 0},
             *prefetcher_);
    }
  }
}

}  // namespace restride::cpu
