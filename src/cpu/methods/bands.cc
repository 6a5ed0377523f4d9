// Moves a Matrix with no buffer: one loop takes a line for each column from registers to memory.
//
// A streaming store must fill a whole aligned line, and columns seldom start one. But where they
// are whole lines long, all are equally far from a line's start, and the rows are shifted by that
// much. What is then left at the two ends of each column makes one more line's worth, the *seam*:
//
//     column c                        column c + 1
//     | head | band 0 | band 1 | tail | head | band 0 | ...
//                              '--- a line --'
//
// Where they are not, each line is *relayed*: it waits in a ring, from which the column's lines are
// cut at its own offset. A tile then gathers a band more than it has, to finish its last lines.
#include <bit>

#include "cpu/methods/matrix.h"
#include "cpu/methods/offsets.h"
#include "cpu/methods/table.h"

namespace restride::cpu {
namespace {

// The kernels for what a run does to the values; null if they have no part in it.
const BandKernels* kernels_for(const Kernels& kernels, Element src, Element dst, int64_t unit,
                               std::complex<double> alpha) {
  const bool scales = alpha != 1.0;
  const bool is_ordinary = src == Element(src.dtype) && dst == Element(dst.dtype);
  if (alpha.imag() != 0 || !(is_ordinary || (src == dst && !scales))) return nullptr;
  return kernels.streaming.bands_for(src.dtype, dst.dtype, unit, scales);
}

class Bands final : public Candidate {
 public:
  Bands(const Problem& problem, const Matrix& matrix, const Size& size)
      : kernels_(problem.kernels),
        matrix_(matrix),
        line_rows_(line_bytes / matrix.dst_unit),
        successor_(matrix.successor()),
        relays_(!matrix.is_in_phase() || matrix.rows() % line_rows_ != 0) {
    // A strip is a band as wide as the tile, or else a few columns that go down all of it.
    const bool goes_down = size.band_bytes != 0 && !relays_;
    const int64_t least_columns = matrix.src_unit == 16 ? 1 : 32 / matrix.src_unit;
    const int64_t line_columns = divide_up(line_bytes, matrix.column_step);
    // Tiles are as high as a strip of 16 columns. The last may have half of that, and needs 2
    // bands.
    const int64_t bands = std::clamp<int64_t>(size.strip_bytes / (16 * line_bytes), 4,
                                              Matrix::most_tile_rows / 2 / line_rows_);
    matrix_.cut(size, bands * line_rows_, 2 * line_columns);
    strip_rows_ = goes_down ? matrix_.row_cut().longest() : line_rows_;
    strip_columns_ = goes_down ? std::max(least_columns, size.band_bytes / matrix.column_step)
                               : matrix_.column_cut().longest();
    tile_count_ = matrix_.tile_count();
  }

  bool fits_buffer() const {
    const int64_t lines = matrix_.row_cut().longest() / line_rows_ + 2;
    return (matrix_.column_cut().longest() + 1) * pitch() + lines * line_bytes <=
           Workspace::buffer_bytes - Band::scratch_bytes;
  }

  Traffic traffic(const Problem& problem) const override;
  std::string describe() const override { return matrix_.describe(strip_rows_, strip_columns_); }
  int64_t dst_alignment() const override { return relays_ ? 1 : matrix_.dst_unit; }

  const Candidate* prepare(const Problem&, Arena& arena) override {
    const int64_t columns = matrix_.column_cut().longest();
    Offsets offsets(arena.array<int64_t>(columns));
    offsets.add_loop(columns, relays_ ? -ring_pitch : line_bytes);
    buffer_offsets_ = offsets.data();
    return this;
  }

  int64_t footprint(const Tile& tile, Workspace& workspace) const override {
    const Matrix::Place place = matrix_.place_of(tile);
    const Range rows = gathered_rows(place);
    matrix_.fetch_rows(place, rows, workspace);
    return (rows.size() + (relays_ ? line_rows_ : 0)) * place.columns.size() * matrix_.dst_unit;
  }

  void run(const Tile& tile, Workspace& workspace) const override {
    const Epilogue::Request& request = workspace.epilogue.request();
    const BandKernels& kernels =
        *kernels_for(kernels_, request.src, request.dst, matrix_.dst_unit, request.alpha);
    const Matrix::Place place = matrix_.place_of(tile);
    const Range rows = gathered_rows(place);
    const Band whole{.src = place.src,
                     .row_src = matrix_.list_rows(rows, workspace).data(),
                     .rows = rows.size(),
                     .columns = place.columns.size(),
                     .column_step = matrix_.column_step,
                     .dst = place.dst + rows.first * matrix_.dst_unit,
                     .column_dst = matrix_.list_columns(place.columns, workspace).data(),
                     .ring = nullptr,
                     .scratch = std::end(workspace.buffer) - Band::scratch_bytes,
                     .alpha = request.alpha.real()};
    relays_ ? relay(whole, place, kernels, workspace) : stream(whole, place, kernels, workspace);
  }

 private:
  int64_t pitch() const { return relays_ ? ring_pitch : line_bytes; }

  // Whole lines' worth. Past the last row come the first ones again.
  Range gathered_rows(const Matrix::Place& place) const {
    const auto [first, end] = place.rows;
    if (relays_) {
      return {first,
              end < matrix_.rows() ? end + line_rows_ : divide_up(end, line_rows_) * line_rows_};
    }
    const int64_t shift = bytes_to_line(place.dst) / matrix_.dst_unit;
    return {first + shift, end + shift};
  }

  // Some rows of a band, into the buffer.
  Band buffered(Band band, Range rows, std::byte* buffer) const {
    band.row_src += rows.first;
    band.rows = rows.size();
    band.dst = buffer;
    band.column_dst = buffer_offsets_;
    return band;
  }

  void stream(Band whole, const Matrix::Place& place, const BandKernels& kernels,
              Workspace& workspace) const;
  void relay(Band whole, const Matrix::Place& place, const BandKernels& kernels,
             Workspace& workspace) const;

  const Kernels& kernels_;
  Matrix matrix_;
  int64_t line_rows_;
  int64_t successor_;
  bool relays_;
  int64_t strip_rows_;
  int64_t strip_columns_;
  const int64_t* buffer_offsets_ = nullptr;
};

void Bands::stream(Band whole, const Matrix::Place& place, const BandKernels& kernels,
                   Workspace& workspace) const {
  const bool has_seam = gathered_rows(place).end > matrix_.rows();
  if (has_seam) whole.rows -= line_rows_;
  const Cut across(whole.columns, strip_columns_);
  for (int64_t j = 0; j < across.count; ++j) {
    Band strip = whole;
    strip.src += across.start(j) * whole.column_step;
    strip.column_dst += across.start(j);
    strip.columns = across.start(j + 1) - across.start(j);
    kernels.stream(strip, workspace.prefetcher);
  }
  if (!has_seam) return;

  std::byte* const seams = workspace.buffer + line_bytes;
  kernels.store(buffered(whole, {whole.rows, whole.rows + line_rows_}, seams),
                workspace.prefetcher);
  kernels_.streaming.join_seams(
      {seams, whole.columns, place.dst, whole.column_dst, matrix_.rows() * matrix_.dst_unit,
       successor_ == 0 ? whole.columns : successor_},
      workspace.joints);
}

// The first two lines of each column only fill the ring, and a writer takes the last two from
// there.
void Bands::relay(Band whole, const Matrix::Place& place, const BandKernels& kernels,
                  Workspace& workspace) const {
  std::byte* const ring = workspace.buffer + whole.columns * ring_pitch;
  const auto write = [&](int64_t from, int64_t bytes, bool starts_at_line, bool ends_at_line) {
    kernels_.streaming.copy({ring + from, whole.dst + from, bytes, whole.columns, buffer_offsets_,
                             whole.column_dst, starts_at_line, ends_at_line},
                            {1, 0, workspace.prefetcher, &workspace.joints});
  };
  kernels.store(buffered(whole, {0, 2 * line_rows_}, ring), workspace.prefetcher);
  if (place.rows.first == 0) write(0, 0, false, true);

  Band rest = whole;
  rest.row_src += 2 * line_rows_;
  rest.rows -= 2 * line_rows_;
  rest.dst += ring_pitch;
  rest.ring = ring + ring_pitch;
  kernels.relay(rest, workspace.prefetcher);

  const int64_t done = rest.rows * matrix_.dst_unit;
  write(done, place.rows.size() * matrix_.dst_unit - done, true, place.rows.end < matrix_.rows());
}

Traffic Bands::traffic(const Problem& problem) const {
  const Machine& machine = problem.tuning.machine;
  Traffic traffic = matrix_.traffic(machine, strip_rows_, strip_columns_, 0);
  const double overlap =
      relays_ ? 1 + static_cast<double>(line_rows_) / matrix_.row_cut().usual() : 1;
  traffic.src.runs *= overlap;
  traffic.src.lines *= overlap;
  traffic.relayed_lines = relays_ ? traffic.dst.strip_lines * overlap : 0;
  const double lines = traffic.dst.strip_lines;
  // Each round of a transpose shuffles every vector of the source.
  traffic.shuffles = lines * 2 * matrix_.src_unit / matrix_.dst_unit *
                     std::bit_width<uint64_t>(16 / matrix_.src_unit);
  traffic.starts = lines / std::min(strip_columns_, matrix_.column_cut().usual());
  const int64_t slices = matrix_.column_step / matrix_.src_unit;
  traffic.src.l1_crowding = matrix_.row_crowding(machine.l1, divide_up(line_rows_, slices));
  traffic.band_columns = std::min(strip_columns_, matrix_.column_cut().usual());
  traffic.seams = relays_ ? 0 : traffic.joints;
  traffic.lost_joints = traffic.joints * matrix_.lost_share(!relays_);
  if (successor_ != 0 && !relays_) {  // Seams meet at once, if both columns are in one tile.
    traffic.joints *= std::min(1.0, static_cast<double>(successor_) / matrix_.column_cut().usual());
  }
  traffic.joints = std::max(traffic.joints, traffic.lost_joints);
  return traffic;
}

Offer plan_bands(const Problem& problem, const Size& size, Arena& arena) {
  const Nest& nest = problem.nest;
  if (!problem.kernels.can_stream()) return "it needs vector instructions";
  // Rows that are contiguous on both sides move as one unit, or as several of 16 bytes.
  const int64_t row_bytes = nest.unit_length() * nest.dst.size;
  const bool has_slices = row_bytes > 16 && row_bytes % 16 == 0 && nest.src == nest.dst;
  const Matrix matrix(nest, has_slices ? row_bytes / 16 : 1, arena);
  if (const char* const refusal = matrix.refusal(problem.tuning)) return refusal;
  if (2 * row_bytes > problem.tuning.long_row_bytes ||
      matrix.rows() * matrix.dst_unit == row_bytes) {
    return "the rows are long enough as they are";
  }
  if (matrix.columns() * matrix.column_step < 16) return "the source's runs are too short";
  if (problem.form > Form::scaled ||
      kernels_for(problem.kernels, nest.src, nest.dst, matrix.dst_unit,
                  problem.form == Form::scaled ? 2 : 1) == nullptr) {
    return "it has no kernel for these values";
  }
  auto* const bands = arena.make<Bands>(problem, matrix, size);
  return bands->fits_buffer() ? Offer(bands) : "a tile would not fit the buffer";
}

}  // namespace

const Method bands_method = {"bands", "transposed in registers, and streamed from there", false,
                             true, plan_bands};

}  // namespace restride::cpu
