// The rearrange calls on tensors. The gradient of a regrouping is the inverse regrouping.
#include "restride/rearrange.h"

#include <algorithm>
#include <utility>

#include "autograd/graph.h"
#include "autograd/rules.h"
#include "restride/detail/message.h"
#include "restride/detail/orders.h"
#include "tensor/convert.h"
#include "tensor/pattern.h"

namespace restride {
namespace {

Array empty_result(const Dims& shape, Element element, Device device, Stream stream) {
  return Array::empty(shape, c_order(shape.size()), element, device, stream);
}

std::vector<View> views_on(std::span<const Tensor> xs, Stream stream) {
  std::vector<View> views;
  views.reserve(xs.size());
  for (const Tensor& x : xs) views.push_back(array_of(x).view_on(stream));
  return views;
}

std::vector<Tensor> regroup_each(std::span<const Tensor> xs,
                                 std::span<const Regrouping> regroupings,
                                 std::optional<Element> element, Stream stream) {
  std::vector<Tensor> results;
  std::vector<Element> elements;
  std::vector<void*> dsts;
  for (size_t i = 0; i < xs.size(); ++i) {
    elements.push_back(element.value_or(materialized(array_of(xs[i]).element())));
    results.push_back(
        record_regroup(empty_result(regroupings[i].dst_shape, elements[i], xs[i].device(), stream),
                       xs[i], regroupings[i]));
    dsts.push_back(results.back().view().data);
  }
  restride::regroup_each(views_on(xs, stream), regroupings, elements, dsts, {.stream = stream});
  return results;
}

Tensor regroup_stacked(std::span<const Tensor> xs, std::string_view pattern, const AxisSizes& sizes,
                       std::optional<Element> dtype, Stream stream) {
  const std::vector<View> srcs = views_on(xs, stream);
  const Regrouping regrouping = regrouping_of_stack(srcs, pattern, sizes);
  const Element element = dtype ? *dtype : stacked_element(srcs);
  Array result = empty_result(regrouping.dst_shape, element, xs[0].device(), stream);
  restride::regroup_stacked(srcs, regrouping, result.view(), {.stream = stream});
  return record_stacked_regroup(std::move(result), Gradients(xs.begin(), xs.end()), regrouping);
}

class Regroup : public Node {
 public:
  explicit Regroup(const Regrouping& regrouping)
      : Node("rearrange"), inverse_(regrouping.inverse()) {}

  Gradients backward(const Tensor& gradient, const std::vector<bool>&) const override {
    return {regroup(gradient, inverse_)};
  }
  std::string detail() const override {
    const Regrouping forward = inverse_.inverse();
    return concat(forward.extents, " by ", forward.perm);
  }

 private:
  Regrouping inverse_;
};

// One tensor of a stack, as a view.
class Select final : public Node {
 public:
  static Tensor from(const Tensor& stack, int64_t index) {
    const Dims shape(stack.shape().begin() + 1, stack.shape().end());
    return record<Select>(array_of(stack).sliced(0, index, 1).split(shape), stack, index);
  }

  explicit Select(int64_t index) : Node("select"), index_(index) {}

  Gradients backward(const Tensor& gradient, const std::vector<bool>&) const override {
    const Tensor zero = make_tensor(constant(0, dtype, device).broadcast(shape));
    std::vector<Tensor> parts(inputs[0]->shape[0], zero);
    parts[index_] = gradient;
    return {rearrange(parts, "... -> ...")};
  }

 private:
  int64_t index_;
};

struct RegroupStacked final : Regroup {
  using Regroup::Regroup;

  Gradients backward(const Tensor& gradient, const std::vector<bool>& wanted) const override {
    const Tensor stack = Regroup::backward(gradient, wanted)[0].value();
    Gradients gradients(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (wanted[i]) gradients[i] = Select::from(stack, static_cast<int64_t>(i));
    }
    return gradients;
  }
};

}  // namespace

Tensor record_regroup(Array result, const Tensor& x, const Regrouping& regrouping) {
  return record<Regroup>(std::move(result), x, regrouping);
}

Tensor record_stacked_regroup(Array result, std::span<const std::optional<Tensor>> xs,
                              const Regrouping& regrouping) {
  const auto tracked = [](const std::optional<Tensor>& x) { return x && is_tracked(*x); };
  if (std::ranges::none_of(xs, tracked)) return make_tensor(std::move(result));
  std::vector<NodePtr> inputs;
  inputs.reserve(xs.size());
  for (const std::optional<Tensor>& x : xs) inputs.push_back(x ? node_of(*x) : nullptr);
  return attach(std::move(result), std::make_unique<RegroupStacked>(regrouping), std::move(inputs));
}

Tensor regroup(const Tensor& x, const Regrouping& regrouping) {
  return regroup_each({&x, 1}, {&regrouping, 1}, std::nullopt, nullptr)[0];
}

Tensor rearrange(const Tensor& x, std::string_view pattern, const RearrangeOptions& options) {
  return batched_rearrange({&x, 1}, pattern, options)[0];
}

Tensor rearrange(std::span<const Tensor> xs, std::string_view pattern,
                 const RearrangeOptions& options) {
  return regroup_stacked(xs, pattern, options.sizes, options.dtype, options.stream);
}

std::vector<Tensor> batched_rearrange(std::span<const Tensor> xs, std::string_view pattern,
                                      const RearrangeOptions& options) {
  const Pattern parsed(pattern, options.sizes);
  std::vector<Regrouping> regroupings;
  regroupings.reserve(xs.size());
  for (size_t i = 0; i < xs.size(); ++i) regroupings.push_back(parsed.apply(xs[i].shape(), i));
  return regroup_each(xs, regroupings, options.dtype, options.stream);
}

}  // namespace restride
