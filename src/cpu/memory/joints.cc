#include "cpu/memory/joints.h"

#include <algorithm>

#include "cpu/memory/move_bytes.h"
#include "cpu/memory/prefetcher.h"

namespace restride::cpu {
namespace {

void store_side(std::byte* joint, Joints::Side side, const Line& bytes) {
  if (side == Joints::Side::after) return move_few_bytes(joint, bytes.bytes, bytes_to_line(joint));
  const int64_t count = bytes_into_line(joint);
  move_few_bytes(joint - count, bytes.bytes + line_bytes - count, count);
}

}  // namespace

void Joints::flush() {
  if (!used_) return;
  // Enough lines to cover the time that one takes to come from memory.
  constexpr int64_t ahead = 16;
  for (int64_t i = -ahead; i < capacity; ++i) {
    if (i + ahead < capacity && entries_[i + ahead].joint != nullptr) {
      prefetch(reinterpret_cast<uintptr_t>(entries_[i + ahead].joint));
    }
    if (i >= 0 && entries_[i].joint != nullptr) {
      store_side(entries_[i].joint, entries_[i].side, lines_[i]);
    }
  }
  forget();
}

void Joints::forget() {
  for (Index i = 0; i < capacity; ++i) entries_[i] = {nullptr, static_cast<Index>(i + 1), {}};
  std::ranges::fill(buckets_, none);
  free_ = 0;
  used_ = false;
}

}  // namespace restride::cpu
