#include "cpu/output.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/scaling.h"

namespace restride::cpu {
namespace {

constexpr int64_t no_offset = 0;

Runs one_run(const std::byte* src, std::byte* dst, int64_t bytes, bool staged) {
  return {src, dst, bytes, 1, &no_offset, &no_offset, staged};
}

// 0 for no arithmetic, 1 for real scalars, 2 for complex ones.
int scaling_level(const Output::Request& request) {
  if (!is_scaled(request.alpha, request.beta)) return 0;
  return request.alpha.imag() == 0 && request.beta.imag() == 0 ? 1 : 2;
}

}  // namespace

bool Output::Request::needs_stages() const {
  const int level = scaling_level(*this);
  if (src != dst || level == 2) return true;
  return level == 1 && dst != Element(arithmetic_dtype(src.dtype, dst.dtype));
}

void Output::prepare(const Kernels& kernels, const Request& request) {
  const int level = scaling_level(request);
  const bool same_stages = kernels_ == &kernels && request.src == request_.src &&
                           request.dst == request_.dst && level == scaling_level(request_);
  kernels_ = &kernels;
  request_ = request;
  if (same_stages) return;

  if (level == 0) {
    from_src_ = Route(kernels.stages, request.src, request.dst);
    form_ = request.needs_stages() ? Form::converted : Form::plain;
    chunk_length_ = Chunk::capacity / from_src_.widest();
    return;
  }
  const Element computed = arithmetic_dtype(request.src.dtype, request.dst.dtype);
  arithmetic_ = part_of(computed.dtype) == DType::float32 ? &kernels.float32 : &kernels.float64;
  arithmetic_size_ = computed.size;
  from_src_ = Route(kernels.stages, request.src, computed);
  from_dst_ = Route(kernels.stages, request.dst, computed);
  to_dst_ = Route(kernels.stages, computed, request.dst);
  form_ = request.needs_stages() ? Form::general : Form::scaled;
  chunk_length_ =
      Chunk::capacity / std::max({from_src_.widest(), from_dst_.widest(), to_dst_.widest()});
}

Writer Output::writer(bool stream) const {
  if (form_ == Form::scaled && request_.beta != 0.0) return arithmetic_->accumulate;
  const WriterPair& writers = form_ == Form::scaled ? arithmetic_->scale : kernels_->copy;
  return stream ? writers.stream : writers.store;
}

void Output::write(const ElementRuns& runs, bool stream, Prefetcher& prefetcher,
                   OutputScratch& scratch) const {
  const int64_t src_size = request_.src.size;
  if (form_ <= Form::scaled && runs.dst_step == src_size) {
    writer(stream)({runs.src, runs.dst, runs.length * src_size, runs.count, runs.src_offsets,
                    runs.dst_offsets, runs.staged},
                   {request_.alpha.real(), request_.beta.real(), prefetcher, scratch.combiner});
    return;
  }
  const int64_t last = runs.count - 1;
  if (runs.staged && !stream && last > 0 && 4 * runs.length <= chunk_length_ &&
      runs.src_offsets[last] == last * runs.length * src_size) {
    return write_short_runs(runs, prefetcher, scratch);
  }
  for (int64_t i = 0; i < runs.count; ++i) {
    write_run(runs.src + runs.src_offsets[i], runs.dst + runs.dst_offsets[i], runs.length,
              runs.dst_step, stream, prefetcher, scratch);
  }
}

// Takes runs that touch in the tile through the stages as one, with a packed copy standing in for
// their destination.
void Output::write_short_runs(const ElementRuns& runs, Prefetcher& prefetcher,
                              OutputScratch& scratch) const {
  constexpr int64_t most_runs = 128;
  const int64_t size = request_.dst.size;
  const int64_t group = std::min({most_runs, runs.count, chunk_length_ / runs.length});
  int64_t packed_offsets[most_runs];
  for (int64_t i = 0; i < group; ++i) packed_offsets[i] = i * runs.length * size;
  const int64_t unit = runs.dst_step == size ? runs.length * size : size;
  const int64_t units = runs.dst_step == size ? 1 : runs.length;
  const Gather move = kernels_->strided_gather(unit);
  std::byte* const packed = scratch.packed.data();
  Prefetcher idle;

  for (int64_t first = 0; first < runs.count; first += group) {
    GatherShape shape{.unit = unit,
                      .rows = units,
                      .planes = std::min(group, runs.count - first),
                      .plane_src = runs.dst_offsets + first,
                      .plane_dst = packed_offsets,
                      .src_step = runs.dst_step,
                      .dst_step = size};
    if (request_.beta != 0.0) move(shape, runs.dst, packed, idle);
    write_chunk(runs.src + runs.src_offsets[first], packed, shape.planes * runs.length, size, false,
                prefetcher, scratch);
    std::swap(shape.plane_src, shape.plane_dst);
    std::swap(shape.src_step, shape.dst_step);
    move(shape, packed, runs.dst, idle);
  }
}

// When streaming, cuts the run so that all chunks but the first and the last are whole lines.
void Output::write_run(const std::byte* src, std::byte* dst, int64_t length, int64_t dst_step,
                       bool stream, Prefetcher& prefetcher, OutputScratch& scratch) const {
  const int64_t size = request_.dst.size;
  const int size_bits = std::countr_zero<uint64_t>(size);
  const bool direct = form_ == Form::converted && from_src_.is_direct() && from_src_.can_stream();
  for (int64_t count = 0; length > 0; length -= count) {
    count = std::min(chunk_length_, length);
    if (stream) {
      const int64_t head = bytes_to_line(dst);
      const int64_t whole = ((direct ? length : count) * size & -line_bytes) >> size_bits;
      if (head == 0 && whole > 0) count = whole;
      if (head != 0 && (head & (size - 1)) == 0) count = std::min(count, head >> size_bits);
    }
    write_chunk(src, dst, count, dst_step, stream, prefetcher, scratch);
    src += count * request_.src.size;
    dst += count * dst_step;
  }
}

void Output::write_chunk(const std::byte* src, std::byte* dst, int64_t count, int64_t dst_step,
                         bool stream, Prefetcher& prefetcher, OutputScratch& scratch) const {
  const bool computes = form_ == Form::scaled || form_ == Form::general;
  if (computes) src = compute(src, dst, count, dst_step, scratch);
  const Route& last = computes ? to_dst_ : from_src_;
  const int64_t size = request_.dst.size;
  const int64_t bytes = count * size;
  if (stream && last.can_stream() && (reinterpret_cast<uintptr_t>(dst) | bytes) % line_bytes == 0) {
    last.stream(src, dst, count, bytes / line_bytes, scratch.x, prefetcher);
  } else if (dst_step != size) {
    prefetcher.advance(bytes);
    move_spaced(last.run(src, nullptr, count, scratch.x), size, dst, dst_step, count);
  } else if (!stream && !last.empty()) {
    prefetcher.advance(bytes);
    last.run(src, dst, count, scratch.x);
  } else {
    const Writer writer = stream ? kernels_->copy.stream : kernels_->copy.store;
    writer(one_run(last.run(src, nullptr, count, scratch.x), dst, bytes, true),
           {1, 0, prefetcher, scratch.combiner});
  }
}

// Leaves alpha * x + beta * y in one of scratch.x.
const std::byte* Output::compute(const std::byte* src, const std::byte* dst, int64_t count,
                                 int64_t dst_step, OutputScratch& scratch) const {
  Prefetcher idle;
  const int64_t bytes = count * arithmetic_size_;
  const auto multiply = [&](const std::byte* values, std::complex<double> factor, Chunk* chunks) {
    std::byte* const product = Route::spare(chunks, values);
    if (factor.imag() != 0) {
      arithmetic_->multiply_complex(values, product, count, factor);
    } else {
      arithmetic_->scale.store(one_run(values, product, bytes, false),
                               {factor.real(), 0, idle, scratch.combiner});
    }
    return product;
  };
  // Multiplying each part by a real 1 changes no number, so that needs no case of its own.
  std::byte* const sum =
      multiply(from_src_.run(src, nullptr, count, scratch.x), request_.alpha, scratch.x);
  if (request_.beta == 0.0) return sum;

  if (dst_step != request_.dst.size) {
    move_spaced(dst, dst_step, scratch.y[0].data(), request_.dst.size, count);
    dst = scratch.y[0].data();
  }
  const std::byte* y = from_dst_.run(dst, nullptr, count, scratch.y);
  const bool real_beta = request_.beta.imag() == 0;
  if (!real_beta) y = multiply(y, request_.beta, scratch.y);
  arithmetic_->accumulate(one_run(y, sum, bytes, false),
                          {real_beta ? request_.beta.real() : 1, 1, idle, scratch.combiner});
  return sum;
}

void Output::move_spaced(const std::byte* src, int64_t src_step, std::byte* dst, int64_t dst_step,
                         int64_t count) const {
  const GatherShape shape{.unit = request_.dst.size,
                          .rows = count,
                          .planes = 1,
                          .plane_src = &no_offset,
                          .plane_dst = &no_offset,
                          .src_step = src_step,
                          .dst_step = dst_step};
  Prefetcher idle;
  kernels_->strided_gather(shape.unit)(shape, src, dst, idle);
}

}  // namespace restride::cpu
