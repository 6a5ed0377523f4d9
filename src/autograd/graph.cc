#include "autograd/graph.h"

#include <algorithm>
#include <atomic>
#include <unordered_set>

#include "restride/autograd.h"
#include "restride/detail/message.h"
#include "restride/detail/orders.h"
#include "tensor/promotion.h"

namespace restride {
namespace {

thread_local bool recording = true;
std::atomic<uint64_t> next_sequence = 0;

}  // namespace

// Deleting a node releases its inputs. They queue up here and are deleted in a loop, so that a long
// chain takes no stack.
struct NodeDeleter {
  void operator()(const Node* node) const noexcept {
    thread_local const Node* queue = nullptr;
    thread_local bool draining = false;
    node->next_to_delete_ = std::exchange(queue, node);
    if (std::exchange(draining, true)) return;
    while (queue != nullptr) delete std::exchange(queue, queue->next_to_delete_);
    draining = false;
  }
};

bool is_reusable(const Tensor& tensor) noexcept {
  const Array& array = array_of(tensor);
  return TensorState::shared(tensor).use_count() == 1 && array.is_sole_owner() &&
         array.view().writable && is_dense(array.layout(), array.order());
}

bool grad_enabled() noexcept { return recording; }

bool set_grad_enabled(bool enabled) noexcept { return std::exchange(recording, enabled); }

NoGrad::NoGrad() noexcept : was_enabled_(set_grad_enabled(false)) {}

NoGrad::~NoGrad() { set_grad_enabled(was_enabled_); }

Gradients Node::backward(const Tensor& gradient, const std::vector<bool>& /*wanted*/) const {
  return Gradients(inputs.size(), gradient);
}

Tensor attach(Array result, std::unique_ptr<Node> node, std::vector<NodePtr> inputs) {
  if (!is_inexact(result.dtype())) {
    throw GradientError(concat("the input requires a gradient, but a result of ", result.element(),
                               " can have none; call detach() first"));
  }
  node->inputs = std::move(inputs);
  node->sequence = next_sequence++;
  node->shape = result.shape();
  node->dtype = result.dtype();
  node->device = result.device();
  Tensor tensor = make_tensor(std::move(result));
  if (node->inputs.empty()) node->leaf = TensorState::shared(tensor);
  TensorState::of(tensor).node = NodePtr(node.release(), NodeDeleter());
  return tensor;
}

Tensor make_leaf(Array array, bool requires_grad) {
  if (!requires_grad) return make_tensor(std::move(array));
  if (!is_inexact(array.dtype())) {
    fail(ErrorCode::type, "only a float or complex tensor can require a gradient, but this is ",
         array.element());
  }
  return attach(std::move(array), std::make_unique<Node>("leaf"), {});
}

std::vector<const Node*> nodes_behind(std::span<const Node* const> roots) {
  std::vector<const Node*> nodes;
  std::unordered_set<const Node*> seen;
  const auto visit = [&](const Node* node) {
    if (node != nullptr && seen.insert(node).second) nodes.push_back(node);
  };
  std::ranges::for_each(roots, visit);
  for (size_t done = 0; done < nodes.size(); ++done) {
    for (const NodePtr& input : nodes[done]->inputs) visit(input.get());
  }
  std::ranges::sort(nodes, {}, &Node::sequence);
  return nodes;
}

Tensor Saved::get(const Node& user) const {
  if (watch_.written()) {
    throw GradientError(concat("the backward of ", user.name, " needs an operand with shape ",
                               array_.shape(), " that has been written into since; run the ",
                               "forward pass again after the write, or write into a clone()"));
  }
  return make_tensor(array_, node_);
}

}  // namespace restride
