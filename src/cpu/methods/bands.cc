// Which items take `bands` or `stacks`, how they are cut, and the work that this makes.
#include "cpu/methods/bands.h"

#include <bit>
#include <cmath>

#include "cpu/memory/crowding.h"
#include "cpu/methods/offsets.h"
#include "cpu/methods/table.h"

namespace restride::cpu {
namespace {

// Null if there are none for such values.
const BandKernels* kernels_for(const Problem& problem, int64_t unit, bool scales) {
  const Element src = problem.nest.src;
  const Element dst = problem.nest.dst;
  const bool are_ordinary = is_ordinary(src) && is_ordinary(dst);
  if (!are_ordinary && (src != dst || scales)) return nullptr;
  return problem.kernels.streaming.bands_for(src.dtype, dst.dtype, unit, scales);
}

bool has_whole_lines(const Matrix& matrix) {
  return matrix.is_in_phase() && matrix.rows() * matrix.dst_unit % line_bytes == 0;
}

// The kernels move blocks of so many bytes of each row.
constexpr int64_t block_bytes = 16;
// The ring creeps through the buffer, so after about so many bands it starts anew.
constexpr int64_t lap_bands = 64;

}  // namespace

Bands::Bands(const Problem& problem, const Matrix& matrix, const Size& size, bool in_stacks)
    : matrix_(matrix),
      line_rows_(line_bytes / matrix.dst_unit),
      block_columns_(divide_up(block_bytes, matrix.column_step)),
      succession_(matrix.succession()),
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
  const bool has_seams = succession_.period - succession_.distance >= 2 * block_columns_;
  if (!has_seams) succession_ = {matrix.columns(), matrix.columns()};
  // Tiles are as high as a strip of 16 columns. The last may have half of that, and needs 2 bands.
  // Columns of a few lines are not cut: their halves would be written far apart in time.
  const int64_t all_bands = divide_up(matrix.rows(), line_rows_);
  const int64_t bands =
      std::clamp<int64_t>(size.strip_bytes / (16 * line_bytes), all_bands <= 8 ? 8 : 4,
                          Matrix::most_tile_rows / 2 / line_rows_);
  matrix_.cut(size, bands * line_rows_, 2 * divide_up(line_bytes, matrix.column_step));
  // A round takes that much anyway.
  if (has_seams && !relays_) {
    matrix_.find_deck(std::min(size.tile_bytes, problem.tuning.profile.lead_bytes));
  }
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
  // From a line on, it takes a whole wide block. That of float64 to float32 is two.
  const bool takes_wide = band_bytes >= line_bytes && matrix.slices() == 1;
  strip_columns_ = std::max<int64_t>({block_columns_, band_bytes / matrix.column_step,
                                      takes_wide ? plain_kernels_->wide_columns : 0});
  matrix_.go_down();
}

const Candidate* Bands::prepare(const Problem&, Arena& arena) {
  Offsets offsets(arena.array<int64_t>(buffered_columns()));
  offsets.add_loop(buffered_columns(), -ring_pitch);
  buffer_offsets_ = offsets.data();
  matrix_.prepare(relays_ ? 0 : succession_.distance, arena);
  if (matrix_.deck_length() > 1) link_rows_ = matrix_.list_link(line_rows_, arena);
  return this;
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
  traffic.dst.l1_crowding =
      matrix_.column_crowding(machine.l1, static_cast<int64_t>(traffic.band_columns));
  if (relays_) {
    traffic.lost_joints = traffic.joints * matrix_.lost_share();
  } else {
    traffic.seams = traffic.joints;
    traffic.seam_groups = traffic.seams / succession_.period;
    traffic.joints = traffic.lost_joints =
        traffic.seam_groups * succession_.distance / matrix_.deck_length();
  }
  return traffic;
}

namespace {

// True for a copy in the caches whose units need no shuffle. `direct` moves those up to twice as
// fast as bands of half a line, and a quarter faster than any if it asks for its lines early. Units
// of 16 bytes lose that where their rows crowd L1.
bool has_plain_units(const Problem& problem, const Matrix& matrix, const BandKernels& kernels) {
  if (!problem.is_near() || problem.streams || !problem.keeps_bits()) return false;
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
