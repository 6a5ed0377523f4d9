#include "plan/sums.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "core/layout.h"
#include "core/overlap.h"
#include "core/permutation.h"
#include "plan/hazards.h"

namespace restride {
namespace {

using Symmetry = Sums::Symmetry;

// A tensor is looked for among so many of the first.
constexpr size_t most_aliased = 16;

Dims identity(size_t rank) {
  Dims axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

// How `image` goes through the elements of `block`, if the two start at one address and have the
// same.
std::optional<Symmetry> symmetry_between(const Dims& extents, const Sums::Block& image,
                                         const Sums::Block& block) {
  if (image.element.size != block.element.size) return std::nullopt;
  Symmetry symmetry;
  uint64_t taken = 0;
  for (size_t k = 0; k < extents.size(); ++k) {
    size_t i = 0;
    while ((taken >> i & 1) != 0 || extents[i] != extents[k] ||
           block.strides[i] != image.strides[k]) {
      if (++i == extents.size()) return std::nullopt;
    }
    taken |= uint64_t{1} << i;
    symmetry.push_back(static_cast<int64_t>(i));
  }
  return symmetry;
}

// Adds one, and all its products with the others. If those are too many, it adds none.
bool add_symmetry(std::vector<Symmetry>& symmetries, const Symmetry& more) {
  if (std::ranges::count(symmetries, more) != 0) return true;
  std::vector<Symmetry> all = symmetries;
  all.push_back(more);
  for (size_t i = 0; i < all.size(); ++i) {
    for (size_t j = 0; j <= i; ++j) {
      if (all.size() > Sums::most_symmetries) return false;
      for (const Symmetry& product : {permuted(all[i], all[j]), permuted(all[j], all[i])}) {
        if (std::ranges::count(all, product) == 0) all.push_back(product);
      }
    }
  }
  symmetries = std::move(all);
  return true;
}

uintptr_t address_of(const Sums::Block& block, const void* buffer) {
  return reinterpret_cast<uintptr_t>(buffer) + block.offset;
}

}  // namespace

size_t Sums::group_of(size_t item) const {
  return std::ranges::upper_bound(groups, item, {}, &Group::first_item) - groups.begin() - 1;
}

Label label_of_block(const Batch& batch, size_t item) {
  return batch.sums != nullptr ? Label{"groups", batch.sums->group_of(item)}
                               : Label{"blocks", item};
}

Region region_of(const Sums::Group& group, const Sums::Block& block, const void* buffer) {
  return region_of(View(reinterpret_cast<void*>(address_of(block, buffer)),
                        {block.element, group.extents, block.strides}));
}

SumsBuilder::SumsBuilder(DType computed, size_t item_count, bool shares_buffers)
    : sums_{computed}, items_(item_count, shares_buffers) {
  sums_.destinations.reserve(item_count);
}

void SumsBuilder::add(const Dims& shape, std::span<const Sums::Block> sources,
                      std::span<const Sums::Block> destinations,
                      std::span<const std::complex<double>> matrix, Label label) {
  const int64_t count = Layout{{}, shape, {}}.count();
  Dims axes = count == 0 ? Dims() : identity(shape.size());
  axes.resize(std::ranges::remove(axes, 1, [&](int64_t axis) { return shape[axis]; }).begin() -
              axes.begin());
  if (!destinations.empty()) {
    std::ranges::sort(axes, {}, [&](int64_t k) { return std::abs(destinations[0].strides[k]); });
  }
  // An axis joins the loop before it if it starts where that ends, in every block.
  Dims extents;
  Dims inner_axes;
  for (const int64_t axis : axes) {
    const auto goes_on = [&](const Sums::Block& block) {
      return block.strides[axis] == __int128{extents.back()} * block.strides[inner_axes.back()];
    };
    if (!extents.empty() && std::ranges::all_of(sources, goes_on) &&
        std::ranges::all_of(destinations, goes_on)) {
      extents.back() *= shape[axis];
    } else {
      extents.push_back(shape[axis]);
      inner_axes.push_back(axis);
    }
  }
  if (extents.empty()) extents.push_back(count);
  const auto along_loops = [&](const Sums::Block& block) {
    return Sums::Block{block.element, block.offset,
                       axes.empty() ? Dims(1) : permuted(block.strides, inner_axes)};
  };

  sums_.groups.push_back({extents, count, sums_.sources.size(), sources.size(),
                          sums_.destinations.size(), destinations.size()});
  for (const Sums::Block& source : sources) sums_.sources.push_back(along_loops(source));
  for (const Sums::Block& destination : destinations) {
    const Sums::Block& block = sums_.destinations.emplace_back(along_loops(destination));
    items_.add({sums_.computed, extents, Dims(extents.size())},
               {block.element, extents, block.strides}, 0, block.offset);
    check_dst_elements_apart(items_.last_recipe(), label);
    for (int64_t j = 0; j < std::ssize(sources); ++j) {
      if (matrix[j] != 0.0) sums_.terms.push_back({matrix[j], j});
    }
    sums_.first_terms.push_back(sums_.terms.size());
    matrix = matrix.subspan(sources.size());
  }
}

void SumsBuilder::find_symmetries(std::span<const size_t> aliases) {
  Sums::Group& group = sums_.groups[0];
  const auto block_of = [this](size_t i) -> Sums::Block& {
    return i == 0 ? sums_.destinations[0] : sums_.sources[i - 1];
  };
  group.symmetries = {identity(group.extents.size())};
  bool reads_destination = false;
  for (size_t i = 1; i < aliases.size(); ++i) {
    if (aliases[i] == i) continue;
    const std::optional<Symmetry> symmetry =
        symmetry_between(group.extents, block_of(i), block_of(aliases[i]));
    if (!symmetry || !add_symmetry(group.symmetries, *symmetry)) continue;
    block_of(i).is_image = aliases[i] != 0 || std::exchange(reads_destination, true);
  }
  if (group.symmetries.size() == 1) group.symmetries.clear();
}

Batch SumsBuilder::finish() && {
  Batch batch = std::move(items_).finish();
  double bytes = 0;
  for (const Sums::Group& group : sums_.groups) {
    for (const Sums::Block& source : sums_.sources_of(group)) {
      bytes += static_cast<double>(group.count) * source.element.size;
    }
  }
  if (bytes >= 0x1p61) {
    fail(ErrorCode::value, "the call reads more than 2^61 - 1 bytes, which is the most");
  }
  batch.src_bytes = static_cast<int64_t>(bytes);
  batch.sums = std::make_shared<const Sums>(std::move(sums_));
  return batch;
}

SmallVector<size_t, 8> aliases_of(std::span<const Term> terms, const View& dst) {
  const auto data_of = [&](size_t i) { return i == 0 ? dst.data : terms[i - 1].tensor.data; };
  SmallVector<size_t, 8> aliases;
  for (size_t i = 0; i <= terms.size(); ++i) {
    size_t first = 0;
    while (first < most_aliased && data_of(first) != data_of(i)) ++first;
    aliases.push_back(first < most_aliased ? first : i);
  }
  return aliases;
}

void check_summable(Element src, Element dst, Label src_label, Label dst_label) {
  if (src.dtype == DType::opaque) {
    fail(ErrorCode::type, src_label, " holds ", src, ", which cannot be added");
  }
  if (!is_float(dst.dtype) && !is_complex(dst.dtype)) {
    fail(ErrorCode::type, dst_label, " has dtype ", dst,
         ", but a sum needs a float or complex destination");
  }
}

void check_coefficients(std::span<const std::complex<double>> coefficients, DType computed,
                        Label label) {
  for (const std::complex<double>& coefficient : coefficients) {
    if (coefficient.imag() == 0 || is_complex(computed)) continue;
    fail(ErrorCode::type, label, " has a complex coefficient, which needs a complex source or ",
         "destination");
  }
}

Batch describe_sum(std::span<const Term> terms, const View& dst) {
  const Label dst_label{"dst", 0};
  if (terms.empty()) fail(ErrorCode::value, "a sum needs one term at least");
  check_layout(dst.layout, dst_label);
  DType computed = dst.layout.element.dtype;
  std::vector<Sums::Block> sources;
  std::vector<std::complex<double>> coefficients;
  for (const auto& [coefficient, tensor, perm] : terms) {
    const Label label{"src", sources.size()};
    check_layout(tensor.layout, label);
    const Layout src =
        permuted(tensor.layout, checked_permutation(perm, tensor.layout.shape, label));
    if (src.shape != dst.layout.shape) {
      fail(ErrorCode::value, label, " with shape ", tensor.layout.shape, " and perm ", perm,
           " gives ", src.shape, ", but the sum has shape ", dst.layout.shape);
    }
    check_summable(src.element, dst.layout.element, label, dst_label);
    computed = arithmetic_dtype(src.element.dtype, computed);
    sources.push_back({src.element, 0, src.byte_strides});
    coefficients.push_back(coefficient);
  }
  for (size_t i = 0; i < terms.size(); ++i) {
    check_coefficients({&coefficients[i], 1}, computed, {"src", i});
  }
  SumsBuilder builder(computed, 1, false);
  const Sums::Block destination{dst.layout.element, 0, dst.layout.byte_strides};
  builder.add(dst.layout.shape, sources, {&destination, 1}, coefficients, dst_label);
  builder.find_symmetries(aliases_of(terms, dst));
  return std::move(builder).finish();
}

SumHazard find_sum_hazard(const Batch& batch, Buffers buffers, bool holds_tiles) {
  const Sums& sums = *batch.sums;
  const void* const dst = buffers.dst[0];
  std::vector<Region> regions;
  uint64_t low = UINT64_MAX;
  uint64_t high = 0;
  for (size_t item = 0; item < batch.items.size(); ++item) {
    if (batch.recipe_of(item).count == 0) continue;
    const uint64_t start = reinterpret_cast<uintptr_t>(dst) + batch.items[item].dst_offset;
    low = std::min(low, start);
    high = std::max(high, start + batch.recipe_of(item).dst_reach.high);
  }

  SumHazard hazard = SumHazard::none;
  for (const Sums::Group& group : sums.groups) {
    if (group.count == 0) continue;
    for (size_t j = group.first_source; j < group.first_source + group.source_count; ++j) {
      const Sums::Block& source = sums.sources[j];
      const void* const src = buffers.src[batch.buffer_of(j)];
      const auto is_read_first = [&](const Sums::Block& destination) {
        if (address_of(source, src) != address_of(destination, dst)) return false;
        if (source.element.size == destination.element.size &&
            source.strides == destination.strides) {
          return holds_tiles || group.item_count == 1;
        }
        const auto symmetry = symmetry_between(group.extents, source, destination);
        return holds_tiles && symmetry && std::ranges::count(group.symmetries, *symmetry) != 0;
      };
      if (std::ranges::any_of(sums.destinations_of(group), is_read_first)) {
        hazard = SumHazard::in_place;
      } else if (Region region = region_of(group, source, src);
                 region.begin < high && low < region.end()) {
        regions.push_back(std::move(region));
      }
    }
  }
  if (regions.empty()) return hazard;

  const auto suspects = std::ssize(regions);
  for (size_t item = 0; item < batch.items.size(); ++item) {
    if (batch.recipe_of(item).count != 0) regions.push_back(dst_region(batch, buffers, item));
  }
  std::ranges::rotate(regions, regions.begin() + suspects);
  const std::vector<bool> overwritten = find_overwritten(regions, regions.size() - suspects);
  return std::ranges::count(overwritten, true) != 0 ? SumHazard::overwritten : hazard;
}

}  // namespace restride
