#include "kinds/slabs.h"

#include <utility>

#include "kinds/numpy.h"
#include "pages.h"

namespace restride::python {
namespace {

constexpr int64_t line = 64;
constexpr int64_t least_result = 1 << 10;          // Below it NumPy keeps freed blocks at hand.
constexpr int64_t least_batch = 64 << 10;          // Below it a slab costs more than it saves.
constexpr int64_t most_shared = 8 << 20;           // What one small result can keep alive.
constexpr int64_t most_result = int64_t{1} << 62;  // NumPy reports anything larger.
// A last huge page that is partly empty may add one part in so many to a slab.
constexpr int64_t waste_share = 16;

int64_t round_up(int64_t bytes, int64_t unit) { return (bytes + unit - 1) / unit * unit; }

}  // namespace

Slabs::Slabs(std::span<const Fresh> results) : results_(results) {
  int64_t total = 0;
  for (size_t i = 0; i < results.size() && total < least_batch; ++i) total += room_for(i);
  in_use_ = total >= least_batch;
}

char* Slabs::place(size_t i) {
  const int64_t room = in_use_ ? room_for(i) : 0;
  if (room == 0) return nullptr;
  if (room > left_) open(i);
  left_ -= room;
  return std::exchange(next_, next_ + room);
}

int64_t Slabs::room_for(size_t i) const {
  const int64_t bytes = results_[i].layout->count() * results_[i].layout->element.size;
  if (results_[i].zeroed || bytes < least_result || bytes > most_result) return 0;
  return round_up(bytes, line);
}

void Slabs::open(size_t first) {
  left_ = room_for(first);
  for (size_t i = first + 1; i < results_.size() && room_for(i) <= most_shared - left_; ++i) {
    left_ += room_for(i);
  }
  const int64_t alignment = left_ >= huge_page_bytes ? huge_page_bytes : line;
  const int64_t whole = round_up(left_, alignment);
  const int64_t used = whole - left_ <= left_ / waste_share ? whole : left_;
  void* data = nullptr;
  slab_ = new_bytes(used + alignment, data);
  char* const start = static_cast<char*>(data);
  next_ = start + (-reinterpret_cast<uintptr_t>(start) & (alignment - 1));
  if (alignment == line) return;
  // NumPy has asked for huge pages everywhere, which would make the padding resident.
  char* const tail = next_ + used / alignment * alignment;
  refuse_huge_pages(start, next_ - start);
  refuse_huge_pages(tail, start + used + alignment - tail);
}

}  // namespace restride::python
