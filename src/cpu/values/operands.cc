#include "cpu/values/operands.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "cpu/memory/move_bytes.h"

namespace restride::cpu {
namespace {

// So many cells of any dtype fit a Chunk.
constexpr int64_t most_converted = Chunk::capacity / sizeof(double);
// A longer block is given by itself, as one cell, which is the least work for a kernel.
constexpr int64_t most_shared_block = 1024;

// Most strides and blocks are powers of two, and a division takes as long as a line to convert.
int64_t divide(int64_t a, int64_t b) {
  return (b & (b - 1)) == 0 ? a >> std::countr_zero<uint64_t>(b) : a / b;
}

// Each block's stores run on into the next one, by up to half a line.
template <class Bits>
void repeat_cells(const Cells& cells, size_t k, std::byte* to) {
  std::byte* const end = to + cells.count * sizeof(Bits);
  const std::byte* from = cells.values[k];
  for (int64_t left = cells.block - cells.phase; to < end;
       from += cells.steps[k], left = cells.block) {
    std::array<Bits, line_bytes / 2 / sizeof(Bits)> repeats;
    repeats.fill(load_as<Bits>(from));
    std::byte* const next = to + std::min<int64_t>(left * sizeof(Bits), end - to);
    for (; to < next; to += sizeof repeats) store_as(to, repeats);
    to = next;
  }
}

}  // namespace

void OperandReader::prepare(const Stages& stages, const ItemValues& values, DType precision) {
  nest_ = values.nest;
  dst_ = values.dst;
  size_ = size_of(precision);
  const auto& loops = nest_->loops;
  inner_ = loops.empty() ? OperandLoop{INT64_MAX, 1, 1, 0, {}} : loops.back();
  const OperandLoop* const outer = loops.size() > 1 ? &loops[loops.size() - 2] : nullptr;
  const int64_t turns = outer == nullptr ? 1 : outer->is_constant() ? outer->extent : outer->block;
  repeats_ = turns > 1 && outer->dst_stride == inner_.extent * inner_.dst_stride &&
             inner_.extent <= (turns >= 4 ? Operand::most_row_bytes / size_ : most_converted);
  has_one_row_ = loops.size() == 2 && outer->is_constant();
  for (size_t k = 0; k < operands_.size(); ++k) {
    Operand& operand = operands_[k];
    const NumberOrView& given = operand_of(*values.options, k, values.item);
    const View* const view = std::get_if<View>(&given);
    operand.number = number_of(given, k);
    operand.data = view != nullptr ? static_cast<const std::byte*>(view->data) + nest_->offsets[k]
                                   : reinterpret_cast<const std::byte*>(&operand.number);
    operand.element = nest_->elements[k].value_or(DType::float64);
    operand.route = Route(stages, operand.element, precision);
    operand.first = nullptr;
  }
}

// True if a short row of blocks is held with a cell for each element, and repeated.
bool OperandReader::holds_blocks() const {
  return inner_.block > 1 && inner_.extent <= most_converted && has_one_row_ && repeats_;
}

Cells OperandReader::at(const std::byte* place, int64_t most) {
  const Row row = locate(place);
  const bool has_cell_for_each = !inner_.is_constant() && (inner_.block == 1 || holds_blocks());
  return has_cell_for_each ? by_elements(row, most) : by_blocks(row, most);
}

OperandReader::Row OperandReader::locate(const std::byte* place) const {
  Row row{{operands_[0].data, operands_[1].data}, 0, 0};
  int64_t offset = place - dst_;
  for (int64_t left = 0; const OperandLoop& loop : nest_->loops) {
    row.step = divide(offset, loop.dst_stride);
    offset -= row.step * loop.dst_stride;
    const int64_t cell = divide(row.step + loop.phase, loop.block);
    if (repeats_) {
      const int64_t end = loop.is_constant() ? loop.extent : (cell + 1) * loop.block - loop.phase;
      row.outer_left = std::exchange(left, std::min(end, loop.extent) - 1 - row.step);
    }
    for (size_t k = 0; k < row.first.size(); ++k) row.first[k] += cell * loop.strides[k];
  }
  return row;
}

Cells OperandReader::by_blocks(const Row& row, int64_t most) {
  const int64_t block = inner_.block;
  const int64_t step = row.step + inner_.phase;
  Cells cells{.count = std::min(most, inner_.extent - row.step)};
  int64_t count = 1;
  if (!inner_.is_constant()) {
    const int64_t phase = step - divide(step, block) * block;
    const bool is_long = block > most_shared_block;
    if (phase + cells.count <= block || (is_long && block - phase >= line_bytes)) {
      cells.count = std::min(cells.count, block - phase);
    } else {
      // Of long blocks, only the line in which two meet.
      cells.count = std::min(cells.count, is_long ? line_bytes : most_converted * block - phase);
      if (block < Cells::least_block)
        cells.count = std::min(cells.count, divide(Operand::stretch_bytes, size_));
      cells.block = block;
      cells.phase = phase;
      count = divide(phase + cells.count - 1, block) + 1;
    }
  }
  for (size_t k = 0; k < operands_.size(); ++k) {
    const int64_t stride = inner_.strides[k];
    const bool stays = operands_[k].route.empty();
    const int64_t held = stride == 0 ? 1 : count;
    cells.values[k] = stays ? row.first[k] : hold(operands_[k], row.first[k], stride, held, held);
    cells.steps[k] = stays || stride == 0 ? stride : size_;
  }
  return cells.block < Cells::least_block ? spell_out(cells) : cells;
}

// The same with a cell for each element.
Cells OperandReader::spell_out(const Cells& blocks) {
  Cells cells = blocks;
  cells.block = 1;
  cells.phase = 0;
  for (size_t k = 0; k < operands_.size(); ++k) {
    if (k == 1 && blocks.steps[k] == 0) continue;
    (size_ == 4 ? repeat_cells<uint32_t> : repeat_cells<uint64_t>)(blocks, k, operands_[k].spelled);
    cells.values[k] = operands_[k].spelled;
    cells.steps[k] = size_;
  }
  return cells;
}

Cells OperandReader::by_elements(const Row& row, int64_t most) {
  // Short runs might take several long rows by turns.
  const bool is_long = inner_.extent > most_converted;
  const bool repeats = repeats_ && (!is_long || has_one_row_ || most >= inner_.extent);
  const int64_t left = inner_.extent - row.step + (repeats ? row.outer_left * inner_.extent : 0);
  Cells cells{.count = std::min(most, left), .block = 1, .steps = {size_, size_}};
  const int64_t room = divide(Operand::stretch_bytes, size_);
  for (size_t k = 0; k < operands_.size(); ++k) {
    Operand& operand = operands_[k];
    const int64_t stride = inner_.strides[k];
    if (stride == 0 && k == 1) {
      cells.values[k] = hold(operand, row.first[k], 0, 1, 1);
      cells.steps[k] = 0;
    } else if (stride == 0) {
      cells.count = std::min(cells.count, room);
      cells.values[k] = hold(operand, row.first[k], 0, 1, cells.count);
    } else if (repeats) {
      const std::byte* const start =
          row.first[k] - divide(row.step + inner_.phase, inner_.block) * stride;
      const int64_t most_held = room + (is_long ? inner_.extent : 0);
      cells.count = std::min(cells.count, most_held - row.step);
      const int64_t held = is_long ? most_held : std::max(inner_.extent, row.step + cells.count);
      cells.values[k] = hold(operand, start, stride, inner_.extent, held) + row.step * size_;
    } else if (stride == size_ && operand.route.empty()) {
      cells.values[k] = row.first[k];
    } else {
      cells.count = std::min(cells.count, room);
      cells.values[k] = hold(operand, row.first[k], stride, cells.count, cells.count);
    }
  }
  return cells;
}

// So many cells as fit a Chunk.
void OperandReader::convert(const Operand& operand, const std::byte* from, int64_t stride,
                            std::byte* to, int64_t count) {
  const int64_t size = operand.element.size;
  if (const bool in_blocks = holds_blocks(); (stride != size || in_blocks) && count > 1) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t cell = in_blocks ? divide(i + inner_.phase, inner_.block) : i;
      move_few_bytes(chunks_[0].bytes + i * size, from + cell * stride, size);
    }
    from = chunks_[0].bytes;
  }
  if (operand.route.empty()) {
    std::memcpy(to, from, count * size);
  } else {
    operand.route.run(from, to, count, chunks_);
  }
}

// Converts `period` cells, and repeats them until there are `count`.
const std::byte* OperandReader::hold(Operand& operand, const std::byte* first, int64_t stride,
                                     int64_t period, int64_t count) {
  if (operand.first == first && operand.held >= count) return operand.values;
  operand.first = first;
  operand.held = count;
  for (int64_t done = 0; done < period; done += most_converted) {
    convert(operand, first + done * stride, stride, operand.values + done * size_,
            std::min(most_converted, period - done));
  }
  for (int64_t done = period; done < count; done *= 2) {
    std::memcpy(operand.values + done * size_, operand.values,
                std::min(done, count - done) * size_);
  }
  return operand.values;
}

}  // namespace restride::cpu
