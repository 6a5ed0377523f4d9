// Moves a Matrix with no buffer: one loop takes a line for each column from registers to memory.
//
// A streaming store must fill a whole aligned line, and columns seldom start one. But where they
// are whole lines long, all are equally far from a line's start, and the rows are shifted by that
// much. The last band, the *seam*, then runs on into the column that follows in the destination:
//
//     column c                        its successor
//     | head | band 0 | band 1 | tail | head | band 0 | ...
//                              '--- the seam -'
//
// Where matrices follow each other in a *chain*, one more line *links* each to the next. Only a
// head or a tail with no such neighbour is *loose*, and waits at a joint.
//
// Where columns are not whole lines long, each line is *relayed*: it waits in a ring, from which
// the column's lines are cut at its own offset. The tiles then go down, and each hands the ring on
// to the next. One that cannot gathers a band more than it has, to finish its last lines.
//
// Rows at strides that are powers of two push each other out of L1 before a block has come back for
// the rest of their lines. `stacks` is the same method with kernels that read each line at once.
#include <bit>
#include <cmath>

#include "cpu/memory/crowding.h"
#include "cpu/memory/move_bytes.h"
#include "cpu/methods/matrix.h"
#include "cpu/methods/offsets.h"
#include "cpu/methods/table.h"

namespace restride::cpu {
namespace {

// Null if there are none for such values.
const BandKernels* kernels_for(const Problem& problem, int64_t unit, bool scales) {
  const Element src = problem.nest.src;
  const Element dst = problem.nest.dst;
  const bool is_ordinary = src == Element(src.dtype) && dst == Element(dst.dtype);
  if (!is_ordinary && (src != dst || scales)) return nullptr;
  return problem.kernels.streaming.bands_for(src.dtype, dst.dtype, unit, scales);
}

bool has_whole_lines(const Matrix& matrix) {
  return matrix.is_in_phase() && matrix.rows() * matrix.dst_unit % line_bytes == 0;
}

// The kernels move blocks of so many bytes of each row.
constexpr int64_t block_bytes = 16;
// The ring creeps through the buffer, so after about so many bands it starts anew.
constexpr int64_t lap_bands = 64;

class Bands final : public Candidate {
 public:
  Bands(const Problem& problem, const Matrix& matrix, const Size& size, bool in_stacks);

  bool fits_buffer() const {
    const Cut& cut = matrix_.row_cut();
    const int64_t rows = std::min(lap_rows_ - cut.size + cut.longest(), cut.extent);
    const int64_t lines = rows / line_rows_ + 2;
    return (buffered_columns() + 1) * ring_pitch + lines * line_bytes <=
           Workspace::buffer_bytes - Band::scratch_bytes(in_stacks_);
  }

  Traffic traffic(const Problem& problem) const override;
  std::string describe() const override { return matrix_.describe(strip_rows(), strip_columns_); }
  int64_t dst_alignment() const override { return streams_ && !relays_ ? matrix_.dst_unit : 1; }
  const Candidate* prepare(const Problem& problem, Arena& arena) override;
  int64_t footprint(const Tile& tile, Workspace& workspace) const override;
  void run(const Tile& tile, Workspace& workspace) const override;

 private:
  class Pass;

  int64_t strip_rows() const {
    if (in_stacks_) return std::min(matrix_.row_cut().longest(), Band::stack_rows);
    return strip_columns_ < matrix_.column_cut().usual() ? matrix_.row_cut().longest() : line_rows_;
  }
  int64_t buffered_columns() const {
    const int64_t longest = matrix_.widest_tile();
    return relays_ ? longest : std::clamp(succession_.distance, block_columns_, longest);
  }
  bool hands_on(const Tile& tile, const Matrix::Place& place) const {
    return tile.is_followed && place.rows.end < matrix_.rows() && place.rows.end % lap_rows_ != 0;
  }
  bool links_back(const Matrix::Place& place) const {
    return link_rows_ != nullptr && !place.is_first;
  }
  bool links_on(const Matrix::Place& place) const {
    return link_rows_ != nullptr && !place.is_last;
  }
  Range gathered_rows(const Tile& tile, const Matrix::Place& place) const;

  Matrix matrix_;
  int64_t line_rows_;
  int64_t block_columns_;
  Succession succession_;
  int64_t chain_length_;
  bool converts_;
  bool streams_;
  bool relays_;
  bool in_stacks_;
  int64_t strip_columns_;
  int64_t lap_rows_;  // Those of the whole tiles that use one ring.
  const BandKernels* plain_kernels_;
  const BandKernels* scaling_kernels_;
  // For what passes through the buffer.
  Writer copy_;
  Writer accumulate_;
  const int64_t* buffer_offsets_ = nullptr;
  const int64_t* link_rows_ = nullptr;  // Null unless there are links.
};

Bands::Bands(const Problem& problem, const Matrix& matrix, const Size& size, bool in_stacks)
    : matrix_(matrix),
      line_rows_(line_bytes / matrix.dst_unit),
      block_columns_(divide_up(block_bytes, matrix.column_step)),
      succession_(matrix.succession()),
      chain_length_(matrix.chain_length()),
      converts_(problem.converts()),
      streams_(problem.streams),
      relays_(streams_ && !has_whole_lines(matrix)),
      in_stacks_(in_stacks),
      plain_kernels_(kernels_for(problem, matrix.dst_unit, false)),
      scaling_kernels_(kernels_for(problem, matrix.dst_unit, true)),
      copy_(streams_ ? problem.kernels.streaming.copy : problem.kernels.copy),
      accumulate_(problem.nest.dst.dtype == DType::float32 ? problem.kernels.float32.accumulate
                                                           : problem.kernels.float64.accumulate) {
  // Each group of columns costs a call of the kernel, so narrow ones do without seams.
  if (succession_.period - succession_.distance < 2 * block_columns_) {
    succession_ = {matrix.columns(), matrix.columns()};
    chain_length_ = 1;
  }
  // Tiles are as high as a strip of 16 columns. The last may have half of that, and needs 2 bands.
  // Columns of a few lines are not cut: their halves would be written far apart in time.
  const int64_t all_bands = divide_up(matrix.rows(), line_rows_);
  const int64_t bands =
      std::clamp<int64_t>(size.strip_bytes / (16 * line_bytes), all_bands <= 8 ? 8 : 4,
                          Matrix::most_tile_rows / 2 / line_rows_);
  matrix_.cut(size, bands * line_rows_, 2 * divide_up(line_bytes, matrix.column_step));
  tile_count_ = matrix_.tile_count();
  lap_rows_ = matrix_.row_cut().size;
  if (in_stacks) {
    strip_columns_ = line_bytes / matrix.src_unit;
    return;
  }
  // A strip is a band as wide as the tile, or else a few columns that go down all of it. The tiles
  // then go down too, which on Zen 4 gains up to a third.
  strip_columns_ = matrix_.widest_tile();
  if (relays_) {
    matrix_.go_down();
    if (matrix_.next_tile_is_below()) lap_rows_ *= divide_up(lap_bands * line_rows_, lap_rows_);
    return;
  }
  // Strips wider than a line go down only if the rows crowd L1, however full L2 is.
  const Machine& machine = problem.tuning.machine;
  int64_t band_bytes = size.band_bytes;
  if (band_bytes > line_bytes && matrix_.row_crowding(machine.l1, machine.l1.ways) == 0)
    band_bytes = 0;
  if (band_bytes == 0 && problem.tuning.profile.descends_aliased_columns && !streams_ &&
      matrix.column_spacing() % (least_page / 4) == 0) {
    band_bytes = line_bytes;
  }
  if (band_bytes == 0) return;
  // A tile that overfills its sets of L2 many times is read again from further away. The hardware's
  // prefetcher then follows a band along its rows, but no strip down its columns.
  const int64_t rows = divide_up(matrix_.row_cut().usual(), matrix.slices());
  if (band_bytes <= line_bytes && matrix_.row_crowding(machine.l2, rows) > 2) return;
  strip_columns_ = std::max(block_columns_, band_bytes / matrix.column_step);
  matrix_.go_down();
}

const Candidate* Bands::prepare(const Problem&, Arena& arena) {
  Offsets offsets(arena.array<int64_t>(buffered_columns()));
  offsets.add_loop(buffered_columns(), -ring_pitch);
  buffer_offsets_ = offsets.data();
  matrix_.prepare(relays_ ? 0 : succession_.distance, arena);
  if (!relays_ && chain_length_ > 1) link_rows_ = matrix_.list_link(line_rows_, arena);
  return this;
}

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
    // Or else the next tile has those of a link.
    if (links_on(place) && end == matrix_.columns() && !tile.is_followed) {
      workspace.footprint.add(place.src + (end - 1) * matrix_.column_step, link_rows_ + line_rows_,
                              rows.end - matrix_.rows(), matrix_.column_step);
    }
  }
  matrix_.fetch_dst(place, {top, rows.end}, streams_, workspace);
  const bool empties_ring = relays_ && !hands_on(tile, place);
  return (rows.size() + (empties_ring ? line_rows_ : 0)) * place.columns.size() * matrix_.dst_unit;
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
    const auto [first, end] = place_.columns;
    const bool has_seam = rows_.end > matrix_.rows();
    if (!has_seam && listed_row_ == rows_.first) return move(rows_, place_.columns, end);
    const int64_t period = bands_.succession_.period;
    int64_t start = first < period ? 0 : first - first % period;
    Range rows = rows_;
    if (start + period < end) {  // The groups would cut the bands short, so they get only the seam.
      rows.first = rows.end - (has_seam ? bands_.line_rows_ : 0);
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

  void link(Range last_column) const {
    Band band = band_of({rows_.end - bands_.line_rows_, rows_.end}, last_column);
    band.row_src = bands_.link_rows_ + (rows_.end - matrix_.rows());
    move(band);
  }

  void move(const Band& band) const {
    const auto kernel = bands_.streams_ ? kernels_.stream
                        : beta_ == 0    ? kernels_.store
                                        : kernels_.accumulate;
    kernel(band, workspace_.prefetcher);
  }

  // The loose ends go to the buffer first, so that they have arrived when the writer loads them.
  void move_group(Range rows, Range group) const {
    const int64_t line_rows = bands_.line_rows_;
    const int64_t distance = bands_.succession_.distance;
    const int64_t end = matrix_.rows();
    const Range columns = place_.columns & group;
    const bool has_heads = listed_row_ == 0 && !bands_.links_back(place_);
    const Range heads = columns & Range{0, has_heads ? group.first + distance : 0};
    const Range tails = columns & Range{group.end - (rows_.end > end ? distance : 0), group.end};
    const int64_t shift = rows_.first - place_.rows.first;
    const bool links = bands_.links_on(place_);
    const bool buffers_heads = heads.size() > 0 && !copy_lone_end({0, shift}, heads, 0);
    const bool buffers_tails =
        tails.size() > 0 && !links && !copy_lone_end({end - line_rows + shift, end}, tails, end);
    if (buffers_heads) store({0, line_rows}, heads, buffer_);
    if (buffers_tails) store({end - line_rows, end}, tails, buffer_ + line_bytes);
    move(rows, columns, tails.first);
    if (tails.size() > 0 && links) link(tails);
    const int64_t head = shift * matrix_.dst_unit;
    const int64_t tail = line_bytes - head;
    if (buffers_heads) write(buffer_, heads, 0, head, false, true);
    if (buffers_tails) {
      write(buffer_ + line_bytes + head, tails, end * matrix_.dst_unit - tail, tail, true, false);
    }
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

Traffic Bands::traffic(const Problem& problem) const {
  const Machine& machine = problem.tuning.machine;
  Traffic traffic = matrix_.traffic(machine, strip_rows(), strip_columns_, 0);
  const double overlap =
      relays_ ? 1 + static_cast<double>(line_rows_) / std::min(lap_rows_, matrix_.rows()) : 1;
  traffic.src.runs *= overlap;
  traffic.src.lines *= overlap;
  traffic.relayed_lines = relays_ ? traffic.dst.strip_lines * overlap : 0;
  const double lines = traffic.dst.strip_lines;
  // Each round of a transpose shuffles every vector of the source.
  traffic.shuffles = lines * 2 * matrix_.src_unit / matrix_.dst_unit *
                     std::bit_width<uint64_t>(16 / matrix_.src_unit);
  traffic.band_columns = std::min(strip_columns_, matrix_.column_cut().usual());
  traffic.starts = lines / traffic.band_columns;
  const int64_t slices = matrix_.slices();
  const int64_t wide = in_stacks_ ? strip_columns_ : slices == 1 ? plain_kernels_->wide_columns : 0;
  const double across = in_stacks_ ? matrix_.column_cut().usual() : traffic.band_columns;
  const double split = wide == 0 ? 1 : std::fmod(across, wide) / across;
  traffic.stacked_lines = in_stacks_ ? lines : 0;
  traffic.split_band_lines = lines * split;
  if (!in_stacks_ && matrix_.src_unit == 4 && matrix_.dst_unit == 4) {
    traffic.square_band_lines = lines - traffic.split_band_lines;
  }
  traffic.sliced_band_lines = slices > 1 ? lines : 0;
  traffic.descending_lines = strip_rows() > line_rows_ ? lines : 0;
  traffic.src.l1_crowding = split * matrix_.row_crowding(machine.l1, divide_up(line_rows_, slices));
  if (relays_) {
    traffic.lost_joints = traffic.joints * matrix_.lost_share();
  } else {
    traffic.seams = traffic.joints;
    traffic.seam_groups = traffic.seams / succession_.period;
    traffic.joints = traffic.lost_joints =
        traffic.seam_groups * succession_.distance / chain_length_;
  }
  return traffic;
}

// True for a copy in the caches whose units need no shuffle. `direct` moves those up to twice as
// fast as bands of half a line, and a quarter faster than any if it asks for its lines early. Units
// of 16 bytes lose that where their rows crowd L1.
bool has_plain_units(const Problem& problem, const Matrix& matrix, const BandKernels& kernels) {
  if (!problem.is_near || problem.streams || !problem.keeps_bits()) return false;
  if (kernels.wide_columns != 0 && problem.tuning.profile.leading_bytes == 0) return false;
  return matrix.column_step > 16 ||
         (matrix.column_step == 16 &&
          matrix.row_crowding(problem.tuning.machine.l1, matrix.rows()) <= 1);
}

template <bool in_stacks>
Offer plan_bands(const Problem& problem, const Size& size, Arena& arena) {
  const Nest& nest = problem.nest;
  if (!problem.kernels.can_stream()) return "it needs vector instructions";
  // Rows that are contiguous on both sides move as one unit, or as several of 16 bytes.
  const int64_t row_bytes = nest.dst_unit_bytes();
  const bool has_slices = row_bytes > 16 && row_bytes % 16 == 0 && nest.src == nest.dst;
  const Matrix matrix(nest, has_slices ? row_bytes / 16 : 1, arena);
  if (const char* const refusal = matrix.refusal(problem.tuning)) return refusal;
  if (row_bytes >= 2 * line_bytes || matrix.rows() * matrix.dst_unit == row_bytes) {
    return "the rows are long enough as they are";
  }
  if (nest.loops[0].src_stride == 0 && !problem.streams)
    return "with cached stores, a fill is faster";
  if (matrix.columns() * matrix.column_step < block_bytes) return "the source's runs are too short";
  const BandKernels* const kernels =
      kernels_for(problem, matrix.dst_unit, problem.form != Form::plain);
  if (kernels == nullptr || problem.form >= Form::general ||
      (problem.form > Form::scaled && is_complex(nest.dst.dtype))) {
    return "it has no kernel for these values";
  }
  if (problem.streams ? in_stacks && !has_whole_lines(matrix)
                      : matrix.rows() * matrix.dst_unit % line_bytes != 0) {
    return "the destination's runs are not whole cache lines long";
  }
  if (!in_stacks && has_plain_units(problem, matrix, *kernels)) {
    return "in the caches, such wide units move faster as they are";
  }
  if (in_stacks) {
    if (kernels->wide_columns != 0) return "bands read whole cache lines on this CPU";
    if (has_slices) return "the rows are long enough as they are";
    if (matrix.row_crowding(problem.tuning.machine.l1, 2 * problem.tuning.machine.l1.ways) == 0) {
      return "the source's rows do not crowd L1";
    }
    if (matrix.columns() * matrix.src_unit < 2 * line_bytes)
      return "the source's runs are too short";
  }
  auto* const bands = arena.make<Bands>(problem, matrix, size, in_stacks);
  return bands->fits_buffer() ? Offer(bands) : "a tile would not fit the buffer";
}

}  // namespace

const Method bands_method = {"bands", "transposed in registers, and written from there", true,
                             plan_bands<false>};
const Method stacks_method = {"stacks",
                              "transposed into L1, while the strip before is written from there",
                              true, plan_bands<true>};

}  // namespace restride::cpu
