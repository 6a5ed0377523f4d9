// The functions that make a restride.Tensor.
#include "tensor/objects.h"

namespace restride::python {
namespace {

// `name` is that of the public function.
nb::object make(nb::handle name, nb::handle shape, nb::handle layout, nb::handle dtype,
                nb::handle device, nb::handle requires_grad) {
  return enter(utf8_of(name).data(), [&] {  // NOLINT(bugprone-suspicious-stringview-data-usage)
    const bool is_extent = PyIndex_Check(shape.ptr()) != 0 && !is_sequence(shape);
    const Dims extents =
        is_extent ? Dims{parse_integer(shape, "shape")} : parse_dims(shape, "shape");
    const TensorOptions options{parse_layout(layout, Format::contiguous),
                                parse_tensor_dtype(dtype).value_or(DType::float32),
                                parse_device(device).value_or(Device{}),
                                parse_flag(requires_grad, "requires_grad")};
    const View fill(Layout::contiguous(extents, options.dtype), options.device);
    const auto maker = utf8_of(name) == "zeros" ? Tensor::zeros : Tensor::empty;
    return to_object([&] {
      const GilRelease release({&fill, 1});
      return maker(extents, options);
    }());
  });
}

nb::object empty_like(nb::handle x, nb::handle layout, nb::handle dtype, nb::handle device,
                      nb::handle requires_grad) {
  return enter("empty_like", [&] {
    const Conversion changes{parse_tensor_dtype(dtype), parse_device(device),
                             parse_layout(layout, Format::preserve)};
    const bool tracked = parse_flag(requires_grad, "requires_grad");
    // Only the layout is read, so another framework's gradient is no obstacle.
    const Operands srcs({x, Arity::one, Access::read});
    const Tensor* const own = tensor_in(x);
    const Tensor like = own != nullptr ? *own : Tensor::wrap(srcs.views()[0]);
    if (!changes.dtype && like.dtype() == DType::opaque) refuse_records(srcs[0].opaque);
    return to_object(unlocked_on(changes.device.value_or(like.device()), [&] {
                       return Tensor::empty_like(like, changes);
                     }).detach(tracked));
  });
}

nb::object asarray(nb::handle x, nb::handle requires_grad) {
  return enter("asarray", [&] {
    const bool tracked = parse_flag(requires_grad, "requires_grad");
    const Tensor* const own = tensor_in(x);
    if (own != nullptr && (own->requires_grad() || !tracked)) return nb::borrow(x);
    return to_object(as_tensor(x).detach(tracked));
  });
}

}  // namespace

void bind_factories(nb::module_& module) {
  define<make>(module, "make_tensor");
  define<empty_like>(module, "empty_like");
  define<asarray>(module, "asarray");
}

}  // namespace restride::python
