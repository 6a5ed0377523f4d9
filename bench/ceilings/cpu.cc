// The benchmark's ceiling: the fastest plain copy that we know how to write. It shares no kernel
// and no thread with the library, so that a fault or a gain there cannot move the yardstick.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <thread>
#include <vector>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "ceilings.h"

namespace restride::bench {
namespace {

constexpr size_t kLine = 64;
constexpr size_t kPage = 4096;

struct Copy {
  uint8_t* dst;
  const uint8_t* src;
  size_t bytes;
  /// With streaming stores, the number of parts that advance side by side: one core's prefetchers
  /// fetch more from several sequences than from one. 0 asks for memcpy.
  size_t ways;
  size_t prefetch;  ///< How many bytes ahead the source is prefetched, or 0.
};

// Copies with StreamLine, which moves one cache line to an aligned destination.
template <void StreamLine(uint8_t*, const uint8_t*)>
void stream_lines(const Copy copy) {
  const size_t head = std::min(copy.bytes, -reinterpret_cast<uintptr_t>(copy.dst) % kLine);
  const size_t lines = (copy.bytes - head) / kLine;
  // The parts start at different offsets in a page, or they would compete for the same cache sets.
  const size_t most = lines / copy.ways * kLine;
  const size_t stagger = kPage / copy.ways / kLine * kLine;
  const size_t part = most < stagger ? 0 : most - (most - stagger) % kPage;

  std::memcpy(copy.dst, copy.src, head);
  for (size_t first = head; first < head + part; first += kLine) {
    for (size_t way = 0, at = first; way < copy.ways; ++way, at += part) {
      if (copy.prefetch != 0) {
        const uintptr_t ahead = reinterpret_cast<uintptr_t>(copy.src) + at + copy.prefetch;
        __builtin_prefetch(reinterpret_cast<const void*>(ahead));
      }
      StreamLine(copy.dst + at, copy.src + at);
    }
  }
  const size_t done = head + part * copy.ways;
  std::memcpy(copy.dst + done, copy.src + done, copy.bytes - done);
}

#if defined(__x86_64__)

[[gnu::target("avx512f")]] void line_avx512(uint8_t* dst, const uint8_t* src) {
  _mm512_stream_si512(reinterpret_cast<__m512i*>(dst), _mm512_loadu_si512(src));
}

[[gnu::target("avx")]] void line_avx(uint8_t* dst, const uint8_t* src) {
  const __m256i low = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(src));
  const __m256i high = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(src) + 1);
  _mm256_stream_si256(reinterpret_cast<__m256i*>(dst), low);
  _mm256_stream_si256(reinterpret_cast<__m256i*>(dst) + 1, high);
}

void line_sse2(uint8_t* dst, const uint8_t* src) {
  for (int i = 0; i < 4; ++i) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(dst) + i,
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(src) + i));
  }
}

[[gnu::target("avx512f"), gnu::flatten]] void stream_avx512(const Copy& copy) {
  stream_lines<line_avx512>(copy);
}

[[gnu::target("avx"), gnu::flatten]] void stream_avx(const Copy& copy) {
  stream_lines<line_avx>(copy);
}

void stream(const Copy& copy) {
  if (__builtin_cpu_supports("avx512f")) {
    stream_avx512(copy);
  } else if (__builtin_cpu_supports("avx")) {
    stream_avx(copy);
  } else {
    stream_lines<line_sse2>(copy);
  }
}

void finish_streaming() { _mm_sfence(); }

#else

void line_portable(uint8_t* dst, const uint8_t* src) {
#if defined(__aarch64__)
  asm volatile(
      "ldp q0, q1, [%1]\n ldp q2, q3, [%1, #32]\n"
      "stnp q0, q1, [%0]\n stnp q2, q3, [%0, #32]"
      :
      : "r"(dst), "r"(src)
      : "v0", "v1", "v2", "v3", "memory");
#else
  std::memcpy(dst, src, kLine);
#endif
}

void stream(const Copy& copy) { stream_lines<line_portable>(copy); }
void finish_streaming() {}

#endif

// Returns once `flag` is not `old`. It spins long enough to bridge two copies in a row, then sleeps
// so that it takes nothing from whoever is timed next.
void await_change(const std::atomic<int>& flag, int old) {
  const auto patience = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
  while (flag.load() == old) {
    if (std::chrono::steady_clock::now() > patience) flag.wait(old);
  }
}

// Persistent threads, each of which takes the same part in every run and so keeps it in its cache.
class Copier {
 public:
  explicit Copier(size_t threads) : parts_(std::max<size_t>(threads, 1)) {
    try {
      for (size_t index = 1; index < parts_.size(); ++index) {
        workers_.emplace_back([this, index] { serve(index); });
      }
    } catch (...) {
      stop();
      throw;
    }
  }
  ~Copier() { stop(); }

  // Returns the seconds that `repeats` runs of all the copies took.
  double time(std::span<const Copy> copies, size_t repeats) {
    share_out(copies);
    const auto start = std::chrono::steady_clock::now();
    for (size_t i = 0; i < repeats; ++i) run();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  void share_out(std::span<const Copy> copies) {
    size_t total = 0;
    for (const Copy& copy : copies) total += copy.bytes;
    const size_t each = (total / parts_.size() / kLine + 1) * kLine;
    for (std::vector<Copy>& part : parts_) part.clear();
    for (size_t done = 0; const Copy& copy : copies) {
      for (size_t at = 0, bytes = 0; at < copy.bytes; at += bytes, done += bytes) {
        bytes = std::min(copy.bytes - at, each - done % each);
        parts_[done / each].push_back(
            {copy.dst + at, copy.src + at, bytes, copy.ways, copy.prefetch});
      }
    }
  }

  void run() {
    if (workers_.empty()) return run_part(0);
    busy_ = static_cast<int>(workers_.size());
    start_round();
    run_part(0);
    for (int busy; (busy = busy_) != 0;) await_change(busy_, busy);
  }

  void run_part(size_t index) const {
    bool streamed = false;
    for (const Copy& copy : parts_[index]) {
      copy.ways == 0 ? void(std::memcpy(copy.dst, copy.src, copy.bytes)) : stream(copy);
      streamed |= copy.ways != 0;
    }
    if (streamed) finish_streaming();
  }

  void serve(size_t index) {
    for (int seen = 0;; seen ^= 1) {
      await_change(round_, seen);
      if (stopping_) return;
      run_part(index);
      if (--busy_ == 0) busy_.notify_one();
    }
  }

  void start_round() {
    round_ ^= 1;
    round_.notify_all();
  }

  void stop() {
    stopping_ = true;
    start_round();
    for (std::thread& worker : workers_) worker.join();
  }

  std::vector<std::vector<Copy>> parts_;  // For each thread.
  std::vector<std::thread> workers_;
  bool stopping_ = false;
  std::atomic<int> round_ = 0;  // Flips when there is a new run.
  std::atomic<int> busy_ = 0;   // The workers that have not finished it.
};

// A row for each copy: the addresses of its destination and its source, and its bytes.
using Table = nb::ndarray<const uint64_t, nb::shape<-1, 3>, nb::c_contig, nb::device::cpu>;

// It keeps the GIL, so that calls never overlap.
double time_copies(Copier& copier, const Table& table, uint8_t ways, uint16_t prefetch,
                   size_t repeats) {
  std::vector<Copy> copies;
  copies.reserve(table.shape(0));
  for (size_t i = 0; i < table.shape(0); ++i) {
    copies.push_back({reinterpret_cast<uint8_t*>(table(i, 0)),
                      reinterpret_cast<const uint8_t*>(table(i, 1)), table(i, 2), ways, prefetch});
  }
  return copier.time(copies, repeats);
}

}  // namespace

void bind_cpu_copier(nb::module_& module) {
  nb::class_<Copier>(module, "Copier")
      .def(nb::init<size_t>(), nb::arg("threads"))
      .def("time", &time_copies, nb::arg("table").noconvert(), nb::arg("ways"), nb::arg("prefetch"),
           nb::arg("repeats"));
}

}  // namespace restride::bench
