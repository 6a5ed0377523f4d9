// The gradients of restride.Tensor.
#include <nanobind/stl/string.h>

#include <vector>

#include "autograd/graph.h"
#include "tensor/objects.h"

namespace restride::python {
namespace {

using namespace nb::literals;

/// What Tensor.grad_fn gives.
struct GradFn {
  std::string name;
};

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

void backward(const Tensor& self, nb::handle gradient, bool create_graph) {
  enter("backward", "gradient", [&] {
    const std::optional<Tensor> seed = parse_gradient(gradient);
    const GilRelease release(true);
    self.backward(seed, create_graph);
  });
}

nb::object gradients_of(nb::handle outputs, nb::handle inputs, nb::handle grad_outputs,
                        bool create_graph) {
  return enter("grad", [&] {
    const std::vector<Tensor> ys = parse_tensors(outputs, "outputs");
    const std::vector<Tensor> xs = parse_tensors(inputs, "inputs");
    Gradients seeds;
    if (!grad_outputs.is_none()) {
      for (const nb::handle seed : as_list(grad_outputs)) {
        seeds.push_back(parse_gradient(seed, {"grad_outputs", seeds.size()}));
      }
    }
    const std::vector<Tensor> found = [&] {
      const GilRelease release(true);
      return grad(ys, xs, seeds, create_graph);
    }();
    nb::list results;
    for (const Tensor& gradient : found) results.append(nb::cast(gradient, nb::rv_policy::copy));
    return checked(PyList_AsTuple(results.ptr()));
  });
}

const char* const backward_doc =
    R"(Adds this tensor's gradient to the `grad` of each leaf behind it.

`gradient` may be left out for one real element. With `create_graph`, the gradients can be
differentiated in turn. The graph stays, so backward may run again.

>>> x = rs.asarray(np.array([1.0, 2.0]), requires_grad=True)
>>> (x * x).sum().backward()
>>> x.grad.numpy().tolist()
[2.0, 4.0]
)";

const char* const grad_doc =
    R"(The gradients of `outputs`, as a tuple with one for each of `inputs`.

Each argument is a tensor or a sequence of them. An input that the outputs do not depend on gets
zeros. No tensor's `grad` changes.

>>> x = rs.asarray(np.array(2.0), requires_grad=True)
>>> (slope,) = rs.grad(x * x * x, x, create_graph=True)
>>> slope.numpy().item(), rs.grad(slope, x)[0].numpy().item()
(12.0, 12.0)
)";

const char* const graph_dot_doc =
    R"doc(The graph behind `t` as Graphviz text, with names, permutations and shapes.

>>> "permute (1, 0)" in rs.graph_dot(rs.zeros((2, 3), requires_grad=True).T)
True
)doc";

}  // namespace

void bind_gradients(nb::module_& module, nb::class_<Tensor>& tensor) {
  nb::class_<GradFn>(module, "_GradFn", "The operation that made a tensor.")
      .def_ro("name", &GradFn::name)
      .def("__repr__", [](const GradFn& self) { return '<' + self.name + '>'; });

  tensor.def_prop_ro("requires_grad", [](const Tensor& self) { return self.requires_grad(); })
      .def_prop_ro("is_leaf", [](const Tensor& self) { return self.is_leaf(); })
      .def_prop_ro(
          "grad_fn",
          [](const Tensor& self) {
            return self.is_leaf() ? nb::none() : nb::cast(GradFn{text(*self.grad_fn())});
          },
          "The recorded operation that made this tensor, which has a `name`; None for a leaf.")
      .def_prop_rw(
          "grad",
          [](const Tensor& self) {
            std::optional<Tensor> gradient = self.grad();
            return gradient ? nb::cast(std::move(*gradient)) : nb::none();
          },
          [](const Tensor& self, nb::handle gradient) {
            enter("grad", "the gradient", [&] {
              std::optional<Tensor> value = parse_gradient(gradient);
              // backward() adds in place, which another library's checks would not notice.
              if (value && tensor_in(gradient) == nullptr) value = value->clone();
              self.set_grad(std::move(value));
            });
          },
          nb::for_setter("gradient"_a.none()),
          "What backward() has accumulated, in this leaf's layout. Set it to None to start again.")
      .def(
          "detach", [](const Tensor& self) { return self.detach(); },
          "A tensor in the same memory, outside the graph.")
      .def("backward", &backward, "gradient"_a = nb::none(), "create_graph"_a = false,
           backward_doc);

  module.def("grad", &gradients_of, "outputs"_a, "inputs"_a, "grad_outputs"_a = nb::none(),
             "create_graph"_a = false, grad_doc);
  module.def("graph_dot", &graph_dot, "t"_a, graph_dot_doc);
  module.def("_set_grad_enabled", &set_grad_enabled);
}

}  // namespace restride::python
