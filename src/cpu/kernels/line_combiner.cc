#include "cpu/kernels/line_combiner.h"

#include <utility>

#include "cpu/kernels/move_bytes.h"

namespace restride::cpu {

void LineCombiner::evict(size_t index) {
  __builtin_prefetch(reinterpret_cast<const void*>(tags_[index].address), 1);
  const size_t place = evictions_++ % queue_length;
  write_queued(place);
  queued_tags_[place] = std::exchange(tags_[index], {});
  queued_lines_[place] = line_of(index);
}

void LineCombiner::write_queued(size_t place) {
  auto* const dst = reinterpret_cast<std::byte*>(queued_tags_[place].address);
  for (uint64_t& present = queued_tags_[place].present; present != 0;) {
    const int first = std::countr_zero(present);
    const int count = std::countr_one(present >> first);
    move_few_bytes(dst + first, queued_lines_[place].bytes + first, count);
    present &= present + (uint64_t{1} << first);  // Clears that stretch of ones.
  }
}

void LineCombiner::flush_all() {
  for (size_t index = 0; index < slot_count; ++index) {
    if (tags_[index].present != 0) evict(index);
  }
  for (size_t place = 0; place < queue_length; ++place) write_queued(place);
  used_ = false;
}

}  // namespace restride::cpu
