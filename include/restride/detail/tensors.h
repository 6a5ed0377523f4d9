// What a front end needs of Tensor to mix it with other libraries' tensors in one call.
#pragma once

#include <complex>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "restride/detail/regrouping.h"
#include "restride/export.h"
#include "restride/sum.h"
#include "restride/tensor.h"
#include "restride/values.h"

namespace restride::detail {

/// A leaf that is laid out as `layout`, which is dense, for work on `stream`.
RESTRIDE_API Tensor allocate(const Layout& layout, Device device, Stream stream, bool zeroed);
/// The same, not zeroed, for several. A device allocates once for them all.
RESTRIDE_API std::vector<Tensor> allocate_each(std::span<const Layout* const> layouts,
                                               Device device, Stream stream);
/// Tensor::wrap for memory whose values were queued on `stream`.
RESTRIDE_API Tensor borrow(const View& view, std::shared_ptr<const void> owner, Stream stream);
RESTRIDE_API const std::shared_ptr<const void>& owner_of(const Tensor& x) noexcept;

/// Makes `stream` wait for the work that was queued on x: for a call that is about to use it,
RESTRIDE_API void use_on(const Tensor& x, Stream stream);
/// or for a reader that restride will not hear from again.
RESTRIDE_API void publish_to(const Tensor& x, Stream stream);

/// A dense copy in x's order, outside any graph.
RESTRIDE_API Tensor untracked_copy(const Tensor& x, Device device, Element element);

/// That of the terms' tensors together, and complex if a coefficient is. Expects one at least.
RESTRIDE_API DType dtype_of_sum(std::span<const restride::Term> terms);

/// Whether an operation on x has to record a node.
RESTRIDE_API bool needs_node(const Tensor& x) noexcept;
/// Whether this thread records nodes. Returns the setting before.
RESTRIDE_API bool enable_gradients(bool enabled) noexcept;

/// A source of a copy that the front end has made itself: alpha * x, or alpha * conj(x).
struct Term {
  Tensor x;
  std::complex<double> alpha;
  bool conj;
};

/// Each returns `result` with the node that leads back to its sources. Nullopt stands for a source
/// that is no Tensor.
RESTRIDE_API Tensor as_permuted(const Tensor& result, const Term& src, const Dims& perm);
RESTRIDE_API Tensor as_regrouped(const Tensor& result, const Term& src,
                                 const Regrouping& regrouping);
RESTRIDE_API Tensor as_stacked(const Tensor& result, std::span<const std::optional<Term>> srcs,
                               const Regrouping& regrouping);

/// A scale as in ValueOptions, for a result that is split into `shape`.
struct Scaling {
  NumberOrView scale;
  Dims block;
  Dims shape;
  Stream stream;  ///< On which the scale's values are ready.
};

/// For a result that is also scaled, from a source of dtype `src`. link(unscaled) is one of the
/// three functions above. The node keeps a copy of the scale.
RESTRIDE_API Tensor as_scaled(const Tensor& result, DType src, const Scaling& scaling,
                              const std::function<Tensor(const Tensor&)>& link);

}  // namespace restride::detail
