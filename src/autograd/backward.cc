// The backward pass: a loop over the nodes from the latest to the earliest.
#include <algorithm>
#include <unordered_map>
#include <utility>

#include "autograd/graph.h"
#include "autograd/leaf_gradients.h"
#include "autograd/rules.h"
#include "restride/autograd.h"
#include "restride/copy.h"
#include "restride/detail/message.h"
#include "tensor/convert.h"

namespace restride {
namespace {

// Makes a gradient fit its node: undoes broadcasting, promotion and a change of device.
Tensor fitted(Tensor gradient, const Node& node) {
  if (gradient.shape() != node.shape) gradient = sum_to(gradient, node.shape);
  return gradient.to({.dtype = node.dtype, .device = node.device});
}

Tensor seed_for(const Tensor& output, const std::optional<Tensor>& given, Label label) {
  if (!output.requires_grad()) {
    throw GradientError(message_of(label,
                                   " requires no gradient: none of its inputs does, or it was ",
                                   "computed under no_grad"));
  }
  if (!given) {
    if (output.view().layout.count() != 1 || is_complex(output.dtype())) {
      throw GradientError(
          message_of(label, " is ", name_of(output.dtype()), " with shape ", output.shape(),
                     "; only for one real element may its gradient ", "be left out"));
    }
    return make_tensor(constant(1, output.dtype(), output.device()).split(output.shape()));
  }
  if (given->shape() != output.shape() || given->device() != output.device()) {
    fail(ErrorCode::value, label, " has shape ", output.shape(), " on ", output.device(),
         ", but its gradient has shape ", given->shape(), " on ", given->device());
  }
  if (is_complex(given->dtype()) && !is_complex(output.dtype())) {
    fail(ErrorCode::type, label, " is ", name_of(output.dtype()), ", but its gradient is ",
         name_of(given->dtype()), ", whose imaginary part would be lost");
  }
  return *given;
}

class BackwardPass {
 public:
  explicit BackwardPass(bool create_graph) : was_enabled_(set_grad_enabled(create_graph)) {}
  ~BackwardPass() { set_grad_enabled(was_enabled_); }

  void start_at(const Tensor& output, Tensor gradient) {
    roots_.push_back(node_of(output).get());
    add(*roots_.back(), std::move(gradient));
  }

  /// Returns the nodes that `is_target` picks; gradient_of() then gives their gradients. Rules run
  /// only where they lead to one of these.
  template <class IsTarget>
  std::vector<const Node*> run(IsTarget is_target) {
    std::vector<const Node*> targets;
    std::vector<const Node*> rules;
    for (const Node* node : nodes_behind(roots_)) {
      Slot& slot = slots_[node];
      slot.target = is_target(*node);
      const bool leads_on = std::ranges::any_of(node->inputs, [&](auto& in) { return wants(in); });
      slot.wanted = slot.target || leads_on;
      if (slot.target) targets.push_back(node);
      if (leads_on) rules.push_back(node);
    }
    std::for_each(rules.rbegin(), rules.rend(), [this](const Node* node) { apply(*node); });
    return targets;
  }

  std::optional<Tensor>& gradient_of(const Node* node) { return slots_[node].gradient; }

 private:
  struct Slot {
    std::optional<Tensor> gradient;
    bool target = false;
    bool wanted = false;
  };

  bool wants(const NodePtr& node) { return node != nullptr && slots_[node.get()].wanted; }

  void apply(const Node& node) {
    std::vector<bool> wanted;
    wanted.reserve(node.inputs.size());
    for (const NodePtr& input : node.inputs) wanted.push_back(wants(input));
    Slot& slot = slots_[&node];
    Gradients gradients = node.backward(slot.gradient.value(), wanted);
    if (!slot.target) slot.gradient.reset();
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (wanted[i]) add(*node.inputs[i], std::move(gradients[i]).value());
    }
  }

  void add(const Node& node, Tensor gradient) {
    gradient = fitted(std::move(gradient), node);
    std::optional<Tensor>& total = gradient_of(&node);
    if (!total) {
      total = std::move(gradient);
    } else if (!grad_enabled() && is_reusable(*total)) {
      foreach_copy({&array_of(*total).view_on(nullptr), 1},
                   {&array_of(gradient).view_on(nullptr), 1}, {.beta = 1.0});
    } else {
      total = *total + gradient;
    }
  }

  const bool was_enabled_;
  std::vector<const Node*> roots_;
  std::unordered_map<const Node*, Slot> slots_;
};

}  // namespace

void Tensor::backward(const std::optional<Tensor>& gradient, bool create_graph) const {
  BackwardPass pass(create_graph);
  pass.start_at(*this, seed_for(*this, gradient, lone_tensor));
  // Leaves change only once every rule has run, so an error leaves all of them as they were.
  std::vector<LeafGradient> gradients;
  for (const Node* node : pass.run([](const Node& node) { return !node.leaf.expired(); })) {
    if (std::shared_ptr<TensorState> leaf = node->leaf.lock()) {
      gradients.push_back(
          {TensorState::handle(std::move(leaf)), std::move(pass.gradient_of(node)).value()});
    }
  }
  accumulate(gradients);
}

std::vector<Tensor> grad(std::span<const Tensor> outputs, std::span<const Tensor> inputs,
                         std::span<const std::optional<Tensor>> grad_outputs, bool create_graph) {
  if (!grad_outputs.empty() && grad_outputs.size() != outputs.size()) {
    fail(ErrorCode::value, "got ", grad_outputs.size(), " grad_outputs for ", outputs.size(),
         " outputs");
  }
  std::vector<const Node*> targets;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].requires_grad()) {
      throw GradientError(
          message_of(Label{"inputs", i}, " requires no gradient, so none was recorded"));
    }
    targets.push_back(node_of(inputs[i]).get());
  }
  std::ranges::sort(targets);

  BackwardPass pass(create_graph);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<Tensor> given = grad_outputs.empty() ? std::nullopt : grad_outputs[i];
    pass.start_at(outputs[i], seed_for(outputs[i], given, {"outputs", i}));
  }
  pass.run([&](const Node& node) { return std::ranges::binary_search(targets, &node); });

  std::vector<Tensor> gradients;
  for (const Tensor& input : inputs) {
    std::optional<Tensor>& found = pass.gradient_of(node_of(input).get());
    if (!found) {
      found = make_tensor(zeros(input.shape(), input.dim_order(), input.dtype(), input.device()));
    }
    // A lazy conjugate is no use to the libraries that a gradient is exported to.
    if (found->view().layout.element.conjugated) found = found->clone();
    gradients.push_back(create_graph ? *found : found->detach());
  }
  return gradients;
}

}  // namespace restride
