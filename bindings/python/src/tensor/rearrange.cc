// rearrange, batched_rearrange and contiguous, for every kind of tensor.
#include <algorithm>
#include <utility>

#include "restride/detail/orders.h"
#include "tensor/moves.h"
#include "tensor/objects.h"

namespace restride::python {
namespace {

const Imported rearrange_by_operator("restride._torch.calls", "rearrange_by_sizes");
const Imported each_by_operator("restride._torch.calls", "batched_rearrange_by_sizes");

// Parsed by hand, so that an axis may have the name of any argument.
struct RearrangeArguments {
  RearrangeArguments(const nb::args& args, const nb::kwargs& kwargs, const char* first) {
    const size_t given = args.size();
    if (given > 2) fail(ErrorCode::type, "it takes 2 positional arguments, but got ", given);
    tensors = given > 0 ? nb::handle(args[0]) : PyDict_GetItemString(kwargs.ptr(), first);
    pattern = given > 1 ? nb::handle(args[1]) : PyDict_GetItemString(kwargs.ptr(), "pattern");
    if (!tensors.is_valid() || !pattern.is_valid()) {
      fail(ErrorCode::type, "it needs ", first, " and pattern");
    }
    if (!PyUnicode_Check(pattern.ptr())) {
      fail(ErrorCode::type, "pattern must be a str such as \"h w -> w h\"; found ", pattern);
    }
    for (const auto [key, value] : kwargs) {
      const std::string name(utf8_of(key));
      if ((name == first && given < 1) || (name == "pattern" && given < 2)) continue;
      if (nb::handle* const option = option_named(name);
          option != nullptr && !is_size(name, value)) {
        *option = value;
      } else {
        sizes.emplace_back(name, parse_size(name, value));
      }
    }
  }

  nb::handle* option_named(std::string_view name) {
    const std::pair<std::string_view, nb::handle*> options[] = {
        {"out", &out},
        {"dtype", &dtype},
        {"alpha", &alpha},
        {"beta", &beta},
        {"conj", &conj},
        {"stream", &stream},
        {"scale", &values.scale},
        {"shift", &values.shift},
        {"scale_block", &values.scale_block},
        {"rounding", &values.rounding},
        {"saturate", &values.saturate}};
    const auto* const found =
        std::ranges::find_if(options, [name](auto x) { return x.first == name; });
    return found == std::end(options) ? nullptr : found->second;
  }

  bool is_size(std::string_view name, nb::handle value) const {
    return PyIndex_Check(value.ptr()) != 0 && has_axis(text(), name) && !is_sequence(value);
  }

  int64_t parse_size(const std::string& name, nb::handle value) const {
    if (PyIndex_Check(value.ptr()) == 0 && !has_axis(text(), name)) {
      fail(ErrorCode::type, "unexpected keyword argument '", name,
           "', which is also no axis of the pattern");
    }
    return parse_integer(value, ("the size of axis " + name).c_str());
  }

  std::string_view text() const { return utf8_of(pattern); }

  nb::object by_operator(const Imported& function, const Listed& srcs, nb::handle dsts) const {
    nb::dict named;
    for (const auto& [name, extent] : sizes) named[to_object(name)] = extent;
    return function(srcs.object(), pattern, named, dsts, dtype, alpha, beta, conj, stream,
                    values.scale, values.shift, values.scale_block, values.rounding,
                    values.saturate);
  }

  const nb::int_ zero{0}, one{1};
  nb::handle tensors, pattern;
  nb::handle out = Py_None, dtype = Py_None, alpha = one, beta = zero, conj = Py_False;
  nb::handle stream = Py_None;
  GivenValues values = GivenValues::in(Py_None);
  AxisSizes sizes;
};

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

// A call on listed tensors, whose other arguments are parsed.
struct Call {
  Call(const RearrangeArguments& given, Arity arity, bool stacks)
      : given(given),
        stacks(stacks),
        run(given.alpha, given.beta, given.conj, given.stream),
        xs(given.tensors, arity, Access::read),
        dtypes(parse_dtypes(given.dtype, stacks ? 1 : xs.size())) {}

  nb::object fresh() {
    run.take_values(given.values, xs);
    const Operands srcs(xs);
    if (!stacks) {
      const std::vector<Regrouping> each = regroupings_of(srcs.views(), given.text(), given.sizes);
      run.warn_if(check_conversions(srcs, dtypes));
      return regroup_each(srcs, each, dtypes, run);
    }
    const Regrouping regrouping = regrouping_of_stack(srcs.views(), given.text(), given.sizes);
    const Dtype dtype = dtypes[0] ? *dtypes[0] : stacked_dtype(srcs);
    run.warn_if(check_stacking(srcs, dtype));
    return regroup_stacked(srcs, regrouping, dtype, run);
  }

  void write(const Listed& out) {
    run.take_values(given.values, xs);
    const Sides sides(xs, out);
    const std::span<const View> dsts = sides.dsts.views();
    check_dtype_of_out(sides.dsts, dtypes);
    run.warn_if(check_conversions(sides.srcs, sides.dsts));
    const bool in_rows = !stacks && xs.arity() != out.arity();
    const std::vector<View> rows = in_rows ? rows_of(dsts[0], xs.size()) : std::vector<View>();
    const std::string_view pattern = given.text();
    write_into(sides, run, [&](std::span<const View> srcs) {
      if (stacks) return rearrange_into(srcs, pattern, dsts[0], given.sizes, run.options);
      batched_rearrange_into(srcs, pattern, in_rows ? rows : dsts, given.sizes, run.options);
    });
  }

  nb::object operator()(const Imported& function) {
    if (given.out.is_none()) {
      return eager_or([&] { return fresh(); },
                      [&] { return given.by_operator(function, xs, given.out); });
    }
    const bool is_one = stacks || xs.arity() == Arity::one;
    const Listed out(given.out, is_one ? Arity::one : arity_of(given.out), Access::write);
    eager_or([&] { return write(out), nb::object(); },
             [&] { return given.by_operator(function, xs, out.object()); });
    return nb::borrow(given.out);
  }

  const RearrangeArguments& given;
  bool stacks;
  RunArguments run;
  Listed xs;
  Dtypes dtypes;
};

nb::object rearrange(const nb::args& args, const nb::kwargs& kwargs) {
  const auto given = enter("rearrange", [&] { return RearrangeArguments(args, kwargs, "x"); });
  const bool stacks = PyList_Check(given.tensors.ptr()) || PyTuple_Check(given.tensors.ptr());
  return Entry{"rearrange", "x", given.out.is_none() ? "the result" : "out", stacks, false}([&] {
    return Call(given, stacks ? Arity::list : Arity::one, stacks)(rearrange_by_operator);
  });
}

nb::object batched_rearrange(const nb::args& args, const nb::kwargs& kwargs) {
  return Entry{"batched_rearrange", "xs", "out"}([&] {
    const RearrangeArguments given(args, kwargs, "xs");
    return Call(given, Arity::list, false)(each_by_operator);
  });
}

// For PyTorch's operators, whose shapes may be symbols: the sides of a pattern that gets sizes by
// these names.
nb::object pattern_sides(nb::handle pattern, nb::handle names) {
  return Entry{"rearrange"}([&] {
    AxisSizes sizes;
    for (const nb::handle name : names) sizes.emplace_back(utf8_of(name), 1);
    const auto to_python = [](const NamedAxes& side) {
      return tuple_of(side.size(), [&side](size_t i) {
        return tuple_of(side[i].size(), [&](size_t k) { return to_object(side[i][k]); });
      });
    };
    const auto [left, right] = sides_of(utf8_of(pattern), sizes);
    return nb::make_tuple(to_python(left), to_python(right));
  });
}

nb::object pattern_has_axis(nb::handle pattern, nb::handle name) {
  return nb::bool_(has_axis(utf8_of(pattern), utf8_of(name)));
}

// Likewise the axes that a layout stands for, in a tensor whose own are `own`.
nb::object resolve_layout(nb::handle layout, nb::handle own) {
  return enter("contiguous", [&] {
    const Dims order = parse_dims(own, "own");
    const Order wanted = parse_layout(layout, Format::contiguous);
    return to_tuple(resolve_order(wanted, Dims(order.size(), 1), &order));
  });
}

nb::object make_contiguous(nb::handle x, const Order& wanted, const std::optional<Dtype>& given,
                           std::optional<Stream> stream) {
  const Operands src({x, Arity::one, Access::read});
  if (check_conversions(src, given)) warn_of_discarded_imaginary_parts();

  const Layout& layout = src.views()[0].layout;
  const Tensor* const own = tensor_in(x);
  const Dims own_order = own != nullptr ? own->dim_order() : order_of(layout);
  const Dims order = resolve_order(wanted, layout.shape, &own_order);
  const Dtype dtype = given.value_or(Dtype{materialized(layout.element), src[0].opaque});
  const bool is_same = dtype.element == materialized(layout.element) &&
                       (!dtype.opaque.is_valid() || dtype.opaque.equal(src[0].opaque));
  // What NumPy can merely read is no array yet.
  if (is_same && is_dense(layout, order) && src[0].kind != &array_like_kind()) return nb::borrow(x);
  if (own == nullptr) return copy_in_order(src, order, dtype, stream);
  Stream on = stream_on(own->device(), stream);
  return to_object(unlocked(*own, [&] { return own->contiguous(order, dtype.element, on); }));
}

nb::object contiguous(nb::handle x, nb::handle layout, nb::handle dtype, nb::handle stream) {
  static const Imported by_operator("restride._torch.calls", "contiguous");
  return enter("contiguous", [&] {
    const Order wanted = parse_layout(layout, Format::contiguous);
    const std::optional<Dtype> parsed = parse_dtype(dtype);
    const std::optional<Stream> given = parse_stream(stream);
    return eager_or([&] { return make_contiguous(x, wanted, parsed, given); },
                    [&] { return by_operator(x, layout, dtype, stream); });
  });
}

}  // namespace

void bind_rearrange(nb::module_& module) {
  module.def("rearrange", &rearrange);
  module.def("batched_rearrange", &batched_rearrange);
  define<pattern_sides>(module, "pattern_sides");
  define<pattern_has_axis>(module, "pattern_has_axis");
  define<resolve_layout>(module, "resolve_layout");
  define<contiguous>(module, "contiguous");
}

}  // namespace restride::python
