// The writers for each instruction set: contiguous runs go to memory, scaled on the way if asked.
#include <algorithm>
#include <bit>
#include <cstring>
#include <type_traits>
#include <utility>

#include "cpu/kernels/simd.h"
#include "cpu/memory/move_bytes.h"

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

// It goes from the run's start, or with a Direction of -1 from its end.
template <int Direction = 1, class Operation>
HWY_INLINE void store_run(const Operation& operation, const std::byte* src, std::byte* dst,
                          int64_t bytes, bool prefetches, auto& pace) {
  if (bytes < vector_bytes) return store_short_run<vector_bytes / 2>(operation, src, dst, bytes);
  // The first and the last vector overlap the aligned ones, so they are computed before those are
  // written. The last is left as late as that allows, so that the run is read nearly in order.
  const int64_t last = bytes - vector_bytes;
  if constexpr (Direction < 0) src += last, dst += last;
  const auto compute = [&](int64_t at) RESTRIDE_INLINE_LAMBDA {
    return operation(load(src + Direction * at), dst + Direction * at);
  };
  const Bytes first_vector = compute(0);
  int64_t at =
      bytes_to_line<Direction>(dst) % vector_bytes & -int64_t{sizeof(typename Operation::Number)};
  // In the last cache, rows that are written in order gain a tenth. Only a copy can do so in place.
  constexpr bool is_in_order = std::is_same_v<Operation, Copy>;
  if constexpr (is_in_order) store(dst, first_vector);
  constexpr int64_t stretch = 4 * line_bytes;
  for (; at + stretch <= last; at += stretch) {
    pace.advance(stretch);
    if (prefetches) {
      prefetch_ahead<stretch>(src + Direction * at, Direction);
      prefetch_ahead<stretch>(dst + Direction * at, Direction);
    }
    RESTRIDE_UNROLL for (int64_t k = 0; k < stretch; k += vector_bytes) {
      store(dst + Direction * (at + k), compute(at + k));
    }
  }
  pace.advance(bytes - at);
  const Bytes last_vector = compute(last);
  for (; at < last; at += vector_bytes) store(dst + Direction * at, compute(at));
  if constexpr (!is_in_order) store(dst, first_vector);
  store(dst + Direction * last, last_vector);
}

// Runs of up to so many bytes report their progress at once.
constexpr int64_t short_run_bytes = 4 * line_bytes;

// For runs of so many vectors, the last of which may overlap the one before it. Aligning them would
// take more stores than it saves.
template <class Operation, int Vectors = short_run_bytes / vector_bytes>
void store_few_vectors(const Runs& given, const WriteContext& context) {
  if constexpr (Vectors > 1) {
    if (given.bytes <= (Vectors - 1) * vector_bytes) {
      return store_few_vectors<Operation, Vectors - 1>(given, context);
    }
  }
  const Runs runs = given;
  const Operation operation(context.alpha, context.beta);
  const int64_t last = runs.bytes - vector_bytes;
  with_pace(context.prefetcher, [&](auto& pace) RESTRIDE_INLINE_LAMBDA {
    for_each_run(runs, [&](const std::byte* src, std::byte* dst) RESTRIDE_INLINE_LAMBDA {
      pace.advance(runs.bytes);
      const Bytes last_vector = operation(load(src + last), dst + last);
      RESTRIDE_UNROLL for (int64_t at = 0; at < (Vectors - 1) * vector_bytes; at += vector_bytes) {
        store(dst + at, operation(load(src + at), dst + at));
      }
      store(dst + last, last_vector);
    });
  });
}

// A plain copy in steps of `Step` bytes, with aligned stores. It calls before(at) for each step.
template <int64_t Step, int64_t Width>
HWY_INLINE void copy_run(const std::byte* src, std::byte* dst, int64_t bytes, const auto& before) {
  const int64_t last = bytes - Step;
  copy_vectors<Width, Width>(dst, src);
  for (int64_t at = Width - bytes_into_line(dst) % Width; at < last; at += Step) {
    before(at);
    copy_vectors<Step, Width>(dst + at, src + at);
  }
  copy_vectors<Step, Width>(dst + last, src + last);
}

// Unless `lead` is 0, each run asks for the lines of a later one as it goes. Inlined, it would
// spill a register in each run, and that one store takes Ice Lake a third longer.
template <int64_t Step>
HWY_NOINLINE void copy_runs(const Runs& given, int64_t lead) {
  constexpr int64_t width = std::min(vector_bytes, Step);
  const Runs runs = given;
  if (lead == 0) {
    return for_each_run(runs, [&](const std::byte* src, std::byte* dst) RESTRIDE_INLINE_LAMBDA {
      copy_run<Step, width>(src, dst, runs.bytes, [](int64_t) {});
    });
  }
  for (int64_t i = 0; i < runs.count; ++i) {
    const int64_t later = std::min(i + lead, runs.count - 1);
    const auto later_src = reinterpret_cast<uintptr_t>(runs.src + runs.src_offsets[later]);
    const auto later_dst = reinterpret_cast<uintptr_t>(runs.dst + runs.dst_offsets[later]);
    copy_run<line_bytes, width>(runs.src + runs.src_offsets[i], runs.dst + runs.dst_offsets[i],
                                runs.bytes, [&](int64_t at) RESTRIDE_INLINE_LAMBDA {
                                  prefetch(later_src + at);
                                  prefetch(later_dst + at);
                                });
  }
}

template <class Operation, int Direction>
HWY_INLINE void store_each_run(const Runs& given, const WriteContext& context) {
  const Runs runs = given;
  const Operation operation(context.alpha, context.beta);
  with_pace(context.prefetcher, [&](auto& pace) RESTRIDE_INLINE_LAMBDA {
    for_each_run(runs, [&](const std::byte* src, std::byte* dst) RESTRIDE_INLINE_LAMBDA {
      store_run<Direction>(operation, src, dst, runs.bytes, runs.prefetches, pace);
    });
  });
}

template <class Operation>
void store_runs(const Runs& given, const WriteContext& context) {
  if (given.goes_back) return store_each_run<Operation, -1>(given, context);
  if (std::is_same_v<Operation, Copy> && context.prefetcher.is_idle() &&
      (context.lead_runs != 0 || !given.prefetches)) {
    if (context.in_half_lines && given.bytes > line_bytes) {
      return copy_runs<line_bytes / 2>(given, context.lead_runs);
    }
    if (given.bytes > short_run_bytes) return copy_runs<line_bytes>(given, context.lead_runs);
  }
  if (given.bytes >= vector_bytes && given.bytes <= short_run_bytes) {
    return store_few_vectors<Operation>(given, context);
  }
  store_each_run<Operation, 1>(given, context);
}

#if HWY_ARCH_X86_64
void copy_strings(const Runs& given, const WriteContext& /*context*/) {
  const Runs runs = given;
  for_each_run(runs, [&](const std::byte* src, std::byte* dst) RESTRIDE_INLINE_LAMBDA {
    int64_t bytes = runs.bytes;
    asm volatile("rep movsb" : "+D"(dst), "+S"(src), "+c"(bytes) : : "memory");
  });
}
#else
constexpr Writer copy_strings = nullptr;
#endif

// The least that one store can stream. Those that follow each other fill one line together.
constexpr int64_t part_bytes = 16;

// How a loop streams: with an idle Prefetcher, reporting to one, or as in WriteContext.
enum class Pace : uint8_t { alone, by_line, by_run, in_parts };

// The two sources of lines for stream_runs: an operation on vectors, and the Converter.
template <class Operation>
class Computed {
 public:
  explicit Computed(const WriteContext& context) : operation_(context.alpha, 0) {}

  HWY_INLINE void store_line(const std::byte* src, int64_t at, std::byte* dst) const {
    Bytes vectors[vectors_per_line];
    RESTRIDE_UNROLL for (int i = 0; i < vectors_per_line; ++i) {
      vectors[i] = operation_(load(src + at + i * vector_bytes), nullptr);
    }
    RESTRIDE_UNROLL for (int i = 0; i < vectors_per_line; ++i) {
      store(dst + i * vector_bytes, vectors[i]);
    }
  }

  // Less than a line, with ordinary stores. It lies within the line's worth from `line_at`.
  HWY_INLINE void store_part(const std::byte* src, int64_t /*line_at*/, int64_t at, std::byte* dst,
                             int64_t bytes) const {
    Prefetcher idle;
    store_run(operation_, src + at, dst, bytes, false, idle);
  }

  template <Pace pace>
  HWY_INLINE void stream_lines(const std::byte* src, int64_t at, std::byte* dst, int64_t lines,
                               Prefetcher& prefetcher) const {
    if constexpr (pace == Pace::in_parts) {
      return take_steps(lines, true, [&](int64_t i) RESTRIDE_INLINE_LAMBDA {
        prefetch_ahead<line_bytes>(src + at + i * line_bytes);
        stream_lines<Pace::by_line>(src, at + i * line_bytes, dst + i * line_bytes, 1, prefetcher);
      });
    }
    if constexpr (pace == Pace::by_line) {
      for (; lines >= 4; lines -= 4, at += 4 * line_bytes, dst += 4 * line_bytes) {
        prefetcher.advance(4 * line_bytes);
        stream_lines<Pace::by_run>(src, at, dst, 4, prefetcher);
      }
    }
    for (src += at; lines > 0; --lines, src += line_bytes, dst += line_bytes) {
      if constexpr (pace == Pace::by_line) prefetcher.advance(line_bytes);
      if constexpr (pace == Pace::alone) {  // Or else the hardware's prefetcher falls behind.
        prefetch<Into::l2>(reinterpret_cast<uintptr_t>(src) + ahead_bytes);
      }
      RESTRIDE_UNROLL for (int64_t k = 0; k < line_bytes; k += vector_bytes) {
        stream(dst + k, operation_(load(src + k), nullptr));
      }
    }
  }

  // Streams the line that has the `tail` bytes before `end`, and then those at `next`. Returns
  // false, with nothing done, if they would have to meet in memory.
  HWY_INLINE bool stream_joint(const std::byte* end, int64_t tail, const std::byte* next,
                               std::byte* dst) const {
#if RESTRIDE_TARGET_IS_AVX512
    // Masked loads would wait for the lines beside the two runs, which may be gaps in memory.
    const hn::Repartition<uint32_t, BytesTag> d;
    const auto words_from = [&](uint32_t first) RESTRIDE_INLINE_LAMBDA {
      const auto indices = hn::Add(hn::Iota(d, 0), hn::Set(d, first));
      return hn::Vec<decltype(d)>{
          _mm512_permutex2var_epi32(load(end - line_bytes).raw, indices.raw, load(next).raw)};
    };
    const auto skipped = static_cast<uint32_t>(line_bytes - tail);
    auto line = words_from(skipped / 4);
    if (const auto bits = static_cast<int>(skipped % 4 * 8); bits != 0) {
      line = hn::Or(hn::ShiftRightSame(line, bits),
                    hn::ShiftLeftSame(words_from(skipped / 4 + 1), 32 - bits));
    }
    stream(dst, operation_(hn::BitCast(BytesTag(), line), nullptr));
#else
    if (tail % part_bytes != 0) return false;
    RESTRIDE_UNROLL for (int64_t k = 0; k < line_bytes; k += part_bytes) {
      stream_part((k < tail ? end : next) + (k - tail), dst + k);
    }
#endif
    return true;
  }

  // Streams whole lines, from `head` bytes into a run of `Bytes` to as far into the next.
  template <int64_t Bytes>
  HWY_INLINE void stream_link(const std::byte* src, int64_t head, const std::byte* next,
                              std::byte* dst) const {
    Prefetcher idle;
    if (head == 0) return stream_lines<Pace::by_run>(src, 0, dst, Bytes / line_bytes, idle);
    constexpr int64_t inner = Bytes - line_bytes;
    if constexpr (RESTRIDE_TARGET_IS_AVX512) {
      stream_lines<Pace::by_run>(src, head, dst, inner / line_bytes, idle);
    } else {
      RESTRIDE_UNROLL for (int64_t k = 0; k < inner; k += part_bytes) {
        stream_part(src + head + k, dst + k);
      }
    }
    stream_joint(src + Bytes, line_bytes - head, next, dst + inner);
  }

 private:
  HWY_INLINE void stream_part(const std::byte* src, std::byte* dst) const {
    const hn::FixedTag<uint8_t, part_bytes> d;
    hn::Stream(operation_(hn::LoadU(d, lanes_at<uint8_t>(src)), nullptr), d,
               lanes_at<uint8_t>(dst));
  }

  Operation operation_;
};

class Converted {
 public:
  explicit Converted(const WriteContext& context) : converter_(*context.converter) {}

  void store_line(const std::byte* src, int64_t at, std::byte* dst) const {
    converter_.store_line(src, at, dst);
  }
  void store_part(const std::byte* src, int64_t line_at, int64_t at, std::byte* dst,
                  int64_t bytes) const {
    Line line;
    store_line(src, line_at, line.bytes);
    move_few_bytes(dst, line.bytes + (at - line_at), bytes);
  }
  template <Pace pace>
  void stream_lines(const std::byte* src, int64_t at, std::byte* dst, int64_t lines,
                    Prefetcher& prefetcher) const {
    converter_.stream_lines(src, at, dst, lines, pace == Pace::in_parts, prefetcher);
  }

  bool stream_joint(const std::byte*, int64_t, const std::byte*, std::byte*) const { return false; }

 private:
  Converter& converter_;
};

// Returns where to put the 64 bytes before a joint, and after them the 64 that follow it.
HWY_INLINE std::byte* meet(std::byte* joint, Joints& joints) {
  Joints::Meeting& meeting = joints.next_meeting();
  if (std::byte* const earlier = std::exchange(meeting.joint, joint)) {
    const int64_t before = bytes_into_line(earlier);
    stream_line(earlier - before, meeting.sides + line_bytes - before);
  }
  return meeting.sides;
}

// Hands over the 64 bytes from `at` in a run, which lie on one side of a joint.
template <Joints::Side side, class Lines>
HWY_NOINLINE void join(const Lines lines, const std::byte* src, int64_t at, std::byte* joint,
                       Joints& joints) {
  if (joints.is_bound(joint)) {
    const int64_t before = bytes_into_line(joint);
    side == Joints::Side::before
        ? lines.store_part(src, at, at + line_bytes - before, joint - before, before)
        : lines.store_part(src, at, at, joint, line_bytes - before);
  } else if (const std::byte* const other = joints.take(joint)) {
    constexpr int64_t own = side == Joints::Side::before ? 0 : line_bytes;
    std::byte* const sides = meet(joint, joints);
    copy_line(sides + line_bytes - own, other);
    lines.store_line(src, at, sides + own);
  } else {
    lines.store_line(src, at, joints.wait(joint, side));
  }
}

// For runs that follow each other in the destination, just before they need it. The walk of the
// page table holds the core up, so that for the prefetcher's page is made at the same time.
HWY_INLINE void touch_next_pages(const std::byte* dst, int64_t run_bytes,
                                 const Prefetcher& prefetcher) {
  const auto at = reinterpret_cast<uintptr_t>(dst);
  if (at % least_page < static_cast<uint64_t>(run_bytes)) {
    prefetch<Into::passing>((at + translated_bytes) | (least_page - 1));
    prefetcher.translate_ahead();
  }
}

// Asks for the source of run i, if there is one.
HWY_INLINE void prefetch_run(const Runs& runs, int64_t i) {
  if (i >= runs.count) return;
  const uintptr_t start = reinterpret_cast<uintptr_t>(runs.src) + runs.src_offsets[i];
  for (int64_t at = runs.bytes - 1; at >= 0; at -= line_bytes) prefetch(start + at);
}

// Short runs of whole lines' length that follow each other are a chain. This goes from the first
// whole line of run i to that of the chain's last run, which is returned. With the length known and
// nothing else in the loop, Zen 5 gains up to a tenth.
template <class Lines, int64_t Bytes = short_run_bytes>
HWY_NOINLINE int64_t stream_chain(const Runs& runs, int64_t i, int64_t lead,
                                  const WriteContext& context) {
  if constexpr (Bytes > line_bytes) {
    if (runs.bytes < Bytes) return stream_chain<Lines, Bytes - line_bytes>(runs, i, lead, context);
  }
  const Lines lines(context);
  Prefetcher prefetcher = context.prefetcher;
  const std::byte* const base = runs.src;
  const int64_t* const offsets = runs.src_offsets;
  const int64_t* const places = runs.dst_offsets;
  const int64_t last = runs.count - 1;
  const int64_t head = bytes_to_line(runs.dst + places[i]);
  std::byte* dst = runs.dst + places[i] + head;
  for (; i < last && places[i + 1] == places[i] + Bytes; ++i) {
    prefetcher.advance(Bytes);
    if (i + lead <= last) {
      prefetch_lines<Bytes / line_bytes>(base + offsets[i + lead] + line_bytes - 1);
    }
    lines.template stream_link<Bytes>(base + offsets[i], head, base + offsets[i + 1], dst);
    dst += Bytes;
    touch_next_pages(dst, Bytes, prefetcher);
  }
  context.prefetcher = prefetcher;
  return i;
}

// Rows of a few lines take a tenth longer unless the loop knows whether the prefetcher has work,
// and whether all joints cut their lines alike.
template <class Lines, Pace pace, bool InPhase>
HWY_NOINLINE void stream_runs_as(const Runs& given, const WriteContext& context) {
  const Runs runs = given;
  Lines lines(context);
  Joints* const joints = context.joints;
  const int64_t lead = context.lead_runs > 0 ? context.lead_runs : runs.count;
  Prefetcher prefetcher = context.prefetcher;
  // A run that goes in parts is so long that its joints may as well wait.
  const bool may_merge = pace != Pace::in_parts && !runs.starts_at_line && !runs.ends_at_line;
  const int64_t bytes = runs.bytes + (runs.ends_at_line ? line_bytes - 1 : 0);
  for (int64_t i = 0; i < runs.count;) {
    const std::byte* src = runs.src + runs.src_offsets[i];
    std::byte* dst = runs.dst + runs.dst_offsets[i];
    int64_t head = bytes_to_line(dst);
    if (head != 0 && !runs.starts_at_line) join<Joints::Side::after>(lines, src, 0, dst, *joints);
    if constexpr (pace == Pace::by_run) {
      const bool may_chain =
          may_merge && (RESTRIDE_TARGET_IS_AVX512 || (context.chains && head % part_bytes == 0));
      if (may_chain && i + 1 < runs.count &&
          runs.dst + runs.dst_offsets[i + 1] == dst + runs.bytes) {
        context.prefetcher = prefetcher;
        i = stream_chain<Lines>(given, i, lead, context);
        lines = Lines(context);  // Which spares its vectors a place on the stack.
        prefetcher = context.prefetcher;
        src = runs.src + runs.src_offsets[i];
        dst = runs.dst + runs.dst_offsets[i];
      }
    }
    // Runs that follow each other in the destination go as one.
    int64_t tail;
    for (;; head = InPhase ? head : -tail & (line_bytes - 1)) {
      const uint64_t rest = bytes - head;
      prefetch_run(runs, i + lead);
      if constexpr (pace == Pace::by_run) prefetcher.advance(runs.bytes);
      lines.template stream_lines<pace>(src, head, dst + head, rest / line_bytes, prefetcher);
      tail = rest % line_bytes;
      dst += runs.bytes;
      if (++i == runs.count || !may_merge || runs.dst + runs.dst_offsets[i] != dst) break;
      const std::byte* const before = std::exchange(src, runs.src + runs.src_offsets[i]);
      touch_next_pages(dst, runs.bytes, prefetcher);
      if (tail == 0) continue;
      if constexpr (pace == Pace::by_line) prefetcher.advance(line_bytes);
      if (lines.stream_joint(before + runs.bytes, tail, src, dst - tail)) [[likely]]
        continue;
      std::byte* const sides = meet(dst, *joints);
      lines.store_line(before, runs.bytes - line_bytes, sides);
      lines.store_line(src, 0, sides + line_bytes);
    }
    if (tail == 0 || runs.ends_at_line) continue;
    if constexpr (pace != Pace::by_run) prefetcher.advance(line_bytes);
    join<Joints::Side::before>(lines, src, runs.bytes - line_bytes, dst, *joints);
  }
  context.prefetcher = prefetcher;
}

template <class Lines>
void stream_runs(const Runs& runs, const WriteContext& context) {
  using enum Pace;
  if (context.in_parts) return stream_runs_as<Lines, in_parts, false>(runs, context);
  if constexpr (!std::is_same_v<Lines, Converted>) {
    if (context.prefetcher.is_idle()) return stream_runs_as<Lines, alone, false>(runs, context);
    if (runs.bytes % line_bytes == 0) {
      return runs.bytes <= short_run_bytes ? stream_runs_as<Lines, by_run, true>(runs, context)
                                           : stream_runs_as<Lines, by_line, true>(runs, context);
    }
  }
  stream_runs_as<Lines, by_line, false>(runs, context);
}

void finish_streaming(Joints& joints) {
  for (size_t i = 0; i < Joints::delay; ++i) meet(nullptr, joints);
  joints.flush();
  hwy::FlushStream();
}

template <class T>
void add_arithmetic(Arithmetic& arithmetic) {
  arithmetic.scale = store_runs<Scale<T, false>>;
  arithmetic.accumulate = store_runs<Scale<T, true>>;
}

void add_writers(Kernels& table) {
  table.name = hwy::TargetName(HWY_TARGET);
  table.copy = store_runs<Copy>;
  table.copy_strings = copy_strings;
  add_arithmetic<float>(table.float32);
  add_arithmetic<double>(table.float64);
  Streaming& streaming = table.streaming;
  streaming.copy = stream_runs<Computed<Copy>>;
  streaming.scale_float32 = stream_runs<Computed<Scale<float, false>>>;
  streaming.scale_float64 = stream_runs<Computed<Scale<double, false>>>;
  streaming.convert = stream_runs<Converted>;
  streaming.finish = finish_streaming;
}
#else
void add_writers(Kernels&) {}
#endif

}  // namespace
}  // namespace restride::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace restride::cpu {

void add_simd_writers(int64_t target, Kernels& table) {
  RESTRIDE_VERSION_FOR(target, add_writers)(table);
}

}  // namespace restride::cpu
#endif
