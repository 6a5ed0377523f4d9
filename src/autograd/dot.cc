// Draws a graph for Graphviz. Data flows along the arrows, and gradients against them.
#include <sstream>
#include <unordered_map>

#include "autograd/graph.h"
#include "restride/autograd.h"
#include "restride/detail/message.h"

namespace restride {
namespace {

void draw(std::ostream& out, size_t id, const std::string& title, DType dtype, const Dims& shape,
          Device device, bool is_leaf) {
  out << "  n" << id << " [label=\"" << title << "\\n" << name_of(dtype) << ' ' << shape;
  if (device.kind != DeviceKind::cpu) out << " on " << device;
  out << (is_leaf ? "\", shape=ellipse];\n" : "\"];\n");
}

}  // namespace

std::string graph_dot(const Tensor& tensor) {
  std::ostringstream out;
  out << "digraph restride {\n  node [shape=box];\n";
  const Node* const root = node_of(tensor).get();
  if (root == nullptr) {
    draw(out, 0, "constant", tensor.dtype(), tensor.shape(), tensor.device(), true);
  }
  std::unordered_map<const Node*, size_t> ids;
  for (const Node* node : nodes_behind({&root, 1})) {
    const size_t id = ids.size();
    ids.emplace(node, id);
    const std::string detail = node->detail();
    draw(out, id, concat(node->name, detail.empty() ? "" : " ", detail), node->dtype, node->shape,
         node->device, node->inputs.empty());
    for (const NodePtr& input : node->inputs) {
      if (input != nullptr) out << "  n" << ids.at(input.get()) << " -> n" << id << ";\n";
    }
  }
  out << "}\n";
  return out.str();
}

}  // namespace restride
