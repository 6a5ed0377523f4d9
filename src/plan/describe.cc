#include "plan/describe.h"

#include <algorithm>

#include "core/layout.h"
#include "core/permutation.h"
#include "plan/hazards.h"
#include "plan/sums.h"
#include "restride/detail/message.h"

namespace restride {
namespace {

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

}  // namespace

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

size_t held_bytes(const Batch& batch) {
  size_t bytes = batch.items.size() * sizeof(Item) + batch.recipes.capacity() * sizeof(Recipe);
  for (const Recipe& recipe : batch.recipes) bytes += heap_bytes(recipe.loops);
  return bytes;
}

size_t held_bytes(const Description& description) {
  const Batch& batch = description.batch;
  size_t bytes = held_bytes(batch) + batch.items.size() * sizeof(uint32_t) +
                 description.signatures.capacity() * sizeof(Signature);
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
    const Element src = batch.sums != nullptr ? batch.sums->computed : signature.src.element;
    builder.add(Recipe(src, signature.dst.element, batch.recipe_of(i).loops),
                batch.items[i].src_offset, batch.items[i].dst_offset);
  }
  recoded.batch = std::move(builder).finish();
  recoded.batch.values = batch.values;
  recoded.asked_values = description.asked_values;
  recoded.gaps = description.gaps;
  if (batch.sums != nullptr) {
    Sums sums = *batch.sums;
    for (Sums::Block& block : sums.sources) block.element = recoded.signatures[0].src.element;
    for (Sums::Block& block : sums.destinations) block.element = recoded.signatures[0].dst.element;
    recoded.batch.sums = std::make_shared<const Sums>(std::move(sums));
    recoded.batch.src_bytes = batch.src_bytes;
  }
  return recoded;
}

}  // namespace restride
