// The writers for each instruction set: contiguous runs go to memory, scaled on the way if asked.
#include <algorithm>
#include <bit>
#include <type_traits>

#include "cpu/kernels/move_bytes.h"
#include "cpu/kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/simd_writers.cc"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace restride::cpu::HWY_NAMESPACE {
namespace {

#if RESTRIDE_TARGET_HAS_VECTORS
#include "cpu/kernels/vectors-inl.h"

// A run of fewer than 2 * Size bytes, as two vectors that overlap.
template <int64_t Size, class Operation>
HWY_INLINE void store_short_run(const Operation& operation, const std::byte* src, std::byte* dst,
                                int64_t bytes) {
  if constexpr (Size >= int64_t{sizeof(typename Operation::Number)}) {
    if (bytes < Size) return store_short_run<Size / 2>(operation, src, dst, bytes);
    const hn::FixedTag<uint8_t, Size> d;
    const int64_t last = bytes - Size;
    const auto first_vector = operation(hn::LoadU(d, lanes_at<uint8_t>(src)), dst);
    const auto last_vector = operation(hn::LoadU(d, lanes_at<uint8_t>(src + last)), dst + last);
    hn::StoreU(first_vector, d, lanes_at<uint8_t>(dst));
    hn::StoreU(last_vector, d, lanes_at<uint8_t>(dst + last));
  }
}

template <class Operation>
HWY_INLINE void store_run(const Operation& operation, const std::byte* src, std::byte* dst,
                          int64_t bytes, Prefetcher& prefetcher) {
  if (bytes < vector_bytes) return store_short_run<vector_bytes / 2>(operation, src, dst, bytes);
  // The first and the last vector overlap the aligned ones, so they are computed before those are
  // written.
  const int64_t last = bytes - vector_bytes;
  const Bytes first_vector = operation(load(src), dst);
  const Bytes last_vector = operation(load(src + last), dst + last);
  int64_t at = bytes_to_line(dst) % vector_bytes & -int64_t{sizeof(typename Operation::Number)};
  constexpr int64_t stretch = 4 * line_bytes;
  for (; at + stretch <= bytes; at += stretch) {
    prefetcher.advance(stretch);
    RESTRIDE_UNROLL for (int64_t k = 0; k < stretch; k += vector_bytes) {
      store(dst + at + k, operation(load(src + at + k), dst + at + k));
    }
  }
  prefetcher.advance(bytes - at);
  for (; at < last; at += vector_bytes) store(dst + at, operation(load(src + at), dst + at));
  store(dst, first_vector);
  store(dst + last, last_vector);
}

template <class Operation>
void store_runs(const Runs& given, const WriteContext& context) {
  const Runs runs = given;
  const Operation operation(context.alpha, context.beta);
  Prefetcher prefetcher = context.prefetcher;
  for (int64_t i = 0; i < runs.count; ++i) {
    store_run(operation, runs.src + runs.src_offsets[i], runs.dst + runs.dst_offsets[i],
              runs.lengths != nullptr ? runs.lengths[i] : runs.bytes, prefetcher);
  }
  context.prefetcher = prefetcher;
}

// Gives `bytes` within one line to the combiner. With `has_line`, the source may be read for a
// line's worth from that part's start, and up to its end.
template <class Operation>
HWY_NOINLINE void combine(const Operation operation, const std::byte* src, std::byte* dst,
                          int64_t bytes, bool has_line, LineCombiner& combiner) {
  const auto first = static_cast<int64_t>(reinterpret_cast<uintptr_t>(dst) % line_bytes);
  const uintptr_t line = reinterpret_cast<uintptr_t>(dst) - first;
  Prefetcher idle;
  if (combiner.is_at_bound(line)) return store_run(operation, src, dst, bytes, idle);

  if (combiner.whole != nullptr) stream_line(combiner.whole_dst, combiner.whole);
  std::byte* const part = combiner.add(line, first, first + bytes) + first;
  if (!has_line || (first != 0 && first + bytes != line_bytes)) {
    return store_run(operation, src, part, bytes, idle);
  }
  const int64_t from = first == 0 ? bytes - line_bytes : 0;  // The rest falls beside the slot.
  RESTRIDE_UNROLL for (int64_t k = 0; k < line_bytes; k += vector_bytes) {
    store(part + from + k, operation(load(src + from + k), nullptr));
  }
}

// Streams lines that are made of the last bytes of one run and the first of the next.
template <class Operation>
class Joiner {
 public:
#if RESTRIDE_TARGET_IS_AVX512
  HWY_INLINE void join(const Operation& operation, const std::byte* end, int64_t tail,
                       const std::byte* start, std::byte* dst) {
    const uint64_t in_head = ~uint64_t{0} << tail;
    const __m512i low = _mm512_maskz_loadu_epi8(~in_head, end - tail);
    stream(dst, operation(Bytes{_mm512_mask_loadu_epi8(low, in_head, start - tail)}, nullptr));
  }
  void finish() {}
#else
  // Without masked loads they meet in memory, and are loaded a few joints later, when their stores
  // have left the core's queue.
  HWY_INLINE void join(const Operation& operation, const std::byte* end, int64_t tail,
                       const std::byte* start, std::byte* dst) {
    Joint& joint = joints_[count_ % depth];
    if (count_++ >= depth) stream_line(joint.dst, joint.line);
    RESTRIDE_UNROLL for (int64_t k = 0; k < line_bytes; k += vector_bytes) {
      store(joint.ends + k, operation(load(end - line_bytes + k), nullptr));
      store(joint.ends + line_bytes + k, operation(load(start + k), nullptr));
    }
    joint.line = joint.ends + line_bytes - tail;
    joint.dst = dst;
  }
  HWY_INLINE void finish() {
    for (size_t i = 0; i < std::min(count_, depth); ++i)
      stream_line(joints_[i].dst, joints_[i].line);
  }

 private:
  struct Joint {
    alignas(line_bytes) std::byte ends[2 * line_bytes];
    const std::byte* line;
    std::byte* dst;
  };
  static constexpr size_t depth = 8;

  Joint joints_[depth];
  size_t count_ = 0;
#endif
};

template <class Operation>
void stream_runs(const Runs& given, const WriteContext& context) {
  const Runs runs = given;
  const Operation operation(context.alpha, context.beta);
  LineCombiner& combiner = context.combiner;
  Prefetcher prefetcher = context.prefetcher;
  const auto stream_lines = [&](const std::byte* src, std::byte* dst,
                                int64_t lines) RESTRIDE_INLINE_LAMBDA {
    RESTRIDE_UNROLL for (int64_t k = 0; k < lines * line_bytes; k += vector_bytes) {
      stream(dst + k, operation(load(src + k), nullptr));
    }
  };
  // What is left of the run before: `tail` bytes, up to these ends.
  Joiner<Operation> joiner;
  const std::byte* src_end = nullptr;
  std::byte* dst_end = nullptr;
  int64_t tail = 0;
  const bool has_line = runs.staged || runs.bytes >= line_bytes;

  for (int64_t i = 0; i < runs.count; ++i) {
    const std::byte* src = runs.src + runs.src_offsets[i];
    std::byte* dst = runs.dst + runs.dst_offsets[i];
    int64_t bytes = runs.lengths != nullptr ? runs.lengths[i] : runs.bytes;
    const int64_t head = std::min(bytes, bytes_to_line(dst));
    if (tail != 0 && dst == dst_end && tail + head == line_bytes && has_line) {
      joiner.join(operation, src_end, tail, src, dst - tail);
    } else {
      if (tail != 0) combine(operation, src_end - tail, dst_end - tail, tail, has_line, combiner);
      if (head != 0) combine(operation, src, dst, head, has_line, combiner);
    }
    src_end = src + bytes;
    dst_end = dst + bytes;
    src += head;
    dst += head;
    int64_t left = bytes - head;
    for (; left >= 4 * line_bytes; left -= 4 * line_bytes, bytes -= 4 * line_bytes) {
      prefetcher.advance(4 * line_bytes);
      stream_lines(src, dst, 4);
      src += 4 * line_bytes;
      dst += 4 * line_bytes;
    }
    prefetcher.advance(bytes);
    for (; left >= line_bytes; left -= line_bytes, src += line_bytes, dst += line_bytes) {
      stream_lines(src, dst, 1);
    }
    tail = left;
  }
  if (tail != 0) combine(operation, src_end - tail, dst_end - tail, tail, has_line, combiner);
  joiner.finish();
  context.prefetcher = prefetcher;
}

void finish_streaming(LineCombiner& combiner) {
  if (combiner.whole != nullptr) stream_line(combiner.whole_dst, combiner.whole);
  combiner.flush();
  hwy::FlushStream();
}

template <class T>
void add_arithmetic(Arithmetic& arithmetic) {
  arithmetic.scale = {store_runs<Scale<T, false>>, stream_runs<Scale<T, false>>};
  arithmetic.accumulate = store_runs<Scale<T, true>>;
}

void add_writers(Kernels& table) {
  table.name = hwy::TargetName(HWY_TARGET);
  table.copy = {store_runs<Copy>, stream_runs<Copy>};
  add_arithmetic<float>(table.float32);
  add_arithmetic<double>(table.float64);
  table.finish_streaming = finish_streaming;
}
#else
void add_writers(Kernels&) {}
#endif

}  // namespace
}  // namespace restride::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::cpu {

HWY_EXPORT(add_writers);
void add_simd_writers(Kernels& table) { HWY_DYNAMIC_DISPATCH(add_writers)(table); }

}  // namespace restride::cpu
#endif
