// The functions that make a restride.Tensor.
#include "tensor/objects.h"

namespace restride::python {
namespace {

using namespace nb::literals;

using Make = Tensor (*)(const Dims&, const TensorOptions&);

Tensor make(const char* name, Make maker, nb::handle shape, nb::handle layout, nb::handle dtype,
            nb::handle device, bool requires_grad) {
  return enter(name, [&] {
    const bool is_extent = PyIndex_Check(shape.ptr()) != 0 && !is_sequence(shape);
    const Dims extents =
        is_extent ? Dims{parse_integer(shape, "shape")} : parse_dims(shape, "shape");
    const TensorOptions options{parse_layout(layout, Format::contiguous),
                                parse_tensor_dtype(dtype).value_or(DType::float32),
                                parse_device(device).value_or(Device{}), requires_grad};
    const View fill(Layout::contiguous(extents, options.dtype), options.device);
    const GilRelease release({&fill, 1});
    return maker(extents, options);
  });
}

Tensor empty_like(nb::handle x, nb::handle layout, nb::handle dtype, nb::handle device,
                  bool requires_grad) {
  return enter("empty_like", [&] {
    const Conversion changes{parse_tensor_dtype(dtype), parse_device(device),
                             parse_layout(layout, Format::preserve)};
    // Only the layout is read, so another framework's gradient is no obstacle.
    const Operands srcs(x, Arity::one, Access::read);
    const Tensor* const own = tensor_in(x);
    const Tensor like = own != nullptr ? *own : Tensor::wrap(srcs.views()[0]);
    if (!changes.dtype && like.dtype() == DType::opaque) refuse_records(srcs[0].opaque);
    return Tensor::empty_like(like, changes).detach(requires_grad);
  });
}

nb::object asarray(nb::handle x, bool requires_grad) {
  return enter("asarray", [&] {
    const Tensor* const own = tensor_in(x);
    if (own != nullptr && (own->requires_grad() || !requires_grad)) return nb::borrow(x);
    return nb::cast(as_tensor(x).detach(requires_grad));
  });
}

const char* const empty_permuted_doc =
    R"(An uninitialised tensor whose axes lie in memory in any order.

`physical_layout` lists them from outermost to innermost. The result is a leaf that owns its memory,
with the strides that `torch.empty_permuted` gives.

>>> t = rs.empty_permuted((2, 3, 5, 7), (0, 2, 3, 1))
>>> t.shape, t.strides
((2, 3, 5, 7), (105, 1, 21, 3))
)";

const char* const empty_doc = R"(An uninitialised tensor.

`layout` is a tuple of axes from outermost to innermost, or "contiguous", "fortran" or
"channels_last".

>>> rs.empty((2, 3), layout="fortran", dtype="int8").strides
(1, 2)
)";

const char* const zeros_doc = R"(As `empty`, filled with zeros.

>>> rs.zeros((2, 2), dtype="int32").numpy().tolist()
[[0, 0], [0, 0]]
)";

const char* const empty_like_doc =
    R"(An uninitialised tensor with the shape of `x`, which is any kind of tensor.

It is like `x` in whatever is None.

>>> rs.empty_like(np.ones((2, 3)).T, dtype="float16")
restride.Tensor(shape=(3, 2), dtype="float16", layout=(1, 0))
)";

const char* const asarray_doc =
    R"(A Tensor that shares the memory of `x`, which is any kind of tensor.

>>> x = np.zeros(2)
>>> t = rs.asarray(x)
>>> x[0] = 7
>>> t.numpy().tolist()
[7.0, 0.0]
)";

auto factory(const char* name, Make maker) {
  return [=](nb::handle shape, nb::handle layout, nb::handle dtype, nb::handle device,
             bool requires_grad) {
    return make(name, maker, shape, layout, dtype, device, requires_grad);
  };
}

}  // namespace

void bind_factories(nb::module_& module) {
  const auto shape = "shape"_a.none();
  const auto layout = "layout"_a.none() = nb::none();
  const auto dtype = "dtype"_a.none() = "float32";
  const auto device = "device"_a.none() = "cpu";
  const auto requires_grad = "requires_grad"_a = false;
  module.def("empty_permuted", factory("empty_permuted", Tensor::empty), shape, "physical_layout"_a,
             nb::kw_only(), dtype, device, requires_grad, empty_permuted_doc);
  module.def("empty", factory("empty", Tensor::empty), shape, nb::kw_only(), layout, dtype, device,
             requires_grad, empty_doc);
  module.def("zeros", factory("zeros", Tensor::zeros), shape, nb::kw_only(), layout, dtype, device,
             requires_grad, zeros_doc);
  module.def("empty_like", &empty_like, "x"_a.none(), nb::kw_only(), layout, "dtype"_a = nb::none(),
             "device"_a = nb::none(), requires_grad, empty_like_doc);
  module.def("asarray", &asarray, "x"_a.none(), nb::kw_only(), requires_grad, asarray_doc);
}

}  // namespace restride::python
