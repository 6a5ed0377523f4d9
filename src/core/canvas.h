// A bit for each byte that some regions span, on which they are painted. It tells exactly whether
// any number of them overlap, in less time than it takes to copy their bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/region.h"

namespace restride {

class Canvas {
 public:
  /// The most memory that one takes.
  static constexpr uint64_t max_bytes = uint64_t{256} << 20;

  /// A blank one. Nullopt if it would be too large, or if painting all the regions on it would take
  /// more than `most_strokes`. A stroke is one word that is read or written.
  static std::optional<Canvas> for_regions(std::span<const Region* const> regions,
                                           double most_strokes);

  /// Each takes one of those regions.
  void paint(const Region& region);
  bool shows_any_of(const Region& region) const;
  void clear();

 private:
  Canvas(uint64_t origin, uint64_t grain, uint64_t bits)
      : origin_(origin), grain_(grain), words_(bits / 64 + 1) {}

  template <class Stroke>
  void trace(const Region& region, Stroke stroke) const;

  uint64_t origin_;
  uint64_t grain_;  // The bytes that one bit stands for.
  std::vector<uint64_t> words_;
};

}  // namespace restride
