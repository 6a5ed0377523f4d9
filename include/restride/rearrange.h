// Splitting, permuting and merging axes by einops patterns, in one pass whatever the strides.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "restride/export.h"
#include "restride/options.h"
#include "restride/tensor.h"

namespace restride {

/// The extents of the named axes that a shape alone does not settle.
using AxisSizes = std::vector<std::pair<std::string, int64_t>>;

struct RearrangeOptions {
  AxisSizes sizes = {};
  std::optional<DType> dtype = std::nullopt;  ///< The result's.
  Stream stream = nullptr;
};

/// A new tensor in C order. Throws Error, pointing at the place, for a pattern that is bad or that
/// does not fit.
///
///   rearrange(qkv, "b t (h d) -> b h t d", {.sizes = {{"h", 12}}, .dtype = DType::float16});
RESTRIDE_API Tensor rearrange(const Tensor& x, std::string_view pattern,
                              const RearrangeOptions& options = {});

/// The same for tensors of one shape, as if stacked along a new first axis.
RESTRIDE_API Tensor rearrange(std::span<const Tensor> xs, std::string_view pattern,
                              const RearrangeOptions& options = {});

/// Applies the pattern to each tensor, all in one pass. Shapes may differ.
RESTRIDE_API std::vector<Tensor> batched_rearrange(std::span<const Tensor> xs,
                                                   std::string_view pattern,
                                                   const RearrangeOptions& options = {});

/// Both again, into memory that is there: dst = convert(alpha * rearrange(src) + beta * dst), with
/// any strides. They record no gradient. The first stacks `srcs`, and takes scalars for each.
/// A scale or shift broadcasts against the result before its axes are merged.
RESTRIDE_API void rearrange_into(std::span<const View> srcs, std::string_view pattern,
                                 const View& dst, const AxisSizes& sizes = {},
                                 const RunOptions& options = {});
RESTRIDE_API void batched_rearrange_into(std::span<const View> srcs, std::string_view pattern,
                                         std::span<const View> dsts, const AxisSizes& sizes = {},
                                         const RunOptions& options = {});

}  // namespace restride
