// rearrange, batched_rearrange and contiguous, for every kind of tensor.
#include <algorithm>
#include <utility>

#include "calls.h"
#include "imports.h"
#include "tensor/moves.h"
#include "tensor/objects.h"
#include "tensor/order.h"
#include "tensor/pattern.h"

namespace restride::python {
namespace {

using namespace nb::literals;

// Parsed by hand, so that an axis may have the name of any argument.
struct RearrangeArguments {
  RearrangeArguments(const nb::args& args, const nb::kwargs& kwargs, const char* first) {
    const size_t given = args.size();
    if (given > 2) {
      fail(ErrorCode::type, "it takes 2 positional arguments, but got ", given);
    }
    tensors = given > 0 ? nb::borrow(args[0]) : nb::borrow(keyword(kwargs, first));
    pattern = given > 1 ? nb::borrow(args[1]) : nb::borrow(keyword(kwargs, "pattern"));
    if (!tensors.is_valid() || !pattern.is_valid()) {
      fail(ErrorCode::type, "it needs ", first, " and pattern");
    }
    if (!PyUnicode_Check(pattern.ptr())) {
      fail(ErrorCode::type, "pattern must be a str such as \"h w -> w h\"; found ", pattern);
    }
    for (const auto [key, value] : kwargs) {
      const std::string name(utf8_of(key));
      if ((name == first && given < 1) || (name == "pattern" && given < 2)) continue;
      if (name == "dtype" && !is_size(name, value)) {
        dtype = parse_dtype(value);
      } else if (name == "stream" && !is_size(name, value)) {
        stream = parse_stream(value);
      } else {
        sizes.emplace_back(name, parse_integer(value, ("the size of axis " + name).c_str()));
      }
    }
  }

  // Null if there is none.
  static nb::handle keyword(const nb::kwargs& kwargs, const char* name) {
    return PyDict_GetItemString(kwargs.ptr(), name);
  }

  bool is_size(std::string_view name, nb::handle value) const {
    if (PyIndex_Check(value.ptr()) == 0) return false;
    const std::string_view text = utf8_of(pattern);
    return std::ranges::any_of(tokenize(text),
                               [&](const Token& token) { return token.place.in(text) == name; });
  }

  nb::object tensors;
  nb::object pattern;
  std::optional<Dtype> dtype;
  std::optional<Stream> stream;
  AxisSizes sizes;
};

Element result_element(const View& src, const std::optional<Dtype>& dtype) {
  return dtype ? dtype->element : materialized(src.layout.element);
}

nb::object each_by_pattern(const RearrangeArguments& arguments, Arity arity) {
  const Pattern pattern(utf8_of(arguments.pattern), arguments.sizes);
  const Operands srcs(arguments.tensors, arity, Access::read);
  if (arguments.dtype) check_conversions(srcs, *arguments.dtype);
  Moves moves;
  moves.regroupings.reserve(srcs.size());
  moves.layouts.reserve(srcs.size());
  for (size_t i = 0; i < srcs.size(); ++i) {
    const View& src = srcs.views()[i];
    Regrouping regrouping = pattern.apply(src.layout.shape, i);
    Layout layout = Layout::contiguous(regrouping.dst_shape, result_element(src, arguments.dtype));
    moves.add(std::move(regrouping), std::move(layout));
  }
  return translating([&] { return rearrange_each(srcs, moves, arguments.stream); });
}

// Mixed dtypes promote by the rule of the tensors' own library, as they do in einops.
Dtype stacked_dtype(const Operands& srcs) {
  static const Imported by_numpy("restride._numpy", "stacked_dtype");
  Dtype own{stacked_element(srcs.views()), srcs[0].opaque};
  const auto differs = [&](const View& x) { return x.layout.element.dtype != own.element.dtype; };
  const auto is_numpy = [](const Operand& x) { return x.kind == &numpy_kind(); };
  if (std::ranges::none_of(srcs.views(), differs) || !std::ranges::all_of(srcs.span(), is_numpy)) {
    return own;
  }
  return parse_dtype(by_numpy(srcs.objects())).value_or(own);
}

nb::object stack_by_pattern(const RearrangeArguments& arguments) {
  const Pattern pattern(utf8_of(arguments.pattern), arguments.sizes);
  const Operands srcs(arguments.tensors, Arity::list, Access::read);
  const Regrouping regrouping = pattern.apply(stacked_shape(srcs.views()), std::nullopt);
  const Dtype dtype = arguments.dtype ? *arguments.dtype : stacked_dtype(srcs);
  check_conversions(srcs, dtype);
  return translating(
      [&] { return rearrange_stacked(srcs, regrouping, dtype.element, arguments.stream); });
}

nb::object rearrange(const nb::args& args, const nb::kwargs& kwargs) {
  const auto arguments = enter("rearrange", [&] { return RearrangeArguments(args, kwargs, "x"); });
  const bool stacks =
      PyList_Check(arguments.tensors.ptr()) || PyTuple_Check(arguments.tensors.ptr());
  return Entry{"rearrange", "x", "the result", stacks}([&]() -> nb::object {
    if (stacks) return stack_by_pattern(arguments);
    return each_by_pattern(arguments, Arity::one)[0];
  });
}

nb::object batched_rearrange(const nb::args& args, const nb::kwargs& kwargs) {
  return Entry{"batched_rearrange", "xs", "result"}(
      [&] { return each_by_pattern(RearrangeArguments(args, kwargs, "xs"), Arity::list); });
}

nb::object contiguous(nb::handle x, nb::handle layout, nb::handle dtype, nb::handle stream) {
  return enter("contiguous", [&]() -> nb::object {
    const Order wanted = parse_layout(layout, Format::contiguous);
    const std::optional<Dtype> parsed = parse_dtype(dtype);
    const std::optional<Stream> given = parse_stream(stream);
    const Operands src(x, Arity::one, Access::read);
    if (parsed) check_conversions(src, *parsed);

    const View& view = src.views()[0];
    const Tensor* const own = tensor_in(x);
    const Dims own_order = own != nullptr ? own->dim_order() : order_of(view.layout);
    const Dims order = resolve_order(wanted, view.layout.shape, &own_order);
    const Element element = result_element(view, parsed);
    if (element == materialized(view.layout.element) && is_dense(view.layout, order)) {
      return nb::borrow(x);
    }
    if (own == nullptr) return copy_in_order(src, order, element, given);
    return nb::cast(
        unlocked(*own, [&] { return own->contiguous(order, element, given.value_or(nullptr)); }));
  });
}

const char* const rearrange_doc =
    R"doc(Splits, permutes and merges axes by an einops pattern, in one pass.

The result is always new and C-contiguous, whatever the strides of `x`. A list of tensors is stacked
along a new first axis. Keywords give the sizes that the shape does not settle.

>>> images = np.zeros((8, 3, 32, 32), np.uint8)
>>> rs.rearrange(images, "b c (h p) (w q) -> b (h w) (p q c)", p=4, q=4, dtype="float16").shape
(8, 64, 48)
>>> rs.rearrange([np.array([1, 2]), np.array([3, 4])], "n i -> (i n)").tolist()
[1, 3, 2, 4]
)doc";

const char* const batched_rearrange_doc =
    R"(Applies one einops pattern to each tensor of a list, all in one pass.

>>> xs = [np.zeros((5, 12)), np.zeros((2, 7, 8))]
>>> [y.shape for y in rs.batched_rearrange(xs, "... t (h d) -> ... h t d", h=4)]
[(4, 5, 3), (2, 4, 7, 2)]
)";

const char* const contiguous_doc =
    R"(`x` itself if it is dense in `layout` and has `dtype`, else one copy that is.

`layout` is a tuple of axes from outermost to innermost, or "contiguous", "fortran",
"channels_last" or "preserve". The shape stays as it is.

>>> x = np.zeros((8, 3, 4, 4), np.float32)
>>> rs.contiguous(x) is x
True
>>> rs.contiguous(x, layout="channels_last", dtype="uint8").strides
(48, 1, 12, 3)
)";

}  // namespace

void bind_rearrange(nb::module_& module) {
  module.def("rearrange", &rearrange,
             nb::sig("def rearrange(x, pattern, *, dtype=None, stream=None, **axis_sizes)"),
             rearrange_doc);
  module.def(
      "batched_rearrange", &batched_rearrange,
      nb::sig("def batched_rearrange(xs, pattern, *, dtype=None, stream=None, **axis_sizes)"),
      batched_rearrange_doc);
  module.def("contiguous", &contiguous, "x"_a.none(), nb::kw_only(), "layout"_a = nb::none(),
             "dtype"_a = nb::none(), "stream"_a = nb::none(), contiguous_doc);
}

}  // namespace restride::python
