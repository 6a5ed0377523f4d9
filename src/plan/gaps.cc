#include "plan/gaps.h"

#include <algorithm>
#include <bit>
#include <map>
#include <span>
#include <vector>

namespace restride {
namespace {

// A bit for each element of a buffer, which is set where a block lies.
class Coverage {
 public:
  Coverage(int64_t length, int64_t size) : words_(length / 64 + 1), size_(size) {}

  void cover(const Recipe& recipe, int64_t offset) {
    SmallVector<Loop, 8> outer;
    for (const Loop& loop : recipe.loops)
      outer.push_back({loop.extent, 0, loop.dst_stride / size_});
    int64_t run = 1;
    for (; !outer.empty() && outer.back().dst_stride == run; outer.pop_back()) {
      run *= outer.back().extent;
    }
    cover(outer, offset / size_, run);
  }

  // The first element from `at` on that is covered, or that is not. Expects that there is one.
  int64_t next(int64_t at, bool covered) const {
    const uint64_t flip = covered ? 0 : ~uint64_t{0};
    uint64_t word = (words_[at / 64] ^ flip) >> at % 64;
    for (; word == 0; word = words_[at / 64] ^ flip) at = (at | 63) + 1;
    return at + std::countr_zero(word);
  }

 private:
  void cover(std::span<const Loop> loops, int64_t at, int64_t run) {
    if (!loops.empty()) {
      for (int64_t i = 0; i < loops[0].extent; ++i) {
        cover(loops.subspan(1), at + i * loops[0].dst_stride, run);
      }
      return;
    }
    for (const int64_t end = at + run; at < end; at = (at | 63) + 1) {
      words_[at / 64] |= ~uint64_t{0} >> std::max<int64_t>(0, 64 - (end - at)) << at % 64;
    }
  }

  std::vector<uint64_t> words_;
  int64_t size_;
};

// Gaps of one length at even steps are one item, so that the batch stays small beside the buffer.
class Clearing {
 public:
  explicit Clearing(int64_t size) : size_(size), builder_(0, /*shares_buffers=*/true) {}

  void add(int64_t start, int64_t length) {
    Series& series = open_[length];
    if (series.count == 1) series.step = start - series.start;
    if (series.count == 0 || start != series.start + series.count * series.step) {
      close(length, series);
      series = {start};
    }
    ++series.count;
  }

  Batch finish() && {
    for (const auto& [length, series] : open_) close(length, series);
    return std::move(builder_).finish();
  }

 private:
  struct Series {
    int64_t start = 0;
    int64_t step = 0;
    int64_t count = 0;
  };

  void close(int64_t length, const Series& series) {
    if (series.count == 0) return;
    constexpr DType words[] = {DType::uint8, DType::uint16, DType::uint32, DType::uint64};
    const Element word = words[std::countr_zero<uint64_t>(size_ | 8)];
    const Dims shape{series.count, length * size_ / word.size};
    builder_.add({word, shape, {0, 0}}, {word, shape, {series.step * size_, word.size}}, 0,
                 series.start * size_);
  }

  int64_t size_;
  BatchBuilder builder_;
  std::map<int64_t, Series> open_;  // By length.
};

}  // namespace

Batch gaps_of(const Batch& batch, const Layout& buffer) {
  const int64_t size = buffer.element.size;
  if (size == 0) return {};
  int64_t end = 0;  // Of the last block.
  for (size_t i = 0; i < batch.items.size(); ++i) {
    const Recipe& recipe = batch.recipe_of(i);
    if (recipe.count != 0) end = std::max(end, batch.items[i].dst_offset + recipe.dst_reach.high);
  }
  const bool is_dense = batch.dst_bytes == end;
  end /= size;
  Clearing clearing(size);
  if (!is_dense) {
    Coverage coverage(end, size);
    for (size_t i = 0; i < batch.items.size(); ++i) {
      const Recipe& recipe = batch.recipe_of(i);
      if (recipe.count != 0) coverage.cover(recipe, batch.items[i].dst_offset);
    }
    for (int64_t start = coverage.next(0, false); start < end;) {
      const int64_t stop = coverage.next(start, true);
      clearing.add(start, stop - start);
      start = coverage.next(stop, false);
    }
  }
  if (end < buffer.count()) clearing.add(end, buffer.count() - end);
  return std::move(clearing).finish();
}

}  // namespace restride
