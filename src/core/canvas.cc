#include "core/canvas.h"

#include <algorithm>
#include <numeric>

namespace restride {
namespace {

// The same bytes in as few and as long runs as its steps allow, with the smallest stride first.
Region in_runs(Region region) {
  auto steps = region.steps;
  std::ranges::sort(steps, {}, &Step::stride);
  region.steps.clear();
  for (const Step& step : steps) {
    if (step.stride <= region.width) {
      region.width += (step.extent - 1) * step.stride;
    } else {
      region.steps.push_back(step);
    }
  }
  return region;
}

template <class Visit>
void for_each_run(uint64_t begin, std::span<const Step> steps, Visit& visit) {
  if (steps.empty()) return visit(begin);
  const auto [extent, stride] = steps.back();
  for (int64_t i = 0; i < extent; ++i, begin += stride) {
    steps.size() == 1 ? visit(begin) : for_each_run(begin, steps.first(steps.size() - 1), visit);
  }
}

}  // namespace

std::optional<Canvas> Canvas::for_regions(std::span<const Region* const> regions,
                                          double most_strokes) {
  const uint64_t origin = std::ranges::min(regions, {}, &Region::begin)->begin;
  uint64_t end = origin, grain = 0;
  double runs = 0, bytes = 0;
  for (const Region* const given : regions) {
    const Region region = in_runs(*given);
    end = std::max(end, region.end());
    grain = std::gcd(grain, std::gcd(region.begin - origin, static_cast<uint64_t>(region.width)));
    double count = 1;
    for (const Step& step : region.steps) {
      grain = std::gcd(grain, static_cast<uint64_t>(step.stride));
      count *= static_cast<double>(step.extent);
    }
    runs += count;
    bytes += count * static_cast<double>(region.width);
  }
  grain = std::max<uint64_t>(grain, 1);
  const uint64_t bits = (end - origin) / grain;
  const double words = (static_cast<double>(bits) + bytes / static_cast<double>(grain)) / 64;
  if (bits / 8 > max_bytes || runs + words > most_strokes) return std::nullopt;
  return Canvas(origin, grain, bits);
}

// Calls stroke(word's index, mask) for the bits of the region.
template <class Stroke>
void Canvas::trace(const Region& region, Stroke stroke) const {
  Region runs = in_runs(region);
  for (Step& step : runs.steps) step.stride /= static_cast<int64_t>(grain_);
  const uint64_t length = runs.width / grain_;
  const auto visit = [&](uint64_t first) {
    const uint64_t last = first + length - 1;
    uint64_t mask = ~uint64_t{0} << first % 64;
    for (uint64_t word = first / 64; word < last / 64; ++word, mask = ~uint64_t{0}) {
      stroke(word, mask);
    }
    stroke(last / 64, mask & ~uint64_t{0} >> (63 - last % 64));
  };
  if (length != 0) for_each_run((runs.begin - origin_) / grain_, runs.steps, visit);
}

void Canvas::paint(const Region& region) {
  trace(region, [this](uint64_t word, uint64_t mask) { words_[word] |= mask; });
}

bool Canvas::shows_any_of(const Region& region) const {
  uint64_t shown = 0;
  trace(region, [&](uint64_t word, uint64_t mask) { shown |= words_[word] & mask; });
  return shown != 0;
}

void Canvas::clear() { std::ranges::fill(words_, 0); }

}  // namespace restride
