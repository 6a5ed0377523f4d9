#include "plan/describe.h"

#include <algorithm>

#include "core/layout.h"
#include "core/permutation.h"
#include "plan/hazards.h"
#include "restride/detail/message.h"

namespace restride {
namespace {

void check_convertible(Element src, Element dst, Label src_label, Label dst_label) {
  const bool opaque = src.dtype == DType::opaque || dst.dtype == DType::opaque;
  if (opaque && (src.dtype != dst.dtype || src.size != dst.size)) {
    fail(ErrorCode::type, src_label, " holds ", src, ", which cannot be converted to the ", dst,
         " of ", dst_label);
  }
}

void check_perm_count(const Permutations& perms, size_t count, const char* what) {
  if (!perms.shared() && perms.size() != count) {
    fail(ErrorCode::value, "got ", perms.size(), " permutations for ", count, " ", what,
         "; expected one for all, or one for each");
  }
}

void check_list_lengths(std::span<const View> srcs, std::span<const View> dsts) {
  if (srcs.size() != dsts.size()) {
    fail(ErrorCode::value, "got ", srcs.size(), " sources and ", dsts.size(),
         " destinations; expected as many of each");
  }
}

// A source as its destination sees it, permuted or broadcast, and that destination.
struct Aligned {
  Layout src;
  Layout dst;
};

// The part that all lists of tensors share. `dsts` is empty where `align` makes the destinations.
template <class Align>
Description describe_list(std::span<const View> srcs, const Permutations& perms,
                          std::span<const View> dsts, Align align) {
  BatchBuilder builder(srcs.size());
  Description description;
  description.signature_index.reserve(srcs.size());
  for (size_t i = 0; i < srcs.size(); ++i) {
    if (i > 0 && srcs[i].layout == srcs[i - 1].layout && perms[i] == perms[i - 1] &&
        (dsts.empty() || dsts[i].layout == dsts[i - 1].layout)) {
      builder.repeat();
    } else {
      const Label src_label{"src", i};
      const Label dst_label{"dst", i};
      check_layout(srcs[i].layout, src_label);
      if (!dsts.empty()) check_layout(dsts[i].layout, dst_label);
      Aligned aligned = align(i);
      check_convertible(aligned.src.element, aligned.dst.element, src_label, dst_label);
      builder.add(aligned.src, aligned.dst);
      if (!dsts.empty()) check_dst_elements_apart(builder.last_recipe(), dst_label);
      // A second signature means a ragged list, which would otherwise be copied as it grows.
      if (description.signatures.size() == 1) description.signatures.reserve(srcs.size() - i + 1);
      description.signatures.push_back({srcs[i].layout, std::move(aligned.dst)});
    }
    description.signature_index.push_back(static_cast<uint32_t>(description.signatures.size() - 1));
  }
  description.batch = std::move(builder).finish();
  return description;
}

Layout checked_permuted(const Layout& layout, const Dims& perm, Label label) {
  return permuted(layout, checked_permutation(perm, layout.shape, label));
}

Layout block_layout(const Dims& shape, const Dims& strides, Element element, Label label) {
  return strides.empty() ? contiguous_layout(shape, element, label)
                         : strided_layout(shape, strides, element, label);
}

// Checks that a block lies within a buffer that could exist, and grows `length` to hold it.
// Returns its offset in bytes.
int64_t place_block(const Layout& layout, int64_t offset, int64_t& length, Label label,
                    const char* side) {
  const int64_t size = layout.element.size;
  if (layout.count() == 0 || size == 0) return 0;
  __int128 low = __int128{offset} * size;
  __int128 high = low + size;
  for (size_t axis = 0; axis < layout.rank(); ++axis) {
    const int64_t stride = layout.byte_strides[axis];
    (stride < 0 ? low : high) += (layout.shape[axis] - 1) * stride;
  }
  if (low < 0 || high > INT64_MAX) {
    fail(ErrorCode::value, label, " with shape ", layout.shape, " at ", side, " offset ", offset,
         low < 0 ? " starts before its buffer" : " ends past what 63 bits can address");
  }
  length = std::max(length, static_cast<int64_t>(high) / size);
  return offset * size;
}

}  // namespace

size_t held_bytes(const Description& description) {
  const Batch& batch = description.batch;
  size_t bytes = batch.items.size() * (sizeof(Item) + sizeof(uint32_t)) +
                 batch.recipes.capacity() * sizeof(Recipe) +
                 description.signatures.capacity() * sizeof(Signature);
  for (const Recipe& recipe : batch.recipes) bytes += heap_bytes(recipe.loops);
  for (const Signature& signature : description.signatures) {
    bytes += 2 * (heap_bytes(signature.src.shape) + heap_bytes(signature.dst.shape));
  }
  if (const ValueOptions* const asked = description.asked_values.get()) {
    bytes += (asked->scale.size() + asked->shift.size()) * sizeof(NumberOrView);
  }
  if (batch.values != nullptr) bytes += batch.values->nests.capacity() * sizeof(OperandNest);
  return bytes;
}

Description describe_permute(std::span<const View> srcs, const Permutations& perms,
                             std::optional<Element> dtype) {
  check_perm_count(perms, srcs.size(), "tensors");
  return describe_list(srcs, perms, {}, [&](size_t i) {
    Layout src = checked_permuted(srcs[i].layout, perms[i], {"src", i});
    Element own = src.element;
    own.conjugated = own.negated = false;
    Layout dst = contiguous_layout(src.shape, dtype.value_or(own), {"dst", i});
    return Aligned{std::move(src), std::move(dst)};
  });
}

Description describe_permute(std::span<const View> srcs, const Permutations& perms,
                             std::span<const View> dsts) {
  check_list_lengths(srcs, dsts);
  check_perm_count(perms, srcs.size(), "tensors");
  return describe_list(srcs, perms, dsts, [&](size_t i) {
    Layout src = checked_permuted(srcs[i].layout, perms[i], {"src", i});
    if (src.shape != dsts[i].layout.shape) {
      fail(ErrorCode::value, Label{"dst", i}, " has shape ", dsts[i].layout.shape, ", but ",
           Label{"src", i}, " with shape ", srcs[i].layout.shape, " and perm ", perms[i], " gives ",
           src.shape);
    }
    return Aligned{std::move(src), dsts[i].layout};
  });
}

Description describe_copy(std::span<const View> srcs, std::span<const View> dsts) {
  check_list_lengths(srcs, dsts);
  return describe_list(srcs, {}, dsts, [&](size_t i) {
    return Aligned{broadcast_to(srcs[i].layout, dsts[i].layout.shape, {"src", i}), dsts[i].layout};
  });
}

Description describe_blocks(size_t count, const std::function<void(size_t, Block&)>& read,
                            const Permutations& perms, Element src, Element dst) {
  check_perm_count(perms, count, "blocks");
  check_element(src, {"src", 0});
  check_element(dst, {"dst", 0});
  check_convertible(src, dst, {"src", 0}, {"dst", 0});

  BatchBuilder builder(count, /*shares_buffers=*/true);
  int64_t src_length = 0;
  int64_t dst_length = 0;
  Block block;
  for (size_t i = 0; i < count; ++i) {
    const Label label{"blocks", i};
    read(i, block);
    const Layout stored = block_layout(block.shape, block.src_strides, src, label);
    const Layout from = checked_permuted(stored, perms[i], label);
    const Layout to = block_layout(from.shape, block.dst_strides, dst, label);
    const int64_t src_offset = place_block(stored, block.src_offset, src_length, label, "source");
    const int64_t dst_offset = place_block(to, block.dst_offset, dst_length, label, "destination");
    builder.add(from, to, src_offset, dst_offset);
    if (!block.dst_strides.empty()) {
      check_dst_elements_apart(builder.last_recipe(), {"the destination of blocks", i});
    }
  }
  Description description{
      std::move(builder).finish(),
      {{Layout::contiguous({src_length}, src), Layout::contiguous({dst_length}, dst)}},
      {0}};
  check_blocks_apart(description.batch);
  return description;
}

Description describe_values(Description description, const ValueOptions& values) {
  Batch& batch = description.batch;
  batch.values = nullptr;
  description.asked_values = nullptr;
  if (!changes_values(values)) return description;
  if (batch.shares_buffers) {
    fail(ErrorCode::value, "a plan over blocks takes no scale, shift, rounding or saturate");
  }
  if (values.rounding > Rounding::up) {
    fail(ErrorCode::value, "unknown rounding ", static_cast<int>(values.rounding));
  }
  check_counts(values, batch.items.size());
  Values described{{values.rounding, values.saturate}, {}, {}};
  for (size_t i = 0; i < batch.items.size(); ++i) {
    const Layout& dst = description.signature_of(i).dst;
    if (values.rounding == Rounding::up && dst.element.dtype != DType::float8_e8m0fnu) {
      fail(ErrorCode::type, Label{"dst", i}, " has dtype ", dst.element,
           ", but only float8_e8m0fnu can be rounded up");
    }
    if (values.scale[i].index() == 0 && values.shift[i].index() == 0) {
      checked_blocks(values, i, dst.shape);
      described.nest_index.push_back(Values::no_nest);
      continue;
    }
    if (dst.element.dtype == DType::opaque) {
      fail(ErrorCode::type, Label{"src", i}, " holds ", dst.element,
           ", which have no scale or shift");
    }
    OperandNest nest = describe_operands(values, i, dst);
    std::vector<OperandNest>& nests = described.nests;
    if (nests.empty() || nest != nests.back()) nests.push_back(std::move(nest));
    described.nest_index.push_back(static_cast<uint32_t>(nests.size() - 1));
  }
  const auto matters = [&](const Recipe& recipe) {
    return described.rule.matters_to(recipe.dst.dtype);
  };
  if (!described.nests.empty() || std::ranges::any_of(batch.recipes, matters)) {
    batch.values = std::make_shared<const Values>(std::move(described));
  }
  description.asked_values = std::make_shared<const ValueOptions>(values);
  return description;
}

Description describe_recoded(const Description& description, std::span<const View> srcs,
                             std::span<const View> dsts) {
  Description recoded;
  for (size_t i = 0; i < srcs.size(); ++i) {
    Signature signature = description.signature_of(i);
    signature.src.element = srcs[i].layout.element;
    if (!dsts.empty()) signature.dst.element = dsts[i].layout.element;
    check_element(signature.src.element, {"src", i});
    check_element(signature.dst.element, {"dst", i});
    recoded.signatures.push_back(std::move(signature));
    recoded.signature_index.push_back(static_cast<uint32_t>(i));
  }
  const Batch& batch = description.batch;
  BatchBuilder builder(batch.items.size(), batch.shares_buffers);
  for (size_t i = 0; i < batch.items.size(); ++i) {
    const Signature& signature = recoded.signatures[batch.buffer_of(i)];
    builder.add(Recipe(signature.src.element, signature.dst.element, batch.recipe_of(i).loops),
                batch.items[i].src_offset, batch.items[i].dst_offset);
  }
  recoded.batch = std::move(builder).finish();
  recoded.batch.values = batch.values;
  recoded.asked_values = description.asked_values;
  return recoded;
}

}  // namespace restride
