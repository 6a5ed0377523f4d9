// The gradient of a copy with a scale, which is the gradient times that scale.
#include <utility>

#include "autograd/graph.h"
#include "core/scaling.h"
#include "restride/copy.h"
#include "restride/detail/orders.h"
#include "restride/detail/tensors.h"
#include "tensor/convert.h"

namespace restride {
namespace {

class Scale final : public Node {
 public:
  Scale(detail::Scaling scaling, std::optional<Array> kept, DType precision)
      : Node("scale"),
        scaling_(std::move(scaling)),
        kept_(std::move(kept)),
        precision_(precision) {}

  Gradients backward(const Tensor& gradient, const std::vector<bool>&) const override {
    Array product = Array::empty(shape, c_order(shape.size()), precision_, device);
    const ValueOptions values{.scale = kept_ ? kept_->view_on(nullptr) : scaling_.scale,
                              .scale_block = scaling_.block};
    permute_copy(array_of(gradient).split(scaling_.shape).view_on(nullptr),
                 c_order(scaling_.shape.size()), product.split(scaling_.shape).view_on(nullptr),
                 {.values = &values});
    return {record<Scale>(std::move(product), gradient, scaling_, kept_, precision_)};
  }

 private:
  detail::Scaling scaling_;
  std::optional<Array> kept_;  // In place of a scale that is a tensor.
  DType precision_;
};

}  // namespace

// No backward rule reads the unscaled values, so they are never made.
Tensor detail::as_scaled(const Tensor& result, DType src, const Scaling& scaling,
                         const std::function<Tensor(const Tensor&)>& link) {
  const DType precision = arithmetic_dtype(src, result.dtype());
  const Layout layout{precision, result.shape(), Dims(result.rank())};
  const Tensor unscaled =
      link(make_tensor(Array::wrap({result.view().data, layout, result.device()}, nullptr)));
  std::optional<Array> kept;
  if (const View* const view = std::get_if<View>(&scaling.scale)) {
    const Array scale = Array::wrap(*view, nullptr, scaling.stream);
    kept = copy_of(scale, scale.order(), part_of(precision), scaling.stream);
  }
  return record<Scale>(array_of(result), unscaled, scaling, std::move(kept), precision);
}

}  // namespace restride
