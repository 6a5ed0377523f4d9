// A conversion between any two elements, as a short chain of stages that rounds only once.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/kernels/kernels.h"
#include "restride/dtype.h"

namespace restride::cpu {

/// Room for the elements that pass through the stages at once.
struct alignas(line_bytes) Chunk {
  static constexpr int64_t capacity = 2048;
  std::byte bytes[capacity];
};

class Route {
 public:
  Route() = default;
  Route(const Stages& stages, Element from, Element to, CastRule rule = {});

  bool empty() const { return length_ == 0; }
  /// True if it needs no chunk, and so takes any number of elements.
  bool is_one_stage() const { return length_ == 1; }
  /// The bytes of the widest element on the way.
  int64_t widest() const { return widest_; }

  /// Converts `count` elements, which fit a Chunk at their widest, and returns where the result is:
  /// at `dst` if that is not null, else in one of the two chunks, or at `src` for an empty route.
  const std::byte* run(const std::byte* src, std::byte* dst, int64_t count, Chunk* chunks) const {
    for (int i = 0; i < length_; ++i) {
      std::byte* const out = dst != nullptr && i + 1 == length_ ? dst : spare(chunks, src);
      steps_[i].store(one_run(src, out, count));
      src = out;
    }
    return src;
  }

  /// True if its one stage takes so many elements at full speed.
  bool fills_vector(int64_t count) const {
    const Stage& stage = steps_[0].stage;
    return count * steps_[0].numbers_per_element * (stage.store_halves ? 2 : 1) >= stage.group;
  }
  /// Here Runs::bytes counts elements.
  void run_one_stage(const Runs& runs) const { steps_[0].store(runs); }

  /// Converts into whole aligned lines, with streaming stores. Expects a stage at least.
  void stream(const std::byte* src, std::byte* dst, int64_t count, int64_t lines, bool in_parts,
              Chunk* chunks, Prefetcher& prefetcher) const {
    for (int i = 0; i + 1 < length_; ++i) {
      std::byte* const out = spare(chunks, src);
      steps_[i].store(one_run(src, out, count));
      src = out;
    }
    steps_[length_ - 1].stage.stream(src, dst, lines, in_parts, prefetcher);
  }

  /// The one of two chunks that does not hold `in_use`.
  static std::byte* spare(Chunk* chunks, const std::byte* in_use) {
    return chunks[in_use == chunks[0].bytes ? 1 : 0].bytes;
  }

 private:
  struct Step {
    void store(Runs runs) const {
      runs.bytes *= numbers_per_element;
      stage.store_for(runs.bytes)(runs);
    }

    Stage stage;
    int64_t numbers_per_element;
  };

  void add(Stage stage, int64_t numbers_per_element = 1);
  void add_signs(const Stages& stages, DType dtype, bool negate, bool conjugate);
  void add_dtypes(const Stages& stages, DType from, DType to, CastRule rule);
  void add_reals(const Stages& stages, DType from, DType to, int64_t parts, CastRule rule);

  // Three to decode, six to convert, three to encode.
  Step steps_[12];
  int length_ = 0;
  int64_t widest_ = 1;
};

}  // namespace restride::cpu
