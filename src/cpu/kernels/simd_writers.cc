// The writers for each instruction set: contiguous runs go to memory, scaled on the way if asked.
#include <algorithm>

#include "cpu/kernels/move_bytes.h"
#include "cpu/kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/simd_writers.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace restride::cpu::HWY_NAMESPACE {
namespace {

#if RESTRIDE_TARGET_HAS_VECTORS
namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::CappedTag<uint8_t, line_bytes> bytes_tag;
constexpr int64_t vector_bytes = hn::MaxLanes(bytes_tag);
using Bytes = hn::Vec<decltype(bytes_tag)>;

HWY_INLINE Bytes load(const std::byte* from) {
  return hn::LoadU(bytes_tag, reinterpret_cast<const uint8_t*>(from));
}
HWY_INLINE void store(std::byte* to, Bytes value) {
  hn::StoreU(value, bytes_tag, reinterpret_cast<uint8_t*>(to));
}
HWY_INLINE void stream(std::byte* to, Bytes value) {
  hn::Stream(value, bytes_tag, reinterpret_cast<uint8_t*>(to));
}

// An operation gives the vector to write at `dst`, and finishes a run of less than one vector.
struct Copy {
  explicit Copy(const WriteContext&) {}
  Bytes operator()(const std::byte* src, const std::byte*) const { return load(src); }
  void finish(const std::byte* src, std::byte* dst, int64_t bytes) const {
    move_few_bytes(dst, src, bytes);
  }
};

template <class T, bool Accumulate>
struct Scale {
  explicit Scale(const WriteContext& context)
      : alpha(static_cast<T>(context.alpha)), beta(static_cast<T>(context.beta)) {}

  Bytes operator()(const std::byte* src, const std::byte* dst) const {
    const hn::Repartition<T, decltype(bytes_tag)> d;
    auto value = hn::Mul(hn::Set(d, alpha), hn::BitCast(d, load(src)));
    if constexpr (Accumulate) {
      value = hn::Add(value, hn::Mul(hn::Set(d, beta), hn::BitCast(d, load(dst))));
    }
    return hn::BitCast(bytes_tag, value);
  }

  void finish(const std::byte* src, std::byte* dst, int64_t bytes) const {
    for (int64_t at = 0; at < bytes; at += sizeof(T)) {
      const T scaled = alpha * load_as<T>(src + at);
      store_as<T>(dst + at, Accumulate ? scaled + beta * load_as<T>(dst + at) : scaled);
    }
  }

  T alpha;
  T beta;
};

template <class Operation>
void store_runs(const Runs& given, const WriteContext& context) {
  const Runs runs = given;
  const Operation operation(context);
  Prefetcher prefetcher = context.prefetcher;
  for (int64_t i = 0; i < runs.count; ++i) {
    const std::byte* const src = runs.src + runs.src_offsets[i];
    std::byte* const dst = runs.dst + runs.dst_offsets[i];
    prefetcher.step();
    if (runs.bytes < vector_bytes) {
      operation.finish(src, dst, runs.bytes);
      continue;
    }
    // The last vector overlaps those before it, so it is computed before they are written.
    const int64_t last = runs.bytes - vector_bytes;
    const Bytes last_vector = operation(src + last, dst + last);
    int64_t at = 0;
    for (; at + line_bytes <= runs.bytes; at += line_bytes) {
      // Ordinary stores read their lines too, so there is twice as much to prefetch.
      prefetcher.step();
      if (!runs.staged || (at & line_bytes) != 0) prefetcher.step();
      for (int64_t k = at; k < at + line_bytes; k += vector_bytes) {
        store(dst + k, operation(src + k, dst + k));
      }
    }
    for (; at < last; at += vector_bytes) store(dst + at, operation(src + at, dst + at));
    store(dst + last, last_vector);
  }
  context.prefetcher = prefetcher;
}

// Hands bytes [first, last) of the line at `dst` to the combiner; `src` is where that line starts.
template <class Operation>
HWY_INLINE void stream_part(const Operation& operation, const std::byte* src, std::byte* dst,
                            int64_t first, int64_t last, bool staged, LineCombiner& combiner) {
  LineCombiner::Line padded;
  if (!staged) {
    padded = {};
    move_few_bytes(padded.bytes + first, src + first, last - first);
    src = padded.bytes;
  }
  const auto [tag, line] = combiner.slot_for(reinterpret_cast<uintptr_t>(dst));
  const uint64_t before = tag.present;
  const uint64_t present = before | (~uint64_t{0} >> (line_bytes - (last - first))) << first;
  const bool whole = present == ~uint64_t{0};
  tag.present = whole ? 0 : present;

  const hn::RebindToSigned<decltype(bytes_tag)> d;
  const auto below = hn::Set(d, static_cast<int8_t>(first - 1));
  const auto above = hn::Set(d, static_cast<int8_t>(last));
  for (int64_t k = 0; k < line_bytes; k += vector_bytes) {
    Bytes value = operation(src + k, nullptr);
    if (before != 0) {
      const auto place = hn::Iota(d, static_cast<int8_t>(k));
      const auto fresh = hn::And(hn::Gt(place, below), hn::Lt(place, above));
      value = hn::IfThenElse(hn::RebindMask(bytes_tag, fresh), value, load(line.bytes + k));
    }
    whole ? stream(dst + k, value) : store(line.bytes + k, value);
  }
}

template <class Operation>
HWY_INLINE void stream_lines(const Operation& operation, const std::byte* src, std::byte* dst,
                             int64_t lines) {
  for (int64_t k = 0; k < lines * line_bytes; k += vector_bytes) {
    stream(dst + k, operation(src + k, nullptr));
  }
}

template <class Operation>
void stream_runs(const Runs& given, const WriteContext& context) {
  const Runs runs = given;
  const Operation operation(context);
  Prefetcher prefetcher = context.prefetcher;
  LineCombiner& combiner = context.combiner;
  for (int64_t i = 0; i < runs.count; ++i) {
    // Count from the start of the destination's first line.
    const auto first =
        static_cast<int64_t>(reinterpret_cast<uintptr_t>(runs.dst + runs.dst_offsets[i]) % line_bytes);
    const std::byte* const src = runs.src + runs.src_offsets[i] - first;
    std::byte* const dst = runs.dst + runs.dst_offsets[i] - first;
    const int64_t end = first + runs.bytes;
    int64_t at = 0;
    if (first != 0) {
      prefetcher.step();
      stream_part(operation, src, dst, first, std::min(end, line_bytes), runs.staged, combiner);
      at = line_bytes;
    }
    for (; at + 2 * line_bytes <= end; at += 2 * line_bytes) {
      // For a staged tile, the gather has asked for the other half of the lines.
      prefetcher.step();
      if (!runs.staged) prefetcher.step();
      stream_lines(operation, src + at, dst + at, 2);
    }
    if (at + line_bytes <= end) {
      prefetcher.step();
      stream_lines(operation, src + at, dst + at, 1);
      at += line_bytes;
    }
    if (at < end) stream_part(operation, src + at, dst + at, 0, end - at, runs.staged, combiner);
  }
  context.prefetcher = prefetcher;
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
  table.fence = hwy::FlushStream;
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
