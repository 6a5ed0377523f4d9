#include "cpu/values/epilogue.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "cpu/memory/move_bytes.h"

namespace restride::cpu {
namespace {

Runs in_bytes(const ElementRuns& runs) {
  return {.src = runs.src,
          .dst = runs.dst,
          .bytes = runs.length * runs.dst_step,
          .count = runs.count,
          .src_offsets = runs.src_offsets,
          .dst_offsets = runs.dst_offsets,
          .starts_at_line = runs.starts_at_line,
          .ends_at_line = runs.ends_at_line,
          .series = runs.series};
}

bool touch_in_source(const ElementRuns& runs, int64_t size) {
  return std::all_of(runs.src_offsets, runs.src_offsets + runs.count, [&](const int64_t& offset) {
    return offset == (&offset - runs.src_offsets) * runs.length * size;
  });
}

}  // namespace

void Epilogue::prepare(const Kernels& kernels, Element src, Element dst,
                       const std::complex<double>& alpha, const std::complex<double>& beta,
                       const ItemValues& values) {
  const FactorKind kind = kind_of(alpha, beta);
  const bool has_operands = values.nest != nullptr;
  request_.alpha = alpha;
  request_.beta = beta;
  if (values.rule != rule_ || has_operands != has_operands_ ||
      !has_stages_for(kernels, src, dst, kind)) {
    plan_stages(kernels, src, dst, kind, values.rule, has_operands);
  }
  if (!has_operands) return;
  operands_.prepare(kernels.stages, values, part_of(arithmetic_dtype(src.dtype, dst.dtype)));
}

void Epilogue::plan_stages(const Kernels& kernels, Element src, Element dst, FactorKind kind,
                           CastRule rule, bool has_operands) {
  kernels_ = &kernels;
  request_.src = src;
  request_.dst = dst;
  kind_ = kind;
  rule_ = rule;
  has_operands_ = has_operands;
  is_usual_ = rule == CastRule{} && !has_operands;
  storer_ = streamer_ = nullptr;
  find_single_loops(kernels.stages);
  if (kind == FactorKind::none && !has_operands) {
    arithmetic_ = nullptr;
    to_dst_ = Route(kernels.stages, src, dst, rule);
    chunk_length_ = Chunk::capacity / to_dst_.widest();
    if (!to_dst_.empty()) return;
    storer_ = kernels.copy;
    streamer_ = kernels.streaming.copy;
    return;
  }
  const Element computed = arithmetic_dtype(src.dtype, dst.dtype);
  const bool single = part_of(computed.dtype) == DType::float32;
  arithmetic_ = single ? &kernels.float32 : &kernels.float64;
  arithmetic_size_ = computed.size;
  from_src_ = Route(kernels.stages, src, computed);
  from_dst_ = Route(kernels.stages, dst, computed);
  to_dst_ = Route(kernels.stages, computed, dst, rule);
  chunk_length_ =
      Chunk::capacity / std::max({from_src_.widest(), from_dst_.widest(), to_dst_.widest()});
  if (has_operands) {
    const bool suits = is_ordinary(src) && is_ordinary(dst) &&
                       (dst.size == 1 || !rule.drops_infinities(dst.dtype));
    scaled_cast_ =
        suits && kind == FactorKind::none ? kernels.stages.scaled[src.dtype][dst.dtype] : nullptr;
    return;
  }
  if (src != computed || !to_dst_.empty() || kind == FactorKind::complex) return;
  storer_ = kind == FactorKind::real_both ? arithmetic_->accumulate : arithmetic_->scale;
  streamer_ = single ? kernels.streaming.scale_float32 : kernels.streaming.scale_float64;
}

void Epilogue::find_single_loops(const Stages& stages) {
  factored_ = nullptr;
  spaced_ = nullptr;
  Element src = request_.src;
  const Element dst = request_.dst;
  if (has_operands_ || rule_.matters_to(dst.dtype)) return;
  spaced_ = stages.spaced_for(src, dst, kind_ != FactorKind::none);
  const bool conjugates = std::exchange(src.conjugated, false);
  if (!is_ordinary(src) || !is_ordinary(dst)) return;
  if (kind_ != FactorKind::none) {
    factored_ = stages.factored[src.dtype][dst.dtype];
  } else if (conjugates && src == dst) {
    factored_ = stages.conjugation[dst.dtype];
  }
}

void Epilogue::store(const ElementRuns& runs, Prefetcher& prefetcher) {
  if (const std::optional<int64_t> step = runs.src_step) [[unlikely]]
    return *step == 0 ? store_fills(runs, prefetcher) : store_spaced(runs, prefetcher);
  const int64_t src_size = request_.src.size;
  if (storer_ != nullptr && runs.dst_step == src_size) {
    return store_with_writer(in_bytes(runs), prefetcher);
  }
  if (has_operands_) [[unlikely]]
    return store_with_operands(runs, prefetcher);
  if (spaced_ != nullptr && runs.dst_step != request_.dst.size)
    return store_spaced(runs, prefetcher);
  if (is_converted_once(runs)) return store_repeated_runs(runs, prefetcher);
  if (is_factored(runs.length, runs.dst_step)) return store_factored(in_bytes(runs), prefetcher);
  const bool is_direct =
      is_simple_cast() && runs.dst_step == request_.dst.size && runs.src != runs.dst;
  const bool are_short =
      4 * runs.length <= chunk_length_ && !(is_direct && to_dst_.fills_vector(runs.length));
  if (runs.count > 1 && are_short) {
    const bool touch = touch_in_source(runs, src_size);
    if (touch || !is_direct) return store_short_runs(runs, touch, prefetcher);
  }
  if (is_direct && (prefetcher.is_idle() || runs.length <= chunk_length_)) {
    // With prefetches to pace, a few lines at a time.
    const int64_t bytes = runs.length * runs.dst_step;
    const int64_t most = prefetcher.is_idle() ? runs.count : 1 + 4 * line_bytes / bytes;
    const bool prefetches = runs.length * to_dst_.widest() / 2 > tuning.prefetched_bytes;
    const bool goes_back = tuning.is_aliased(in_bytes(runs));
    for (int64_t i = 0; i < runs.count; i += most) {
      const int64_t count = std::min(most, runs.count - i);
      prefetcher.advance(count * bytes);
      to_dst_.run_one_stage({.src = runs.src,
                             .dst = runs.dst,
                             .bytes = runs.length,
                             .count = count,
                             .src_offsets = runs.src_offsets + i,
                             .dst_offsets = runs.dst_offsets + i,
                             .prefetches = prefetches,
                             .goes_back = goes_back,
                             .series = count == runs.count ? runs.series : 1});
    }
    return;
  }
  for (int64_t i = 0; i < runs.count; ++i) {
    for (int64_t first = 0; first < runs.length; first += chunk_length_) {
      const int64_t count = std::min(chunk_length_, runs.length - first);
      prefetcher.advance(count * request_.dst.size);
      store_chunk(runs.src + runs.src_offsets[i] + first * src_size,
                  runs.dst + runs.dst_offsets[i] + first * runs.dst_step, count, runs.dst_step);
    }
  }
}

void Epilogue::stream(const ElementRuns& runs, Prefetcher& prefetcher, Joints& joints) {
  if (runs.dst_step != request_.dst.size || runs.length * runs.dst_step < line_bytes) {
    return store(runs, prefetcher);
  }
  if (has_operands_) [[unlikely]]
    return stream_with_operands(runs, prefetcher, joints);
  const Writer writer = streamer_ != nullptr ? streamer_ : kernels_->streaming.convert;
  const bool in_parts = runs.length * request_.src.size >= tuning.parted_bytes;
  const Runs bytes = in_bytes(runs);
  const bool leads =
      runs.is_ungathered && streamer_ != nullptr && bytes.bytes <= tuning.row_lead_bytes / 2;
  const int64_t lead_runs = leads ? tuning.row_lead_bytes / bytes.bytes : 0;
  writer(bytes,
         {request_.alpha.real(), 0, prefetcher, &joints, this, in_parts, lead_runs, tuning.chains});
}

int64_t Epilogue::elements_in(int64_t dst_bytes) const {
  return dst_bytes >> std::countr_zero<uint32_t>(request_.dst.size);
}

void Epilogue::store_line(const std::byte* src, int64_t at, std::byte* dst) {
  src += elements_in(at) * request_.src.size;
  if (!has_operands_) return store_chunk(src, dst, elements_in(line_bytes), request_.dst.size);
  Prefetcher idle;
  place_ = run_dst_ + at;
  write_with_operands(src, dst, elements_in(line_bytes), false, idle);
}

void Epilogue::stream_lines(const std::byte* src, int64_t at, std::byte* dst, int64_t lines,
                            bool in_parts, Prefetcher& prefetcher) {
  src += elements_in(at) * request_.src.size;
  const int64_t length = elements_in(lines * line_bytes);
  if (has_operands_) [[unlikely]] {
    place_ = dst;
    return write_with_operands(src, dst, length, true, prefetcher);
  }
  if (factored_ != nullptr)
    return factored_->stream(src, dst, lines, in_parts, factors(), prefetcher);
  const int64_t most = is_simple_cast() ? length : chunk_length_;
  for (int64_t first = 0; first < length; first += most) {
    const int64_t count = std::min(most, length - first);
    stream_chunk(src + first * request_.src.size, dst + first * request_.dst.size, count,
                 in_parts && count == length, prefetcher);
  }
}

inline void Epilogue::stream_chunk(const std::byte* src, std::byte* dst, int64_t count,
                                   bool in_parts, Prefetcher& prefetcher) {
  const int64_t bytes = count * request_.dst.size;
  if (arithmetic_ != nullptr) src = compute(src, nullptr, count, request_.dst.size);
  if (to_dst_.empty()) {
    kernels_->streaming.copy(one_run(src, dst, bytes), {1, 0, prefetcher});
  } else {
    to_dst_.stream(src, dst, count, bytes / line_bytes, in_parts, x_, prefetcher);
  }
}

void Epilogue::store_with_operands(const ElementRuns& runs, Prefetcher& prefetcher) {
  prefetches_ = runs.is_ungathered && prefetcher.is_idle();
  for (int64_t i = 0; i < runs.count; ++i) {
    const std::byte* const src = runs.src + runs.src_offsets[i];
    std::byte* const dst = runs.dst + runs.dst_offsets[i];
    place_ = dst;
    if (runs.dst_step == request_.dst.size) {
      write_with_operands(src, dst, runs.length, false, prefetcher);
      continue;
    }
    for (int64_t first = 0; first < runs.length; first += chunk_length_) {
      const int64_t count = std::min(chunk_length_, runs.length - first);
      prefetcher.advance(count * request_.dst.size);
      store_chunk(src + first * request_.src.size, dst + first * runs.dst_step, count,
                  runs.dst_step);
    }
  }
}

// The writer gets one run at a time, since it does not say where a line for a joint belongs.
void Epilogue::stream_with_operands(const ElementRuns& runs, Prefetcher& prefetcher,
                                    Joints& joints) {
  prefetches_ = runs.is_ungathered && prefetcher.is_idle();
  Runs one = in_bytes(runs);
  one.count = one.series = 1;
  for (int64_t i = 0; i < runs.count; ++i, ++one.src_offsets, ++one.dst_offsets) {
    run_dst_ = runs.dst + runs.dst_offsets[i];
    if (bytes_into_line(run_dst_) == 0 && one.bytes % line_bytes == 0) {
      stream_lines(runs.src + runs.src_offsets[i], 0, runs.dst + runs.dst_offsets[i],
                   one.bytes / line_bytes, false, prefetcher);
    } else {
      kernels_->streaming.convert(one, {1, 0, prefetcher, &joints, this});
    }
  }
}

// Takes contiguous elements from place_ on: whole lines' worth by one kernel as far as their cells
// suit it, and the others through stages.
void Epilogue::write_with_operands(const std::byte* src, std::byte* dst, int64_t count,
                                   bool streams, Prefetcher& prefetcher) {
  const int64_t line_length = elements_in(line_bytes);
  const int64_t size = request_.dst.size;
  // A last line that overlaps the one before is quicker than several stages.
  const bool may_overlap =
      scaled_cast_ != nullptr && !streams && src != dst && !to_dst_.empty() && count > line_length;
  for (int64_t done = 0; count > 0;
       count -= done, src += done * request_.src.size, dst += done * size) {
    if (may_overlap && count < line_length) {
      done = count - line_length;
      place_ += done * size;
      continue;
    }
    done = std::min(count, chunk_length_);
    if (scaled_cast_ != nullptr && count >= line_length) {
      const Cells cells = operands_.at(place_, count);
      if (cells.count < line_length) {
        // A long stretch ends in this line, and the next may suit again.
        if (operands_.has_long_stretches()) done = line_length;
      } else {
        done = cells.count & -line_length;
        scaled_cast_({src, dst, done * size / line_bytes, &cells, rule_, streams, prefetches_},
                     prefetcher);
        place_ += done * size;
        continue;
      }
    }
    if (streams) {
      stream_chunk(src, dst, done, false, prefetcher);
      continue;
    }
    prefetcher.advance(done * size);
    if (kind_ == FactorKind::none && to_dst_.empty() && src != dst) {
      apply_operands(from_src_.run(src, nullptr, done, x_), dst, done, size);
    } else {
      store_chunk(src, dst, done, size);
    }
  }
}

// Returns `results`, with x * scale + shift for the elements from place_ on.
std::byte* Epilogue::apply_operands(const std::byte* values, std::byte* results, int64_t count,
                                    int64_t dst_step) {
  const bool has_parts = is_complex(request_.src.dtype) || is_complex(request_.dst.dtype);
  for (int64_t first = 0; first < count;) {
    const Cells cells = operands_.at(place_, count - first);
    const int64_t at = first * arithmetic_size_;
    arithmetic_->apply_cells[has_parts](values + at, results + at, cells);
    first += cells.count;
    place_ += cells.count * dst_step;
  }
  return results;
}

inline void Epilogue::store_with_writer(Runs runs, Prefetcher& prefetcher) const {
  const bool is_unpaced_copy = kind_ == FactorKind::none && prefetcher.is_idle();
  const bool repeats = runs.count > 1 && runs.src_offsets[1] == runs.src_offsets[0];
  const bool are_strings = is_unpaced_copy && kernels_->copy_strings != nullptr &&
                           runs.bytes > tuning.string_bytes / (repeats ? 1 : 2);
  runs.prefetches = runs.bytes > tuning.prefetched_bytes;
  runs.goes_back = tuning.is_aliased(runs);
  WriteContext context{request_.alpha.real(), request_.beta.real(), prefetcher};
  context.in_half_lines = tuning.in_half_lines;
  if (is_unpaced_copy && tuning.leads(runs.bytes)) {
    context.lead_runs = std::max<int64_t>(1, tuning.stored_lead_bytes / runs.bytes);
  }
  (are_strings ? kernels_->copy_strings : storer_)(runs, context);
}

void Epilogue::store_factored(Runs runs, Prefetcher& prefetcher) const {
  runs.prefetches = runs.bytes > tuning.prefetched_bytes;
  (request_.beta == 0.0 ? factored_->scale : factored_->accumulate)(runs, factors(), prefetcher);
}

void Epilogue::store_spaced(const ElementRuns& runs, Prefetcher& prefetcher) const {
  SpacedRuns spaced{in_bytes(runs), runs.src_step.value_or(request_.src.size), runs.dst_step};
  spaced.runs.bytes = runs.length;
  spaced_(spaced, factors(), prefetcher);
}

// The elements of several fills are converted together.
void Epilogue::store_fills(const ElementRuns& runs, Prefetcher& prefetcher) {
  constexpr int64_t most_runs = 64;
  const int64_t src_size = request_.src.size, size = request_.dst.size;
  int64_t packed_offsets[most_runs];
  for (int64_t first = 0; first < runs.count; first += most_runs) {
    const GatherShape shape{.unit = size,
                            .rows = runs.length,
                            .planes = std::min(most_runs, runs.count - first),
                            .plane_src = packed_offsets,
                            .plane_dst = runs.dst_offsets + first,
                            .dst_step = runs.dst_step};
    for (int64_t i = 0; i < shape.planes; ++i) {
      move_few_bytes(y_[0].bytes + i * src_size, runs.src + runs.src_offsets[first + i], src_size);
      packed_offsets[i] = i * size;
    }
    store_chunk(y_[0].bytes, packed_.bytes, shape.planes, size);
    kernels_->gather_for(shape).gather(shape, packed_.bytes, runs.dst, prefetcher);
  }
}

// Copying a row takes as long as a simple cast of it, so that needs more repeats to pay. Widening
// is quicker still, unless it rounds or truncates.
bool Epilogue::is_converted_once(const ElementRuns& runs) const {
  const int64_t repeats = is_simple_cast() || runs.length > chunk_length_ ? 8 : 2;
  const auto is_first = [&runs](int64_t offset) { return offset == runs.src_offsets[0]; };
  if (runs.count < repeats ||
      !std::all_of(runs.src_offsets, runs.src_offsets + repeats, is_first) ||
      request_.beta != 0.0 || runs.dst_step != request_.dst.size) {
    return false;
  }
  const Element src = request_.src, dst = request_.dst;
  const bool is_slow = is_integer(dst.dtype) ? is_float(part_of(src.dtype)) : dst.size == 2;
  return !is_simple_cast() || dst.size <= src.size || is_slow;
}

// Runs that repeat one source are converted once, a chunk at a time.
void Epilogue::store_repeated_runs(const ElementRuns& runs, Prefetcher& prefetcher) {
  static constexpr int64_t no_offsets[64] = {};
  const int64_t size = request_.dst.size, most_length = Chunk::capacity / size;
  for (int64_t first = 0, end = 0; first < runs.count; first = end) {
    const std::byte* const src = runs.src + runs.src_offsets[first];
    while (++end < runs.count && runs.src_offsets[end] == runs.src_offsets[first]) continue;
    for (int64_t start = 0; start < runs.length; start += most_length) {
      const int64_t length = std::min(most_length, runs.length - start);
      for (int64_t at = 0; at < length; at += chunk_length_) {
        store_chunk(src + (start + at) * request_.src.size, packed_.bytes + at * size,
                    std::min(chunk_length_, length - at), size);
      }
      for (int64_t i = first; i < end; i += std::ssize(no_offsets)) {
        const int64_t count = std::min(end - i, std::ssize(no_offsets));
        kernels_->copy({packed_.bytes, runs.dst + start * size, length * size, count, no_offsets,
                        runs.dst_offsets + i},
                       {1, 0, prefetcher});
      }
    }
  }
}

// Takes runs through the stages as one. A packed copy stands in for their destination, and for
// their source unless they `touch` there.
void Epilogue::store_short_runs(const ElementRuns& runs, bool touch, Prefetcher& prefetcher) {
  constexpr int64_t most_runs = 128;
  const int64_t size = request_.dst.size;
  const int64_t group = std::min({most_runs, runs.count, chunk_length_ / runs.length});
  const int64_t src_bytes = runs.length * request_.src.size;
  int64_t packed_offsets[most_runs], packed_src_offsets[most_runs];
  for (int64_t i = 0; i < group; ++i) {
    packed_offsets[i] = i * runs.length * size;
    packed_src_offsets[i] = i * src_bytes;
  }
  const bool contiguous = runs.dst_step == size;
  Prefetcher idle;

  for (int64_t first = 0; first < runs.count; first += group) {
    const int64_t count = std::min(group, runs.count - first);
    GatherShape shape{.unit = contiguous ? runs.length * size : size,
                      .rows = contiguous ? 1 : runs.length,
                      .planes = count,
                      .plane_src = runs.dst_offsets + first,
                      .plane_dst = packed_offsets,
                      .src_step = runs.dst_step,
                      .dst_step = size};
    if (contiguous &&
        runs.series == runs.count) {  // Evenly spaced, they are the rows of one plane.
      std::swap(shape.rows, shape.planes);
      shape.src_step = runs.dst_offsets[1] - runs.dst_offsets[0];
      shape.dst_step = shape.unit;
    }
    if (request_.beta != 0.0)
      kernels_->gather_for(shape).gather(shape, runs.dst, packed_.bytes, idle);
    if (!touch) {
      kernels_->copy({runs.src, packed_src_.bytes, src_bytes, count, runs.src_offsets + first,
                      packed_src_offsets},
                     {1, 0, idle});
    }
    store_chunk(touch ? runs.src + runs.src_offsets[first] : packed_src_.bytes, packed_.bytes,
                count * runs.length, size);
    std::swap(shape.plane_src, shape.plane_dst);
    std::swap(shape.src_step, shape.dst_step);
    kernels_->gather_for(shape).gather(shape, packed_.bytes, runs.dst, prefetcher);
  }
}

void Epilogue::store_chunk(const std::byte* src, std::byte* dst, int64_t count, int64_t dst_step) {
  if (is_factored(count, dst_step)) {
    Prefetcher idle;
    return store_factored(one_run(src, dst, count * dst_step), idle);
  }
  if (arithmetic_ != nullptr) src = compute(src, dst, count, dst_step);
  const int64_t size = request_.dst.size;
  if (dst_step != size) {
    move_spaced(to_dst_.run(src, nullptr, count, x_), size, dst, dst_step, count);
  } else if (to_dst_.empty() || src == dst) {  // No stage works in place.
    std::memmove(dst, to_dst_.run(src, nullptr, count, x_), count * size);
  } else {
    to_dst_.run(src, dst, count, x_);
  }
}

// Leaves alpha * (x * scale + shift) + beta * y in one of x_.
const std::byte* Epilogue::compute(const std::byte* src, const std::byte* dst, int64_t count,
                                   int64_t dst_step) {
  Prefetcher idle;
  const int64_t bytes = count * arithmetic_size_;
  const auto multiply = [&](const std::byte* values, std::complex<double> factor, Chunk* chunks) {
    std::byte* const product = Route::spare(chunks, values);
    if (factor.imag() != 0) {
      arithmetic_->multiply_complex(values, product, count, factor);
    } else {
      arithmetic_->scale(one_run(values, product, bytes), {factor.real(), 0, idle});
    }
    return product;
  };
  const std::byte* x = from_src_.run(src, nullptr, count, x_);
  if (has_operands_) [[unlikely]] {
    x = apply_operands(x, Route::spare(x_, x), count, dst_step);
    if (kind_ == FactorKind::none) return x;
  }
  // Multiplying each part by a real 1 changes no number, so that needs no case of its own.
  std::byte* const sum = multiply(x, request_.alpha, x_);
  if (request_.beta == 0.0) return sum;

  if (dst_step != request_.dst.size) {
    move_spaced(dst, dst_step, y_[0].bytes, request_.dst.size, count);
    dst = y_[0].bytes;
  }
  const std::byte* y = from_dst_.run(dst, nullptr, count, y_);
  const bool real_beta = request_.beta.imag() == 0;
  if (!real_beta) y = multiply(y, request_.beta, y_);
  arithmetic_->accumulate(one_run(y, sum, bytes), {real_beta ? request_.beta.real() : 1, 1, idle});
  return sum;
}

void Epilogue::move_spaced(const std::byte* src, int64_t src_step, std::byte* dst, int64_t dst_step,
                           int64_t count) const {
  const GatherShape shape = GatherShape::of_row(request_.dst.size, count, src_step, dst_step);
  Prefetcher idle;
  kernels_->gather_for(shape).gather(shape, src, dst, idle);
}

}  // namespace restride::cpu
