// The graph of gradients: what a Tensor handle points at, and the nodes that operations record.
//
// A tensor owns its node, and a node owns the nodes of its inputs. Nothing in the graph owns a
// tensor, so a gradient that refers to its own leaf makes no cycle.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/watch.h"
#include "restride/tensor.h"
#include "tensor/array.h"

namespace restride {

class Node;
using NodePtr = std::shared_ptr<const Node>;
/// A gradient for each input of a node, or nothing where none is wanted.
using Gradients = std::vector<std::optional<Tensor>>;

struct TensorState {
  static TensorState& of(const Tensor& tensor) noexcept { return *tensor.state_; }
  static const std::shared_ptr<TensorState>& shared(const Tensor& tensor) noexcept {
    return tensor.state_;
  }
  static Tensor handle(std::shared_ptr<TensorState> state) noexcept {
    return Tensor(std::move(state));
  }

  explicit TensorState(Array array, NodePtr node) noexcept
      : array(std::move(array)), node(std::move(node)) {}

  const Array array;
  NodePtr node;                ///< Null unless the tensor requires a gradient. Set once.
  std::optional<Tensor> grad;  ///< See leaf_gradients.h.
};

inline const Array& array_of(const Tensor& tensor) noexcept {
  return TensorState::of(tensor).array;
}
inline const NodePtr& node_of(const Tensor& tensor) noexcept {
  return TensorState::of(tensor).node;
}
inline Tensor make_tensor(Array array, NodePtr node = nullptr) {
  return TensorState::handle(std::make_shared<TensorState>(std::move(array), std::move(node)));
}
/// Throws if a gradient is required of a dtype that can have none.
Tensor make_leaf(Array array, bool requires_grad);

/// True if nothing else can see the tensor's memory, which is dense, so it may be written into.
bool is_reusable(const Tensor& tensor) noexcept;

/// Whether this thread records nodes.
bool grad_enabled() noexcept;
/// Returns the setting before.
bool set_grad_enabled(bool enabled) noexcept;
/// True if an operation on this tensor has to record a node.
inline bool is_tracked(const Tensor& tensor) noexcept {
  return node_of(tensor) != nullptr && grad_enabled();
}

class Node {
 public:
  /// `name` is a literal.
  explicit Node(std::string_view name) noexcept : name(name) {}
  virtual ~Node() = default;

  /// From the gradient of this node's result, those of the inputs that are wanted. One may have a
  /// broadcast shape, or another dtype or device, than its input: the caller sees to that. This
  /// rule hands the gradient on as it is.
  virtual Gradients backward(const Tensor& gradient, const std::vector<bool>& wanted) const;
  /// What a drawing shows beside the name.
  virtual std::string detail() const { return {}; }

  const std::string_view name;
  std::vector<NodePtr> inputs;      ///< Null for one that requires no gradient. A leaf has none.
  std::weak_ptr<TensorState> leaf;  ///< For a leaf's node, its tensor.
  uint64_t sequence = 0;            ///< Greater than that of each input.
  // The result's.
  Dims shape;
  DType dtype = DType::opaque;
  Device device;

 private:
  friend struct NodeDeleter;
  mutable const Node* next_to_delete_ = nullptr;
};

/// `result` as a tensor whose gradient flows through `node` into `inputs`.
Tensor attach(Array result, std::unique_ptr<Node> node, std::vector<NodePtr> inputs);

/// `result` as a tensor; if `input` is tracked, one with a Rule made of `arguments`.
template <class Rule = Node, class... Arguments>
Tensor record(Array result, const Tensor& input, Arguments&&... arguments) {
  if (!is_tracked(input)) return make_tensor(std::move(result));
  return attach(std::move(result), std::make_unique<Rule>(std::forward<Arguments>(arguments)...),
                {node_of(input)});
}

/// The nodes behind `roots` and the roots themselves, each after its inputs.
std::vector<const Node*> nodes_behind(std::span<const Node* const> roots);

/// A tensor whose values a backward rule will need.
class Saved {
 public:
  explicit Saved(const Tensor& tensor)
      : array_(array_of(tensor)), node_(node_of(tensor)), watch_(array_.view()) {}

  /// Throws GradientError if restride has written into it since.
  Tensor get(const Node& user) const;

 private:
  Array array_;
  NodePtr node_;
  Watch watch_;
};

}  // namespace restride
