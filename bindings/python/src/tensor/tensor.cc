// restride.Tensor's layout, its views, its copies and its arithmetic.
#include <complex>
#include <concepts>
#include <functional>
#include <utility>

#include "conversions.h"
#include "tensor/objects.h"

namespace restride::python {
namespace {

// The Python object itself, where a call gave the tensor back as it was.
template <class Copy>
nb::object copy_or_self(nb::handle self, Copy copy) {
  const Tensor& x = own_tensor(self);
  Tensor result = unlocked(x, [&] { return copy(x); });
  return result.is(x) ? nb::borrow(self) : to_object(std::move(result));
}

nb::object permute(nb::handle self, nb::handle axes) {
  return enter("permute", [&] {
    const bool packed = nb::len(axes) == 1 && is_sequence(nb::object(axes[0]));
    const nb::object listed = packed ? nb::object(axes[0]) : nb::borrow(axes);
    return to_object(own_tensor(self).permute(parse_dims(listed, "axes")));
  });
}

nb::object transpose(nb::handle self, nb::handle a, nb::handle b) {
  return enter("transpose", [&] {
    return to_object(own_tensor(self).transpose(parse_integer(a, "a"), parse_integer(b, "b")));
  });
}

nb::object dim_order(nb::handle self) { return to_tuple(own_tensor(self).dim_order()); }

nb::object is_contiguous(nb::handle self, nb::handle layout) {
  return enter("is_contiguous", [&] {
    return nb::bool_(own_tensor(self).is_contiguous(parse_layout(layout, Format::contiguous)));
  });
}

nb::object contiguous(nb::handle self, nb::handle layout, nb::handle stream) {
  return enter("contiguous", [&] {
    const Order order = parse_layout(layout, Format::contiguous);
    Stream on = stream_on(own_tensor(self).device(), parse_stream(stream));
    return copy_or_self(self,
                        [&](const Tensor& x) { return x.contiguous(order, std::nullopt, on); });
  });
}

bool names_device(nb::handle object) {
  if (!PyUnicode_Check(object.ptr())) return is_instance_of(object, "torch", "device");
  const std::string_view name = utf8_of(object).substr(0, utf8_of(object).find(':'));
  return name == "cpu" || name == "cuda" || name == "hip" || name == "opencl" || name == "xpu";
}

nb::object to(nb::handle self, nb::handle dtype, nb::handle device, nb::handle layout,
              nb::handle stream) {
  return enter("to", [&] {
    // As in PyTorch, to("cuda:0") means the device.
    if (device.is_none() && names_device(dtype)) std::swap(dtype, device);
    Conversion changes{parse_tensor_dtype(dtype), parse_device(device),
                       parse_layout(layout, Format::preserve)};
    // Between two GPUs, the stream is the destination's.
    const Device target = changes.device.value_or(Device{});
    changes.stream =
        stream_on(target != Device{} ? target : own_tensor(self).device(), parse_stream(stream));
    if (changes.dtype && discards_imaginary_part(own_tensor(self).dtype(), *changes.dtype)) {
      warn_of_discarded_imaginary_parts();
    }
    return copy_or_self(self, [&](const Tensor& x) { return x.to(changes); });
  });
}

nb::object clone(nb::handle self, nb::handle layout, nb::handle stream) {
  return enter("clone", [&] {
    const Order order = parse_layout(layout, Format::preserve);
    Stream on = stream_on(own_tensor(self).device(), parse_stream(stream));
    return copy_or_self(self, [&](const Tensor& x) { return x.clone(order, on); });
  });
}

nb::object sum(nb::handle self) {
  const Tensor& x = own_tensor(self);
  return to_object(unlocked(x, [&] { return x.sum(); }));
}

std::optional<Number> parse_number(nb::handle value) {
  if (PyFloat_Check(value.ptr())) return PyFloat_AsDouble(value.ptr());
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
  return to_object([&] {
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
            return to_object(unlocked(self, [&] { return operation(self, *number); }));
          }
        }
        // What NumPy can merely read may have arithmetic of its own.
        const Kind* const kind = find_kind(other);
        if (kind == nullptr || kind == &array_like_kind()) return nb::borrow(Py_NotImplemented);
        const Tensor operand = as_tensor(other);
        return reflected ? combine(operand, self, operation) : combine(self, operand, operation);
      });
    };
    tensor.def(reflected ? reflected_name : name, apply, nb::arg("other").none());
  }
}

void bind_properties(nb::class_<Tensor>& tensor) {
  tensor.def_prop_ro("shape", [](const Tensor& self) { return to_tuple(self.shape()); })
      .def_prop_ro(
          "strides", [](const Tensor& self) { return to_tuple(self.strides()); },
          "In elements, not bytes.")
      .def_prop_ro("ndim", [](const Tensor& self) { return self.rank(); })
      .def_prop_ro("_dtype", [](const Tensor& self) { return to_object(name_of(self.dtype())); })
      .def_prop_ro(
          "device", [](const Tensor& self) { return to_object(name_of(self.device())); },
          "A name such as \"cpu\" or \"cuda:0\".");
}

nb::object reversed(nb::handle self) { return to_object(own_tensor(self).T()); }
nb::object last_two_swapped(nb::handle self) { return to_object(own_tensor(self).mT()); }

}  // namespace

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor> tensor(module, "TensorBase", nb::is_weak_referenceable());
  bind_properties(tensor);
  bind_operator(tensor, "__add__", "__radd__", "add", std::plus());
  bind_operator(tensor, "__mul__", "__rmul__", "mul", std::multiplies());
  bind_operator(tensor, "__matmul__", "__rmatmul__", "matmul",
                [](const Tensor& a, const Tensor& b) { return matmul(a, b); });
  define<set_tensor_class>(module, "set_tensor_class");
  define<permute>(module, "tensor_permute");
  define<transpose>(module, "tensor_transpose");
  define<reversed>(module, "tensor_reversed");
  define<last_two_swapped>(module, "tensor_last_two_swapped");
  define<dim_order>(module, "tensor_dim_order");
  define<is_contiguous>(module, "tensor_is_contiguous");
  define<contiguous>(module, "tensor_contiguous");
  define<to>(module, "tensor_to");
  define<clone>(module, "tensor_clone");
  define<sum>(module, "tensor_sum");
  bind_exports(module);
  bind_gradients(module, tensor);
  bind_factories(module);
  bind_rearrange(module);
}

}  // namespace restride::python
