#include "plan/blocks.h"

#include <algorithm>
#include <utility>

#include "core/layout.h"
#include "core/permutation.h"
#include "plan/hazards.h"
#include "plan/sums.h"

namespace restride {
namespace {

// One of the two buffers, which grows to hold the blocks that are placed in it.
class Buffer {
 public:
  Buffer(Element element, const char* side, std::optional<int64_t> length = std::nullopt)
      : element_(element), side_(side), most_(length) {
    if (length && *length < 0) fail(ErrorCode::value, "dst_size is ", *length, ", below 0");
  }

  Layout layout_of(const Dims& shape, const Dims& strides, Label label) const {
    if (strides.empty()) return contiguous_layout(shape, element_, label);
    if (strides.size() != shape.size()) {
      fail(ErrorCode::value, label, " has ", side_, "_strides ", strides, " for the shape ", shape);
    }
    return strided_layout(shape, strides, element_, label);
  }

  // Checks that a block lies within a buffer that could exist. Returns its offset in bytes.
  int64_t place(const Layout& layout, int64_t offset, Label label) {
    const int64_t size = element_.size;
    if (layout.count() == 0 || size == 0) return 0;
    __int128 low = __int128{offset} * size;
    __int128 high = low + size;
    for (size_t axis = 0; axis < layout.rank(); ++axis) {
      const int64_t stride = layout.byte_strides[axis];
      (stride < 0 ? low : high) += (layout.shape[axis] - 1) * stride;
    }
    if (low < 0 || high > INT64_MAX) {
      fail(ErrorCode::value, label, " with shape ", layout.shape, " at ", side_, "_offset ", offset,
           low < 0 ? " starts before its buffer" : " ends past what 63 bits can address");
    }
    if (most_ && high > __int128{*most_} * size) {
      fail(ErrorCode::value, label, " ends at element ", static_cast<int64_t>(high) / size,
           ", past the dst_size of ", *most_);
    }
    bytes_ = std::max(bytes_, static_cast<int64_t>(high));
    return offset * size;
  }

  Layout whole() const {
    return contiguous_layout({most_.value_or(bytes_ / std::max(element_.size, 1))}, element_,
                             {"dst", 0});
  }

 private:
  Element element_;
  const char* side_;
  std::optional<int64_t> most_;
  int64_t bytes_ = 0;
};

// The strides of each axis, from those of the axes that `fused` makes of them.
Dims unfused(const Dims& strides, const Dims& fused, const Dims& shape, Label label) {
  int64_t rank = 0;
  for (const int64_t count : fused)
    rank += count >= 0 && count <= std::ssize(shape) ? count : -4096;
  if (rank != std::ssize(shape)) {
    fail(ErrorCode::value, label, " has ", shape.size(), " axes, which cannot be fused as ", fused);
  }
  if (strides.empty()) return {};
  if (strides.size() != fused.size()) {
    fail(ErrorCode::value, label, " has dst_strides ", strides, ", but its axes are fused into ",
         fused.size());
  }
  Dims each(shape.size());
  for (size_t k = fused.size(); k-- > 0;) {
    __int128 stride = strides[k];
    for (int64_t left = fused[k]; left > 0; --left) {
      // One that is out of range is refused later, unless its extent is 1.
      each[--rank] = static_cast<int64_t>(std::clamp<__int128>(stride, -INT64_MAX, INT64_MAX));
      stride = __int128{each[rank]} * shape[rank];
    }
  }
  return each;
}

// What blocks and groups share.
class Describer {
 public:
  Describer(size_t count, const char* what, const Permutations& perms, Element src,
            const PlanOptions& options)
      : src(src, "src"),
        dst(options.dtype.value_or(src), "dst", options.dst_size),
        perms_(perms),
        options_(options) {
    check_perm_count(perms, count, what);
    check_count(options.fused, "fused", count);
    check_element(src, {"src", 0});
    check_element(options.dtype.value_or(src), {"dst", 0});
    if (options.gaps > Gaps::zero) {
      fail(ErrorCode::value, "unknown gaps ", static_cast<int>(options.gaps));
    }
  }

  // A source block as its destination sees it.
  Layout aligned(const Layout& stored, Label label) const {
    return permuted(stored, checked_permutation(perms_[label.index], stored.shape, label));
  }

  Layout dst_layout(const Dims& shape, const Dims& strides, Label label) const {
    const Dims& fused = options_.fused[label.index];
    if (fused.empty()) return dst.layout_of(shape, strides, label);
    return dst.layout_of(shape, unfused(strides, fused, shape, label), label);
  }

  Description finish(Batch batch) const {
    check_blocks_apart(batch);
    return {std::move(batch), {{src.whole(), dst.whole()}}, {0}, nullptr, options_.gaps};
  }

  Buffer src;
  Buffer dst;

 private:
  const Permutations& perms_;
  const PlanOptions& options_;
};

void check_counts(const Group& group, Label label) {
  const size_t rows = group.dst_offsets.size(), columns = group.src_offsets.size();
  if (group.coefficients.size() != rows * columns) {
    fail(ErrorCode::value, label, " has ", group.coefficients.size(), " coefficients for ", rows,
         " destinations and ", columns, " sources; expected a row for each destination");
  }
  const auto check = [label](const PerItem<Dims>& strides, size_t count, const char* name) {
    if (strides.shared() || strides.size() == count) return;
    fail(ErrorCode::value, label, " has ", strides.size(), " rows of ", name, " for ", count,
         " blocks; expected one for all, or one for each");
  };
  check(group.src_strides, columns, "src_strides");
  check(group.dst_strides, rows, "dst_strides");
}

}  // namespace

Description describe_blocks(size_t count, const std::function<void(size_t, Block&)>& read,
                            const Permutations& perms, Element src, const PlanOptions& options) {
  Describer describer(count, "blocks", perms, src, options);
  check_convertible(src, options.dtype.value_or(src), {"src", 0}, {"dst", 0});
  BatchBuilder builder(count, /*shares_buffers=*/true);
  Block block;
  for (size_t i = 0; i < count; ++i) {
    const Label label{"blocks", i};
    read(i, block);
    const Layout stored = describer.src.layout_of(block.shape, block.src_strides, label);
    const Layout from = describer.aligned(stored, label);
    const Layout to = describer.dst_layout(from.shape, block.dst_strides, label);
    const int64_t src_offset = describer.src.place(stored, block.src_offset, label);
    builder.add(from, to, src_offset, describer.dst.place(to, block.dst_offset, label));
    if (!block.dst_strides.empty()) {
      check_dst_elements_apart(builder.last_recipe(), {"the destination of blocks", i});
    }
  }
  return describer.finish(std::move(builder).finish());
}

Description describe_groups(std::span<const Group> groups, const Permutations& perms, Element src,
                            const PlanOptions& options) {
  Describer describer(groups.size(), "groups", perms, src, options);
  const Element dst = options.dtype.value_or(src);
  check_summable(src, dst, {"src", 0}, {"dst", 0});
  const DType computed = arithmetic_dtype(src.dtype, dst.dtype);
  size_t items = 0;
  for (const Group& group : groups) items += group.dst_offsets.size();
  SumsBuilder builder(computed, items, /*shares_buffers=*/true);
  std::vector<Sums::Block> sources;
  std::vector<Sums::Block> destinations;
  for (size_t i = 0; i < groups.size(); ++i) {
    const Group& group = groups[i];
    const Label label{"groups", i};
    check_counts(group, label);
    check_coefficients(group.coefficients, computed, label);
    const Dims shape =
        describer.aligned(describer.src.layout_of(group.shape, {}, label), label).shape;
    sources.clear();
    destinations.clear();
    for (size_t j = 0; j < group.src_offsets.size(); ++j) {
      const Layout stored = describer.src.layout_of(group.shape, group.src_strides[j], label);
      sources.push_back({src, describer.src.place(stored, group.src_offsets[j], label),
                         describer.aligned(stored, label).byte_strides});
    }
    for (size_t j = 0; j < group.dst_offsets.size(); ++j) {
      const Layout to = describer.dst_layout(shape, group.dst_strides[j], label);
      destinations.push_back(
          {dst, describer.dst.place(to, group.dst_offsets[j], label), to.byte_strides});
    }
    builder.add(shape, sources, destinations, group.coefficients, {"a destination of groups", i});
  }
  return describer.finish(std::move(builder).finish());
}

}  // namespace restride
