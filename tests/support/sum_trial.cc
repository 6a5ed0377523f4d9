#include "support/sum_trial.h"

#include <algorithm>
#include <cmath>
#include <future>
#include <numeric>
#include <random>

#include "restride/detail/message.h"
#include "support/random_case.h"
#include "support/reference.h"

namespace restride::testing {
namespace {

using Place = SumTrial::Place;

Dims axes_up_to(size_t rank) {
  Dims axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Dims reordered(const Dims& values, const Dims& perm) {
  Dims result;
  for (const int64_t axis : perm) result.push_back(values[axis]);
  return result;
}

class Maker {
 public:
  Maker(uint64_t seed, const SumLimits& limits) : choose(seeded(seed)), limits_(limits) {}

  Element any_of(const std::vector<Element>& elements) {
    return elements[choose(std::ssize(elements))];
  }

  // Equal extents are common, so that a tensor can be its own transpose.
  Dims shape(int64_t rank, int64_t elements) {
    const auto most = static_cast<int64_t>(std::pow(elements, 1.0 / std::max<int64_t>(rank, 1)));
    const int64_t common = 1 + choose(most + 1);
    Dims shape;
    for (int64_t k = 0; k < rank; ++k) {
      shape.push_back(choose(60) == 0 ? 0 : choose(3) != 0 ? common : 1 + choose(most + 1));
    }
    return shape;
  }

  // With `kept`, one that leaves that shape as it is.
  Dims perm(size_t rank, const Dims* kept = nullptr) {
    Dims axes = axes_up_to(rank);
    for (int64_t swaps = rank == 0 ? 0 : choose(4); swaps > 0; --swaps) {
      const int64_t a = choose(std::ssize(axes)), b = choose(std::ssize(axes));
      if (kept == nullptr || (*kept)[a] == (*kept)[b]) std::swap(axes[a], axes[b]);
    }
    return axes;
  }

  // New memory at `end`, with its axes in any order. Some have steps, gaps or flips.
  Place place(const Dims& shape, Element element, bool is_source, int64_t& end) {
    Place place{end, {element, shape, Dims(shape.size())}};
    const bool is_dense = choose(3) != 0;
    int64_t bytes = element.size * (is_dense || choose(4) != 0 ? 1 : 2);
    const Dims order = perm(shape.size());
    for (size_t k = shape.size(); k-- > 0;) {
      const int64_t axis = order[k];
      if (is_source && choose(30) == 0) continue;  // A broadcast.
      const bool flips = !is_dense && choose(4) == 0 && shape[axis] != 0;
      place.layout.byte_strides[axis] = flips ? -bytes : bytes;
      if (flips) place.offset += (shape[axis] - 1) * bytes;
      bytes *= std::max<int64_t>(1, shape[axis]) + (is_dense ? 0 : choose(2));
    }
    end += bytes + (is_dense ? 0 : choose(3) * element.size);
    return place;
  }

  void align(int64_t& end) {
    end =
        (end + 15) / 16 * 16 + (limits_.is_aligned || choose(8) != 0 ? 16 * choose(4) : choose(16));
  }

  std::complex<double> number(bool may_be_complex) {
    const double real = static_cast<double>(choose(2001) - 1000) / 300;
    const std::complex<double> numbers[] = {real, real, 1, -1, 0, {real, may_be_complex ? 0.7 : 0}};
    return numbers[choose(std::ssize(numbers))];
  }

  RunOptions options(bool may_be_complex, size_t count) {
    if (!limits_.has_scalars || choose(2) == 0) return {};
    const auto scalars = [&](double usual) -> Scalars {
      if (choose(2) == 0) return choose(2) == 0 ? usual : number(may_be_complex);
      std::vector<std::complex<double>> each(count);
      for (std::complex<double>& x : each) x = number(may_be_complex);
      return each;
    };
    return {scalars(1), scalars(0), choose(2) == 0};
  }

  // Random bits seldom give a sum in which all terms matter, so most elements get ordinary values.
  std::vector<std::byte> memory(int64_t bytes, std::span<const Place> places) {
    std::mt19937 random(choose(1 << 30));
    std::vector<std::byte> memory(bytes);
    for (std::byte& byte : memory) byte = static_cast<std::byte>(random());
    std::uniform_real_distribution<double> value(-30, 30);
    for (const auto& [offset, layout] : places) {
      std::byte* const start = memory.data() + offset;
      const Element element = layout.element;
      for_each_element(layout, axes_up_to(layout.rank()), layout, [&](int64_t at, int64_t) {
        const auto kind = random() % 32;
        if (kind > 1) write_value({value(random), value(random)}, start + at, element);
        if (kind == 1) write_value({-0.0L, -0.0L}, start + at, element);
      });
    }
    return memory;
  }

  Choose choose;

 private:
  const SumLimits& limits_;
};

View view_of(const Place& place, std::byte* start, Device device = {}) {
  return {start + place.offset, place.layout, device};
}

Dims strides_of(const Place& place) {
  Dims strides = place.layout.byte_strides;
  for (int64_t& stride : strides) stride /= place.layout.element.size;
  return strides;
}

}  // namespace

SumTrial SumTrial::of_sum(uint64_t seed, const SumLimits& limits) {
  Maker maker(seed, limits);
  const Choose& choose = maker.choose;
  const Dims shape = maker.shape(choose(12) == 0 ? choose(10) : 2 + choose(3), limits.elements);
  int64_t end = 0;
  maker.align(end);
  std::vector<Place> places{maker.place(shape, maker.any_of(limits.dsts), false, end)};
  std::vector<Term> terms(choose(40) == 0 ? 60 : 1 + choose(4));
  for (Term& term : terms) {
    if (choose(2) == 0) {
      // The destination or an earlier term, under another permutation.
      const int64_t index = choose(std::ssize(places));
      Place again = places[index];
      if (is_complex(again.layout.element.dtype) && limits.srcs.size() > 1) {
        again.layout.element.conjugated = choose(2) == 0;
      }
      const Dims base = index == 0 ? axes_up_to(shape.size()) : terms[index - 1].perm;
      term.perm = reordered(base, maker.perm(shape.size(), &shape));
      places.push_back(again);
      continue;
    }
    term.perm = maker.perm(shape.size());
    Dims own(shape.size());
    for (size_t k = 0; k < own.size(); ++k) own[term.perm[k]] = shape[k];
    maker.align(end);
    int64_t at = choose(10) == 0 ? choose(end + 1) / 16 * 16 : end;  // It may overlap anyhow.
    places.push_back(maker.place(own, maker.any_of(limits.srcs), true, at));
    end = std::max(end, at);
  }
  const auto has = [&](auto quality) {
    return std::ranges::any_of(places, quality, [](const Place& p) { return p.layout.element; });
  };
  const bool may_be_complex = has([](Element element) { return is_complex(element.dtype); });
  for (Term& term : terms) term.coefficient = maker.number(may_be_complex);
  const RunOptions options = maker.options(may_be_complex, 1);
  const auto terms_at = [=](std::byte* start, Device device) {
    std::vector<Term> placed = terms;
    for (size_t i = 0; i < terms.size(); ++i)
      placed[i].tensor = view_of(places[i + 1], start, device);
    return placed;
  };

  SumTrial trial;
  trial.name_ = concat("the sum of seed ", seed, ", with shape ", shape);
  trial.expected_ = trial.before_ = maker.memory(end, places);
  trial.results_ = {places[0]};
  reference_sum(terms_at(trial.before_.data(), {}), view_of(places[0], trial.expected_.data()),
                has(is_summed_wide), options);
  trial.work_ = [=](std::byte* start, Device device) {
    // On a thread that has kept no plan from other settings.
    std::async(std::launch::async, [&] {
      permute_sum(terms_at(start, device), view_of(places[0], start, device), options);
    }).get();
  };
  return trial;
}

SumTrial SumTrial::of_groups(uint64_t seed, const SumLimits& limits) {
  Maker maker(seed, limits);
  const Choose& choose = maker.choose;
  const Element to = maker.any_of(limits.dsts);
  // The buffers are apart, or the same with each group in its own place, or the same anyhow.
  const int64_t sharing = std::max<int64_t>(0, choose(6) - 3);
  const Element from = sharing != 0 ? to : maker.any_of(limits.srcs);
  const bool may_be_complex = is_complex(from.dtype) || is_complex(to.dtype);
  std::vector<Group> groups(choose(8));
  std::vector<Dims> perms;
  std::vector<std::vector<Place>> srcs(groups.size()), dsts(groups.size());
  int64_t src_end = 0, dst_end = 0;
  for (size_t g = 0; g < groups.size(); ++g) {
    Group& group = groups[g];
    group.shape = maker.shape(choose(5), choose(4) == 0 ? limits.elements / 4 : 60);
    const size_t rank = group.shape.size();
    const Dims& perm = perms.emplace_back(sharing == 1 ? axes_up_to(rank) : maker.perm(rank));
    for (int64_t i = choose(5); i > 0; --i) {
      dsts[g].push_back(maker.place(reordered(group.shape, perm), to, false, dst_end));
    }
    for (int64_t j = sharing == 1 ? 0 : choose(10) == 0 ? 20 : choose(5); j > 0; --j) {
      srcs[g].push_back(maker.place(group.shape, from, true, src_end));
    }
    if (sharing == 1) srcs[g] = dsts[g], src_end = dst_end;
    const auto list = [](std::span<const Place> side, std::vector<int64_t>& offsets) {
      std::vector<Dims> strides;
      for (const Place& place : side) {
        offsets.push_back(place.offset / place.layout.element.size);
        strides.push_back(strides_of(place));
      }
      return strides;
    };
    group.src_strides = list(srcs[g], group.src_offsets);
    group.dst_strides = list(dsts[g], group.dst_offsets);
    group.coefficients.resize(srcs[g].size() * dsts[g].size());
    for (std::complex<double>& c : group.coefficients) c = maker.number(may_be_complex);
  }
  const RunOptions options = maker.options(may_be_complex, groups.size());
  const Gaps gaps = choose(2) == 0 ? Gaps::zero : Gaps::keep;
  int64_t src_start = 0;
  maker.align(src_start);
  int64_t dst_start = sharing != 0 ? src_start : src_start + src_end;
  if (sharing == 0) maker.align(dst_start);
  const Place src{src_start, Layout::contiguous({src_end / from.size}, from)};
  const Place dst{dst_start, Layout::contiguous({dst_end / to.size + choose(3)}, to)};
  const int64_t dst_bytes = dst.layout.count() * to.size;

  SumTrial trial;
  trial.name_ = concat("the groups of seed ", seed);
  trial.before_ =
      maker.memory(std::max(src_start + src_end, dst_start + dst_bytes) + 8, {{src, dst}});
  trial.expected_ = trial.before_;
  std::vector<bool> is_covered(dst.layout.count());
  for (size_t g = 0; g < groups.size(); ++g) {
    for (size_t i = 0; i < dsts[g].size(); ++i) {
      std::vector<Term> terms;
      terms.reserve(srcs[g].size());
      for (size_t j = 0; j < srcs[g].size(); ++j) {
        terms.push_back({groups[g].coefficients[i * srcs[g].size() + j],
                         view_of(srcs[g][j], trial.before_.data() + src_start), perms[g]});
      }
      const Place& block = dsts[g][i];
      reference_sum(terms, view_of(block, trial.expected_.data() + dst_start),
                    is_summed_wide(from) || is_summed_wide(to),
                    {options.alpha[g], options.beta[g], options.conj});
      for_each_element(
          block.layout, axes_up_to(perms[g].size()), block.layout,
          [&](int64_t, int64_t at) { is_covered[(block.offset + at) / to.size] = true; });
      trial.results_.push_back({dst_start + block.offset, block.layout});
    }
  }
  for (int64_t at = 0; gaps == Gaps::zero && at < dst_bytes; ++at) {
    if (!is_covered[at / to.size]) trial.expected_[dst_start + at] = {};
  }
  trial.work_ = [=](std::byte* start, Device device) {
    Plan::from_groups(groups, perms, from, {.dtype = to, .gaps = gaps})
        .run(view_of(src, start, device), view_of(dst, start, device), options);
  };
  return trial;
}

std::string SumTrial::check(const Runner& runner) const {
  const GuardedTensor memory(Layout::contiguous({std::ssize(before_)}, DType::uint8), 0);
  std::byte* const found = memory.bytes().data();
  std::ranges::copy(before_, found);
  runner ? runner(memory.view(), work_) : work_(found, {});
  std::vector<std::byte> expected = expected_;
  for (const auto& [offset, layout] : results_) {
    const Element element = layout.element;
    for_each_element(
        layout, axes_up_to(layout.rank()), layout, [&, start = offset](int64_t, int64_t at) {
          if (!same_but_for_nan_payload(found + start + at, &expected[start + at], element)) return;
          std::copy_n(found + start + at, element.size, &expected[start + at]);
        });
  }
  const auto [right, wrong] = std::mismatch(expected.begin(), expected.end(), found);
  if (right == expected.end()) return "";
  return concat("byte ", wrong - found, " is ", static_cast<int>(*wrong), ", not ",
                static_cast<int>(*right), ", in ", name_);
}

}  // namespace restride::testing
