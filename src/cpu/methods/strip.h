// A strip is a box of the loops that is small enough for L1. One call of a gather puts it in the
// destination's order, and one call of the epilogue writes it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "cpu/method.h"
#include "cpu/methods/shuffles.h"

namespace restride::cpu {

/// The way that a strip's elements take.
enum class Path : uint8_t {
  ungathered,  ///< The epilogue reads the source's rows where they are.
  unbuffered,  ///< The gather writes the destination itself, so the values must be plain.
  buffered,    ///< From the gather to the buffer, and from there through the epilogue.
};

struct Strip {
  void move(const std::byte* src, std::byte* dst, bool streams, Workspace& workspace) const {
    if (path == Path::unbuffered) {
      if (dst_lead != 0 && workspace.prefetcher.is_idle()) return lead(src, dst, workspace);
      return gather(shape, src, dst, workspace.prefetcher);
    }
    if (path == Path::buffered) {
      gather(shape, src, workspace.buffer + buffer_start, workspace.prefetcher);
      src = workspace.buffer + buffer_start;
    }
    ElementRuns runs{src, dst, run_length, dst_step, run_count, run_src, run_dst};
    runs.series = run_series;
    runs.is_ungathered = path == Path::ungathered;
    runs.src_step = src_step;
    workspace.write(runs, streams);
  }

  /// Gathers, and meanwhile fetches into L1 what the same strip would write `dst_lead` further on.
  /// It uses the workspace's footprint, so the workspace's prefetcher must be idle.
  void lead(const std::byte* src, std::byte* dst, Workspace& workspace) const;

  Path path;
  int32_t buffer_start;
  int64_t dst_lead;
  Gather gather;
  GatherShape shape;
  /// As in ElementRuns.
  std::optional<int64_t> src_step;
  int64_t run_length;
  int64_t dst_step;
  int64_t run_count;
  int64_t run_series;
  const int64_t* run_src;
  const int64_t* run_dst;
};

/// The progress that the kernels report for each element.
inline int64_t progress_of(const Nest& nest, Path path) {
  return (path == Path::ungathered ? 0 : nest.src.size) +
         (path == Path::unbuffered ? 0 : nest.dst.size);
}

/// True if strips on this path weave their rows, as far as they are large enough.
bool weaves(const Problem& problem, Path path);

/// How much of a run that is streamed has its pages touched beforehand. The writer of short rows
/// touches the others itself, as it nears them.
inline int64_t touched_early(int64_t bytes, Path path, int64_t row_bytes) {
  const bool has_short_rows =
      path == Path::ungathered && row_bytes >= line_bytes && row_bytes < least_page;
  return has_short_rows ? std::min(bytes, translated_bytes) : bytes;
}

/// The room that a run takes in the buffer. Long runs lie an odd number of lines apart, which
/// spreads them over all the sets of L1.
inline int64_t buffer_pitch(int64_t bytes) {
  return bytes < 4 * line_bytes ? bytes : ((bytes + line_bytes - 1) / line_bytes | 1) * line_bytes;
}

/// Decides what each loop of a box is to the gather and to the epilogue.
class StripPlan {
 public:
  /// For a box that is likely to be in the caches, on any kind of core.
  StripPlan(const Nest& nest, const Box& box, Path path, const Kernels& kernels)
      : StripPlan(nest, box, path, kernels, {false, true, true, INT64_MAX, 0}) {}
  StripPlan(const Problem& problem, const Box& box, Path path);

  /// Rows that are not gathered are then taken as they lie in the source.
  void follow_source();
  /// See GatherShape::prefetches.
  void fetch_own_lines() { strip_.shape.prefetches = true; }
  /// Names the step to the next strip's destination. A gather that leads goes on into it. Another
  /// one that writes many runs side by side may fetch all its lines, if `fetches_all`.
  void lead_by(int64_t step, bool fetches_all);
  /// See GatherShape::takes_strings.
  void take_strings_above(int64_t bytes) {
    strip_.shape.takes_strings = strip_.shape.rows * strip_.shape.unit > bytes;
  }
  /// Adds the work of the kernels, for so many strips.
  void count(double strips, const Machine& machine, Traffic& traffic) const;
  Strip build(Arena& arena) const;

 private:
  enum class Role : uint8_t { plane, row, column };

  // A loop from the source to where the gather writes.
  struct GatherLoop : Loop {
    /// A column that goes backwards through the source is walked from its other end.
    bool is_turned() const { return role == Role::column && src_stride < 0; }
    int64_t step(int64_t Loop::*side) const { return is_turned() ? -(this->*side) : this->*side; }

    Role role;
  };

  // What a plan takes from the batch and the core.
  struct Conditions {
    bool is_cold;   // The source may not be in L2, so it matters in what order it is read.
    bool is_in_l1;  // The whole batch is.
    bool is_in_l2;
    int64_t stepped_bytes;  // Stepped rows go without tables in a whole item of up to this size.
    int64_t led_bytes;      // A gather may lead if row_room() is no more.
    const Cache* l1 = nullptr;  // Unless null, blocks go down the columns that crowd it.
    bool weaves = false;
    int64_t streak = 1;  // As in Problem.
  };

  StripPlan(const Nest& nest, const Box& box, Path path, const Kernels& kernels,
            Conditions conditions);

  void lay_out_runs(const Nest& nest, const Box& box);
  void find_unit();
  bool crosses_runs() const;
  bool is_fill() const;
  bool has_short_step() const;
  bool choose_transpose();
  int64_t row_room() const;
  double crowding_of(const Cache& l1, Role role, int64_t Loop::*side, int64_t count) const;
  int8_t descent_columns() const;
  bool has_short_cold_rows() const;
  bool extend(Role role);
  void keep_pixels_even();
  bool is_too_narrow() const;
  bool may_weave() const;
  void choose_listed();
  void choose_strided(bool keeps_innermost);
  void try_shuffles(const Kernels& kernels);
  int32_t buffer_start() const;
  const GatherLoop* first_of(Role role) const;
  int64_t even_step(Role role, int64_t Loop::*side) const;
  const int64_t* list(Role role, int64_t count, int64_t Loop::*side, Arena& arena) const;

  Strip strip_{};
  GatherKernel kernel_{};
  std::optional<ShufflePlan> shuffles_;  // If there is one, the roles do not count.
  int64_t src_size_;
  Conditions conditions_;
  int64_t buffer_bytes_ = 0;
  SmallVector<GatherLoop, 8> loops_;  // Innermost in the destination first.
  SmallVector<Loop, 8> run_loops_;    // From run to run, from the epilogue's source.
};

}  // namespace restride::cpu
