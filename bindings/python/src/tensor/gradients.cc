// The gradients of restride.Tensor.
#include <vector>

#include "tensor/objects.h"

namespace restride::python {
namespace {

std::optional<Tensor> parse_gradient(nb::handle gradient, Label label = {"src", 0}) {
  return gradient.is_none() ? std::nullopt : std::optional(as_tensor(gradient, label));
}

// One tensor stands for a list of one.
nb::object as_list(nb::handle tensors) {
  if (find_kind(tensors) != nullptr) return nb::make_tuple(tensors);
  return checked(PySequence_Tuple(tensors.ptr()));
}

std::vector<Tensor> parse_tensors(nb::handle objects, const char* name) {
  std::vector<Tensor> tensors;
  for (const nb::handle object : as_list(objects)) {
    const Tensor* const tensor = tensor_in(object);
    if (tensor == nullptr) {
      fail(ErrorCode::type, Label{name, tensors.size()}, " has the type ", type_of(object),
           "; expected a restride.Tensor");
    }
    tensors.push_back(*tensor);
  }
  return tensors;
}

void backward(nb::handle self, nb::handle gradient, nb::handle create_graph) {
  enter("backward", "gradient", [&] {
    const bool differentiable = parse_flag(create_graph, "create_graph");
    const std::optional<Tensor> seed = parse_gradient(gradient);
    const Tensor& y = own_tensor(self);
    const GilRelease release(true);
    y.backward(seed, differentiable);
  });
}

nb::object gradients_of(nb::handle outputs, nb::handle inputs, nb::handle grad_outputs,
                        nb::handle create_graph) {
  return enter("grad", [&] {
    const std::vector<Tensor> ys = parse_tensors(outputs, "outputs");
    const std::vector<Tensor> xs = parse_tensors(inputs, "inputs");
    const bool differentiable = parse_flag(create_graph, "create_graph");
    std::vector<std::optional<Tensor>> seeds;
    if (!grad_outputs.is_none()) {
      for (const nb::handle seed : as_list(grad_outputs)) {
        seeds.push_back(parse_gradient(seed, {"grad_outputs", seeds.size()}));
      }
    }
    const std::vector<Tensor> found = [&] {
      const GilRelease release(true);
      return grad(ys, xs, seeds, differentiable);
    }();
    return tuple_of(found.size(), [&found](size_t i) { return to_object(found[i]); });
  });
}

nb::object node_name(nb::handle self) {
  const std::optional<std::string_view> name = own_tensor(self).grad_fn();
  return name ? to_object(*name) : nb::none();
}

nb::object get_grad(nb::handle self) {
  std::optional<Tensor> gradient = own_tensor(self).grad();
  return gradient ? to_object(std::move(*gradient)) : nb::none();
}

void set_grad(nb::handle self, nb::handle gradient) {
  enter("grad", "the gradient", [&] {
    std::optional<Tensor> value = parse_gradient(gradient);
    // backward() adds in place, which another library's checks would not notice.
    if (value && tensor_in(gradient) == nullptr) value = value->clone();
    own_tensor(self).set_grad(std::move(value));
  });
}

nb::object detach(nb::handle self) { return to_object(own_tensor(self).detach()); }

nb::object needs_node(nb::handle self) { return nb::bool_(detail::needs_node(own_tensor(self))); }

nb::object drawing_of(nb::handle tensor) { return to_object(graph_dot(own_tensor(tensor))); }

nb::object enable_gradients(nb::handle enabled) {
  return nb::bool_(detail::enable_gradients(enabled.is(Py_True)));
}

}  // namespace

void bind_gradients(nb::module_& module, nb::class_<Tensor>& tensor) {
  tensor.def_prop_ro("requires_grad", [](const Tensor& self) { return self.requires_grad(); })
      .def_prop_ro("is_leaf", [](const Tensor& self) { return self.is_leaf(); });
  define<node_name>(module, "tensor_node_name");
  define<needs_node>(module, "tensor_needs_node");
  define<get_grad>(module, "tensor_grad");
  define<set_grad>(module, "tensor_set_grad");
  define<detach>(module, "tensor_detach");
  define<backward>(module, "tensor_backward");
  define<gradients_of>(module, "grad");
  define<drawing_of>(module, "graph_dot");
  define<enable_gradients>(module, "enable_gradients");
}

}  // namespace restride::python
