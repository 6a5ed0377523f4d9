// What Bands does for one tile in a run: it lists the footprint, and moves it.
#include <bit>

#include "cpu/memory/move_bytes.h"
#include "cpu/methods/bands.h"

namespace restride::cpu {

// Whole lines' worth, which may run past the last row.
Range Bands::gathered_rows(const Tile& tile, const Matrix::Place& place) const {
  const auto [first, end] = place.rows;
  if (relays_) {
    if (hands_on(tile, place)) return place.rows;
    return {first,
            end < matrix_.rows() ? end + line_rows_ : divide_up(end, line_rows_) * line_rows_};
  }
  const int64_t shift = bytes_to_line(place.dst) >> std::countr_zero<uint64_t>(matrix_.dst_unit);
  return {first + shift, end + shift};
}

int64_t Bands::footprint(const Tile& tile, Workspace& workspace) const {
  const Matrix::Place place = matrix_.place_of(tile);
  const Range rows = gathered_rows(tile, place);
  const bool is_top = place.rows.first == 0;
  const int64_t top = is_top ? 0 : rows.first;
  matrix_.fetch(place, {top, std::min(rows.end, matrix_.rows())}, place.columns, workspace);
  if (rows.end > matrix_.rows()) {
    const auto [first, end] = place.columns;
    const int64_t wrap = relays_ ? 0 : succession_.distance;
    const Range successors{std::max(first + wrap, is_top ? end : 0),
                           std::min(end + wrap, matrix_.columns())};
    if (successors.size() > 0) {
      matrix_.fetch(place, {0, rows.end - matrix_.rows()}, successors, workspace);
    }
    // Or else the tile before had the rows of the link.
    if (!place.starts_deck && !tile.follows) {
      workspace.footprint.add(place.src, link_rows_ + rows.first, line_rows_ - rows.first,
                              matrix_.column_step);
    }
  }
  matrix_.fetch_dst(place, {top, rows.end}, streams_, workspace);
  const bool empties_ring = relays_ && !hands_on(tile, place);
  const int64_t columns = place.depth * place.columns.size();
  return (rows.size() + (empties_ring ? line_rows_ : 0)) * columns * matrix_.dst_unit;
}

// The moving of one tile.
class Bands::Pass {
 public:
  Pass(const Bands& bands, const Tile& tile, Workspace& workspace)
      : bands_(bands),
        matrix_(bands.matrix_),
        workspace_(workspace),
        alpha_(workspace.epilogue.request().alpha.real()),
        beta_(workspace.epilogue.request().beta.real()),
        kernels_(*(alpha_ == 1 && beta_ == 0 ? bands.plain_kernels_ : bands.scaling_kernels_)),
        keeps_bits_(!bands.converts_ && alpha_ == 1 && beta_ == 0),
        place_(matrix_.place_of(tile)),
        rows_(bands.gathered_rows(tile, place_)),
        // A loose head lies before the first band.
        listed_row_(place_.rows.first == 0 ? 0 : rows_.first),
        row_src_(matrix_.list_rows({listed_row_, rows_.end}, workspace).data()),
        starts_(matrix_.list_columns(place_, workspace)),
        buffer_(workspace.buffer + bands.buffered_columns() * ring_pitch) {}

  void move() const {
    if (matrix_.deck_length() > 1) return move_deck();
    const auto [first, end] = place_.columns;
    if (!has_seam() && listed_row_ == rows_.first) return move(rows_, place_.columns, end);
    const int64_t period = bands_.succession_.period;
    int64_t start = first < period ? 0 : first - first % period;
    Range rows = rows_;
    if (start + period < end) {  // The groups would cut the bands short, so they get only the seam.
      rows.first = rows.end - (has_seam() ? bands_.line_rows_ : 0);
      move({rows_.first, rows.first}, place_.columns, end);
    }
    for (; start < end; start += period) move_group(rows, {start, start + period});
  }

  // In a new ring, the first two lines of each column only fill it. At its end, a writer takes the
  // last two from there.
  void relay(const Tile& tile) const {
    const Range columns = place_.columns;
    const int64_t unit = matrix_.dst_unit;
    const int64_t top = rows_.first * unit;
    const int64_t into_lap = rows_.first % bands_.lap_rows_;
    std::byte* const ring = buffer_ + into_lap * unit;
    Range rest = rows_;
    if (!tile.follows || into_lap == 0) {
      rest.first += 2 * bands_.line_rows_;
      store({rows_.first, rest.first}, columns, ring);
      if (rows_.first == 0) write(ring, columns, 0, 0, false, true);
    }

    Band band = band_of(rest, columns);
    band.ring = ring + (rest.first - rows_.first) * unit;
    kernels_.relay(band, workspace_.prefetcher);
    if (bands_.hands_on(tile, place_)) return;

    const int64_t done = rows_.size() * unit - ring_pitch;
    write(ring + done, columns, top + done, place_.rows.size() * unit - done, true,
          place_.rows.end < matrix_.rows());
  }

 private:
  bool has_seam() const { return rows_.end > matrix_.rows(); }
  int64_t shift() const { return rows_.first - place_.rows.first; }
  int64_t head_bytes() const { return shift() * matrix_.dst_unit; }

  [[gnu::always_inline]] Band band_of(Range rows, Range columns) const {
    return {.src = place_.src + columns.first * matrix_.column_step,
            .row_src = row_src_ + (rows.first - listed_row_),
            .rows = rows.size(),
            .columns = columns.size(),
            .column_step = matrix_.column_step,
            .strip_columns = bands_.strip_columns_,
            .lead_columns = matrix_.lead_columns(place_, columns.first, bands_.strip_columns_),
            .last_columns = columns.size(),
            .in_stacks = bands_.in_stacks_,
            .dst = starts_.base + rows.first * matrix_.dst_unit,
            .column_dst = starts_.offsets + (columns.first - place_.columns.first),
            .ring = nullptr,
            .scratch = std::end(workspace_.buffer) - Band::scratch_bytes(bands_.in_stacks_),
            .alpha = alpha_,
            .beta = beta_};
  }

  // Columns from `loose` on do not get their last line.
  void move(Range rows, Range columns, int64_t loose) const {
    if (rows.size() == 0) return;
    Band band = band_of(rows, columns);
    band.last_columns = loose - columns.first;
    move(band);
  }

  void move(const Band& band) const {
    const auto kernel = bands_.streams_ ? kernels_.stream
                        : beta_ == 0    ? kernels_.store
                                        : kernels_.accumulate;
    kernel(band, workspace_.prefetcher);
  }

  void move_group(Range rows, Range group) const {
    const int64_t distance = bands_.succession_.distance;
    const Range columns = place_.columns & group;
    const Range heads = columns & Range{0, listed_row_ == 0 ? group.first + distance : 0};
    const Range tails = columns & Range{group.end - (has_seam() ? distance : 0), group.end};
    const bool holds_heads = heads.size() > 0 && hold_heads(heads);
    const bool holds_tails = tails.size() > 0 && hold_tails(tails);
    move(rows, columns, tails.first);
    if (holds_heads) write_heads(heads);
    if (holds_tails) write_tails(tails);
  }

  Pass last_matrix() const {
    Pass last = *this;
    last.place_.src += (place_.depth - 1) * matrix_.deck_loop().src_stride;
    last.starts_.base += (place_.depth - 1) * matrix_.deck_loop().dst_stride;
    return last;
  }

  // Links look back, to a matrix that the cache has.
  void move_deck() const {
    const auto [_, src_step, dst_step] = matrix_.deck_loop();
    const Range head{0, 1};
    const Range tail{matrix_.columns() - 1, matrix_.columns()};
    const bool holds_head = has_seam() && place_.starts_deck && hold_heads(head);
    const bool holds_tail = has_seam() && place_.ends_deck && last_matrix().hold_tails(tail);

    Band band = band_of(rows_, place_.columns);
    band.last_columns -= has_seam();
    Band link = band_of({shift(), shift() + bands_.line_rows_}, head);
    link.row_src = bands_.link_rows_ + shift();
    for (int64_t i = 0; i < place_.depth; ++i) {
      band.src = link.src = place_.src + i * src_step;
      band.dst = starts_.base + i * dst_step + head_bytes();
      if (has_seam() && (i > 0 || !place_.starts_deck)) {
        link.dst = band.dst - line_bytes;
        move(link);
      }
      move(band);
    }
    if (holds_head) write_heads(head);
    if (holds_tail) last_matrix().write_tails(tail);
  }

  // Loose ends go to the buffer first, so that they have arrived when the writer loads them. These
  // two return false if there was no need, and the ends are written.
  bool hold_heads(Range columns) const {
    if (copy_lone_end({0, shift()}, columns, 0)) return false;
    store({0, bands_.line_rows_}, columns, buffer_);
    return true;
  }
  bool hold_tails(Range columns) const {
    const Range line{matrix_.rows() - bands_.line_rows_, matrix_.rows()};
    if (copy_lone_end({line.first + shift(), line.end}, columns, line.end)) return false;
    store(line, columns, buffer_ + line_bytes);
    return true;
  }
  void write_heads(Range columns) const { write(buffer_, columns, 0, head_bytes(), false, true); }
  void write_tails(Range columns) const {
    const int64_t bytes = line_bytes - head_bytes();
    write(buffer_ + 2 * line_bytes - bytes, columns, matrix_.rows() * matrix_.dst_unit - bytes,
          bytes, true, false);
  }

  // A plain copy's first and last line get ordinary stores anyway, and one column's part of them is
  // quickest to move unit by unit. Returns false, with nothing done, for any other loose ends.
  bool copy_lone_end(Range rows, Range columns, int64_t joint_row) const {
    if (columns.size() > 1 || !keeps_bits_) return false;
    const int64_t unit = matrix_.dst_unit;
    std::byte* const dst = starts_.base + starts_.offsets[columns.first - place_.columns.first];
    if (bands_.streams_ && !workspace_.joints.is_bound(dst + joint_row * unit)) return false;
    const std::byte* const src = place_.src + columns.first * matrix_.column_step;
    const int64_t* row_src = row_src_ + (rows.first - listed_row_);
    for (int64_t at = rows.first * unit; at < rows.end * unit; at += unit) {
      move_few_bytes(dst + at, src + *row_src++, unit);
    }
    return true;
  }

  void store(Range rows, Range columns, std::byte* buffer) const {
    Band band = band_of(rows, columns);
    // A kernel cannot read back past the matrix's first column.
    band.columns = std::max(columns.end, bands_.block_columns_) - columns.first;
    band.last_columns = band.columns;
    band.dst = buffer;
    band.column_dst = bands_.buffer_offsets_;
    kernels_.store(band, workspace_.prefetcher);
  }

  // Writes `bytes` of each column from the buffer, `at` so many bytes down it.
  void write(const std::byte* buffer, Range columns, int64_t at, int64_t bytes, bool starts_at_line,
             bool ends_at_line) const {
    (beta_ == 0 ? bands_.copy_ : bands_.accumulate_)(
        {buffer, starts_.base + at, bytes, columns.size(), bands_.buffer_offsets_,
         starts_.offsets + (columns.first - place_.columns.first), starts_at_line, ends_at_line},
        {1, beta_, workspace_.prefetcher, &workspace_.joints});
  }

  const Bands& bands_;
  const Matrix& matrix_;
  Workspace& workspace_;
  double alpha_;
  double beta_;
  const BandKernels& kernels_;
  bool keeps_bits_;
  Matrix::Place place_;
  Range rows_;
  int64_t listed_row_;  // The one that row_src_ starts with.
  const int64_t* row_src_;
  Matrix::Starts starts_;
  std::byte* buffer_;  // Of the first column. The others lie before it.
};

void Bands::run(const Tile& tile, Workspace& workspace) const {
  const Pass pass(*this, tile, workspace);
  relays_ ? pass.relay(tile) : pass.move();
}

}  // namespace restride::cpu
