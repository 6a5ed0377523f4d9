// The class restride.Tensor: its layout, its views, its copies and its arithmetic.
#include <nanobind/stl/string.h>

#include <complex>
#include <concepts>
#include <functional>
#include <utility>

#include "calls.h"
#include "imports.h"
#include "module.h"
#include "tensor/objects.h"

namespace restride::python {
namespace {

using namespace nb::literals;

// The Python object itself, where a call gave the tensor back as it was.
template <class Copy>
nb::object copy_or_self(nb::pointer_and_handle<Tensor> self, Copy copy) {
  Tensor result = unlocked(*self.p, copy);
  return result.is(*self.p) ? nb::borrow(self.h) : nb::cast(std::move(result));
}

Tensor permute(const Tensor& self, const nb::args& axes) {
  return enter("permute", [&] {
    const bool packed = axes.size() == 1 && is_sequence(axes[0]);
    return self.permute(parse_dims(packed ? axes[0] : nb::handle(axes), "axes"));
  });
}

Tensor transpose(const Tensor& self, nb::handle a, nb::handle b) {
  return enter("transpose",
               [&] { return self.transpose(parse_integer(a, "a"), parse_integer(b, "b")); });
}

nb::object contiguous(nb::pointer_and_handle<Tensor> self, nb::handle layout, nb::handle stream) {
  return enter("contiguous", [&] {
    const Order order = parse_layout(layout, Format::contiguous);
    Stream on = parse_stream(stream).value_or(nullptr);
    return copy_or_self(self, [&] { return self.p->contiguous(order, std::nullopt, on); });
  });
}

bool names_device(nb::handle object) {
  if (!PyUnicode_Check(object.ptr())) return type_of(object) == "torch.device";
  const std::string_view name = utf8_of(object).substr(0, utf8_of(object).find(':'));
  return name == "cpu" || name == "cuda" || name == "hip" || name == "opencl";
}

nb::object to(nb::pointer_and_handle<Tensor> self, nb::handle dtype, nb::handle device,
              nb::handle layout, nb::handle stream) {
  return enter("to", [&] {
    // As in PyTorch, to("cuda:0") means the device.
    if (device.is_none() && names_device(dtype)) std::swap(dtype, device);
    const Conversion changes{parse_tensor_dtype(dtype), parse_device(device),
                             parse_layout(layout, Format::preserve),
                             parse_stream(stream).value_or(nullptr)};
    if (changes.dtype && discards_imaginary_part(self.p->dtype(), *changes.dtype)) {
      warn_of_discarded_imaginary_parts();
    }
    return copy_or_self(self, [&] { return self.p->to(changes); });
  });
}

Tensor clone(const Tensor& self, nb::handle layout, nb::handle stream) {
  return enter("clone", [&] {
    const Order order = parse_layout(layout, Format::preserve);
    Stream on = parse_stream(stream).value_or(nullptr);
    return unlocked(self, [&] { return self.clone(order, on); });
  });
}

std::optional<Number> parse_number(nb::handle value) {
  if (PyFloat_Check(value.ptr())) return PyFloat_AS_DOUBLE(value.ptr());
  if (PyComplex_Check(value.ptr())) {
    return std::complex(PyComplex_RealAsDouble(value.ptr()), PyComplex_ImagAsDouble(value.ptr()));
  }
  if (PyLong_Check(value.ptr())) {
    int overflow = 0;
    const auto integer = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
    if (overflow != 0) fail(ErrorCode::value, value, " does not fit in an int64; use a float");
    return integer;
  }
  if (is_instance_of(value, "numpy", "generic")) {
    const nb::object item = value.attr("item")();
    if (!item.type().is(value.type())) return parse_number(item);
  }
  return std::nullopt;
}

// Broadcasting can make a large result of small operands, so only equal shapes may keep the GIL.
template <class Operation>
nb::object combine(const Tensor& a, const Tensor& b, Operation operation) {
  return nb::cast([&] {
    const GilRelease release(a.shape() != b.shape() || GilRelease::is_worthwhile({&a.view(), 1}));
    return operation(a, b);
  }());
}

template <class Operation>
void bind_operator(nb::class_<Tensor>& tensor, const char* name, const char* reflected_name,
                   const char* operation_name, Operation operation) {
  for (const bool reflected : {false, true}) {
    const auto apply = [=](const Tensor& self, nb::handle other) {
      return enter(operation_name, "the other operand", [&]() -> nb::object {
        if constexpr (std::invocable<Operation, Tensor, Number>) {
          if (const std::optional<Number> number = parse_number(other)) {
            return nb::cast(unlocked(self, [&] { return operation(self, *number); }));
          }
        }
        if (find_kind(other) == nullptr) return nb::borrow(Py_NotImplemented);
        const Tensor operand = as_tensor(other);
        return reflected ? combine(operand, self, operation) : combine(self, operand, operation);
      });
    };
    tensor.def(reflected ? reflected_name : name, apply, "other"_a.none());
  }
}

std::string repr(const Tensor& self) {
  std::string fields =
      "shape=" + text(self.shape()) + ", dtype=\"" + text(name_of(self.dtype())) + '"';
  if (!self.is_contiguous()) fields += ", layout=" + text(self.dim_order());
  if (self.device() != Device{}) fields += ", device=\"" + text(self.device()) + '"';
  if (self.grad_fn()) fields += ", grad_fn=<" + text(*self.grad_fn()) + '>';
  if (self.is_leaf() && self.requires_grad()) fields += ", requires_grad=True";
  return "restride.Tensor(" + fields + ')';
}

const char* const tensor_doc = R"(A tensor in any physical layout, with lazy views and gradients.

Make one with `empty`, `empty_permuted`, `zeros`, `empty_like` or `asarray`.

>>> t = rs.asarray(np.arange(6.0).reshape(2, 3))
>>> t.T
restride.Tensor(shape=(3, 2), dtype="float64", layout=(1, 0))
>>> (t.T @ t + 1).sum().numpy().item()
162.0
)";

const char* const permute_doc =
    R"(A view whose axis k is this tensor's axis `axes[k]`. No data moves.

>>> t = rs.empty((8, 3, 32, 32)).permute(0, 2, 3, 1)
>>> t.shape, t.strides
((8, 32, 32, 3), (3072, 32, 1, 1024))
)";

const char* const contiguous_doc =
    R"(This tensor itself if it is dense in `layout`, else one copy that is.

>>> t = rs.zeros((2, 3)).T
>>> t.contiguous("fortran") is t, t.contiguous().strides
(True, (2, 1))
)";

const char* const to_doc = R"(This tensor itself if nothing has to change, else a dense copy.

Whatever is None stays as it is. On one device it takes one pass.

>>> rs.zeros((8, 3, 32, 32)).to("float16", layout="channels_last")
restride.Tensor(shape=(8, 3, 32, 32), dtype="float16", layout=(0, 2, 3, 1))
)";

const char* const dim_order_doc =
    R"(The axes from outermost to innermost in memory, as `layout` takes them.

>>> rs.empty((8, 3, 32, 32), layout="channels_last").dim_order()
(0, 2, 3, 1)
)";

void bind_layout(nb::class_<Tensor>& tensor) {
  tensor.def_prop_ro("shape", [](const Tensor& self) { return to_tuple(self.shape()); })
      .def_prop_ro(
          "strides", [](const Tensor& self) { return to_tuple(self.strides()); },
          "In elements, not bytes.")
      .def_prop_ro("ndim", [](const Tensor& self) { return self.rank(); })
      .def_prop_ro(
          "dtype", [](const Tensor& self) { return text(name_of(self.dtype())); },
          "A name such as \"float32\".")
      .def_prop_ro(
          "device", [](const Tensor& self) { return name_of(self.device()); },
          "A name such as \"cpu\" or \"cuda:0\".")
      .def(
          "dim_order", [](const Tensor& self) { return to_tuple(self.dim_order()); }, dim_order_doc)
      .def(
          "is_contiguous",
          [](const Tensor& self, nb::handle layout) {
            return enter("is_contiguous", [&] {
              return self.is_contiguous(parse_layout(layout, Format::contiguous));
            });
          },
          "layout"_a = nb::none(), "Whether the elements lie in `layout` with no gaps.")
      .def("__repr__", &repr);
}

void bind_views_and_copies(nb::class_<Tensor>& tensor) {
  tensor.def("permute", &permute, "axes"_a, permute_doc)
      .def("transpose", &transpose, "a"_a.none(), "b"_a.none(), "A view with two axes swapped.")
      .def_prop_ro(
          "T", [](const Tensor& self) { return self.T(); }, "A view with all axes reversed.")
      .def_prop_ro(
          "mT", [](const Tensor& self) { return self.mT(); },
          "A view with the last two axes swapped.")
      .def("contiguous", &contiguous, "layout"_a = nb::none(), nb::kw_only(),
           "stream"_a = nb::none(), contiguous_doc)
      .def("to", &to, "dtype"_a = nb::none(), "device"_a = nb::none(), "layout"_a = nb::none(),
           nb::kw_only(), "stream"_a = nb::none(), to_doc)
      .def("clone", &clone, "layout"_a = nb::none(), nb::kw_only(), "stream"_a = nb::none(),
           "A dense copy, by default with the axes in this tensor's order.");
}

void bind_arithmetic(nb::class_<Tensor>& tensor) {
  bind_operator(tensor, "__add__", "__radd__", "add", std::plus());
  bind_operator(tensor, "__mul__", "__rmul__", "mul", std::multiplies());
  bind_operator(tensor, "__matmul__", "__rmatmul__", "matmul",
                [](const Tensor& a, const Tensor& b) { return matmul(a, b); });
  tensor.def(
      "sum", [](const Tensor& self) { return unlocked(self, [&] { return self.sum(); }); },
      "The sum of all elements, as a tensor of rank 0. Integers and booleans give int64.");
  // So that `array * tensor` comes here too, and is recorded.
  tensor.attr("__array_priority__") = 1000;
}

}  // namespace

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor> tensor(module, "Tensor", tensor_doc, nb::is_final(),
                            nb::is_weak_referenceable());
  bind_layout(tensor);
  bind_views_and_copies(tensor);
  bind_arithmetic(tensor);
  bind_exports(tensor);
  bind_gradients(module, tensor);
  bind_factories(module);
  bind_rearrange(module);
}

}  // namespace restride::python
