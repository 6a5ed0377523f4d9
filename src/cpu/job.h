// One run of a batch, and the choice that each of its items takes.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "cpu/choose.h"
#include "plan/backend.h"

namespace restride::cpu {

struct Job {
  static constexpr int64_t first_lines = 4;

  const std::byte* src_of(size_t item) const {
    return static_cast<const std::byte*>(buffers.src[batch.buffer_of(item)]) +
           batch.items[item].src_offset;
  }
  std::byte* dst_of(size_t item) const {
    return static_cast<std::byte*>(buffers.dst[batch.buffer_of(item)]) +
           batch.items[item].dst_offset;
  }

  [[gnu::always_inline]] void prefetch_source(size_t item, int64_t bytes) const {
    const std::byte* const src = src_of(item);
    for (int64_t at = 0; at < bytes; at += first_lines * line_bytes) {
      prefetch_lines<first_lines>(src + at);
    }
  }
  /// Fetches the item's first lines, or `early_bytes` of its source, on each side where the item
  /// before lies elsewhere. That doubles the speed of tiny tensors from all over the heap.
  [[gnu::always_inline]] void prefetch_if_far(size_t item, int64_t early_bytes = 0) const {
    const auto is_far = [early_bytes](const std::byte* start, const std::byte* before) {
      return reinterpret_cast<uintptr_t>(start) - reinterpret_cast<uintptr_t>(before) >
             static_cast<uint64_t>(early_bytes + least_page);
    };
    if (is_far(src_of(item), src_of(item - 1)))
      prefetch_source(item, std::max(early_bytes, line_bytes));
    if (is_far(dst_of(item), dst_of(item - 1))) prefetch_lines<first_lines>(dst_of(item));
  }

  Form form_of(size_t item) const {
    const bool updates = options.beta[item] != 0.0 || buffers.in_place;
    if (batch.values != nullptr) [[unlikely]]
      return updates ? Form::general_updated : Form::general;
    if (updates) return Form::updated;
    const std::complex<double> alpha = options.alpha[item];
    if (alpha.imag() != 0 || (options.conj && has_complex)) return Form::computed;
    return alpha.real() != 1 ? Form::scaled : Form::plain;
  }

  /// An item takes the first form, from its own on, whose choice suits its destination's address.
  /// One that reads the destination never streams, and so suits all.
  template <class ChoicesOf>
  const Choice& choice_of(size_t item, Form form, const ChoicesOf& choices_of) const {
    for (auto index = static_cast<size_t>(form);; ++index) {
      const Choice& choice = choices_of(index)[batch.items[item].recipe];
      if (choice.misalignment == 0 || (bytes_into_line(dst_of(item)) & choice.misalignment) == 0)
        return choice;
    }
  }

  bool shares_scalars() const { return options.alpha.shared() && options.beta.shared(); }
  /// Has each part that any of the choices has.
  Policy policy() const {
    Policy any = {};
    for (const Choices* const each : choices) {
      if (each != nullptr) any |= each->policy();
    }
    return any;
  }

  const Batch& batch;
  Buffers buffers;
  const RunOptions& options;
  const Kernels& kernels;
  const Tuning& tuning;
  bool has_complex;
  std::array<const Choices*, form_count> choices = {};  ///< For each form that an item takes.
};

}  // namespace restride::cpu
