// One run of a schedule, and the choices that depend on its addresses and scalars.
#pragma once

#include <cstdint>

#include "cpu/output.h"
#include "cpu/schedule.h"
#include "restride/options.h"

namespace restride::cpu {

struct RowRange {
  int64_t first;
  int64_t end;
};

struct Job {
  CachePolicy policy() const { return schedule.target().policy; }

  Output::Request request(size_t item, Element src, Element dst) const {
    src.conjugated ^= options.conj && is_complex(src.dtype);
    return {src, dst, options.alpha[item], options.beta[item]};
  }

  /// Where the loops of an item that is not empty start.
  const std::byte* src_of(size_t item) const { return src_start(schedule.batch(), buffers, item); }
  std::byte* dst_of(size_t item) const { return dst_start(schedule.batch(), buffers, item); }

  bool streams(const Panel& panel) const {
    return panel.tiling->may_stream && options.beta[panel.item] == 0.0 &&
           (options.alpha[panel.item] == 1.0 || numbers_are_aligned(panel));
  }

  /// False if an item with a direct tiling needs stages that do not suit it.
  bool suits_direct() const;

  /// For a banded panel: true if all its columns are a whole number of rows from the start of a
  /// line, and the same number.
  static bool is_in_phase(const Panel& panel) {
    const Banding& banding = panel.tiling->banding;
    return banding.aligned && (reinterpret_cast<uintptr_t>(panel.dst) & (banding.unit - 1)) == 0;
  }
  /// That number, by which its bands are shifted, or else 0.
  static int64_t shift_of(const Panel& panel);
  /// The rows that it moves. They may run into the next column.
  static RowRange rows_of(const Panel& panel);

  const Schedule& schedule;
  Buffers buffers;
  const RunOptions& options;

 private:
  // A writer that scales and streams needs the numbers to line up with its vectors.
  static bool numbers_are_aligned(const Panel& panel);
};

}  // namespace restride::cpu
