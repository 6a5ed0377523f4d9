// The functions of restride/detail/tensors.h.
#include <utility>

#include "autograd/graph.h"
#include "autograd/rules.h"
#include "core/scaling.h"
#include "restride/detail/orders.h"
#include "restride/detail/tensors.h"
#include "tensor/convert.h"

namespace restride::detail {
namespace {

// The term as a tensor of the graph, in the dtype that it was computed in. No backward rule reads
// its values, so it has none.
Tensor in_graph(const Term& term, DType result) {
  const Tensor& x = term.x;
  if (term.alpha == 1.0 && !term.conj) return x;
  const Layout layout{arithmetic_dtype(x.dtype(), result), x.shape(), Dims(x.rank())};
  return record_permute_copy(Array::wrap({x.view().data, layout, x.device()}, nullptr), x,
                             c_order(x.rank()), term.alpha, term.conj);
}

}  // namespace

Tensor allocate(const Layout& layout, Device device, Stream stream, bool zeroed) {
  const Dims order = order_of(layout);
  return make_tensor(zeroed ? zeros(layout.shape, order, layout.element, device, stream)
                            : Array::empty(layout.shape, order, layout.element, device, stream));
}

std::vector<Tensor> allocate_each(std::span<const Layout* const> layouts, Device device,
                                  Stream stream) {
  std::vector<Tensor> tensors;
  tensors.reserve(layouts.size());
  for (Array& array : Array::empty_each(layouts, device, stream)) {
    tensors.push_back(make_tensor(std::move(array)));
  }
  return tensors;
}

Tensor borrow(const View& view, std::shared_ptr<const void> owner, Stream stream) {
  return make_tensor(Array::wrap(view, std::move(owner), stream));
}

const std::shared_ptr<const void>& owner_of(const Tensor& x) noexcept {
  return array_of(x).owner();
}

void use_on(const Tensor& x, Stream stream) { array_of(x).view_on(stream); }

void publish_to(const Tensor& x, Stream stream) { array_of(x).publish_to(stream); }

Tensor untracked_copy(const Tensor& x, Device device, Element element) {
  return make_tensor(copy_to(array_of(x), device, x.dim_order(), element));
}

bool needs_node(const Tensor& x) noexcept { return is_tracked(x); }

bool enable_gradients(bool enabled) noexcept { return set_grad_enabled(enabled); }

Tensor as_permuted(const Tensor& result, const Term& src, const Dims& perm) {
  return record_permute_copy(array_of(result), src.x, perm, src.alpha, src.conj);
}

Tensor as_regrouped(const Tensor& result, const Term& src, const Regrouping& regrouping) {
  return record_regroup(array_of(result), in_graph(src, result.dtype()), regrouping);
}

Tensor as_stacked(const Tensor& result, std::span<const std::optional<Term>> srcs,
                  const Regrouping& regrouping) {
  Gradients xs(srcs.size());
  for (size_t i = 0; i < srcs.size(); ++i) {
    if (srcs[i]) xs[i] = in_graph(*srcs[i], result.dtype());
  }
  return record_stacked_regroup(array_of(result), xs, regrouping);
}

}  // namespace restride::detail
