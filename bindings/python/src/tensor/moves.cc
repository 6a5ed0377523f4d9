#include "tensor/moves.h"

#include <utility>

#include "autograd/graph.h"
#include "autograd/rules.h"
#include "imports.h"
#include "tensor/objects.h"
#include "tensor/order.h"

namespace restride::python {
namespace {

const Imported record_each("restride._torch_layouts", "record_each");
const Imported record_stacked("restride._torch_layouts", "record_stacked");

nb::object run(const Operands& srcs, const Moves& moves, std::optional<Stream> given) {
  Stream stream = choose_stream(given, srcs);
  Results results(srcs, srcs.size(), stream,
                  [&](size_t i) -> const Layout& { return moves.layouts[i]; });
  std::vector<Element> elements;
  elements.reserve(srcs.size());
  for (const Layout& layout : moves.layouts) elements.push_back(layout.element);
  {
    const GilRelease release(srcs.views());
    regroup_each(srcs.views(), moves.regroupings, elements, results.data(), stream);
  }
  return results.take(Arity::list);
}

// For PyTorch's graph: a function of positions and tensors, which runs the moves at those
// positions.
nb::object as_function(Moves moves) {
  return nb::cpp_function([all = std::move(moves)](const nb::list& positions, nb::handle tensors) {
    const Operands srcs(tensors, Arity::list, Access::read);
    Moves chosen;
    for (size_t k = 0; k < srcs.size(); ++k) {
      const auto i = nb::cast<size_t>(positions[k]);
      if (srcs.views()[k].layout.shape != all.regroupings.at(i).src_shape) {
        fail(ErrorCode::value, "a gradient has shape ", srcs.views()[k].layout.shape, "; expected ",
             all.regroupings[i].src_shape);
      }
      chosen.add(all.regroupings[i], all.layouts[i]);
    }
    return run(srcs, chosen, std::nullopt);
  });
}

Moves one_move(const Regrouping& regrouping, Element element) {
  return {{regrouping}, {Layout::contiguous(regrouping.dst_shape, element)}};
}

Moves move_into_order(const Dims& shape, const Dims& order, Element element) {
  return {{{shape, shape, order, shape}}, {dense_layout(shape, order, element)}};
}

// The positions of the sources of this kind that require a gradient.
nb::list tracked_in(const Operands& srcs, const Kind& kind) {
  nb::list positions;
  for (size_t i = 0; i < srcs.size(); ++i) {
    if (srcs[i].kind == &kind && kind.find_gradient({&srcs[i], 1})) positions.append(i);
  }
  return positions;
}

}  // namespace

nb::object rearrange_each(const Operands& srcs, const Moves& moves, std::optional<Stream> stream) {
  nb::object results = run(srcs, moves, stream);
  if (!srcs.find_gradient()) return results;

  for (const nb::handle position : tracked_in(srcs, tensor_kind())) {
    const auto i = nb::cast<size_t>(position);
    results[i] = nb::cast(record_regroup(array_of(*tensor_in(results[i])),
                                         *tensor_in(srcs[i].object), moves.regroupings[i]));
  }
  const nb::list tracked = tracked_in(srcs, torch_kind());
  if (tracked.empty()) return results;
  Moves back;
  for (size_t i = 0; i < srcs.size(); ++i) {
    const Layout& src = srcs.views()[i].layout;
    back.add(moves.regroupings[i].inverse(),
             Layout::contiguous(src.shape, materialized(src.element)));
  }
  return record_each(srcs.objects(), results, tracked, as_function(moves),
                     as_function(std::move(back)));
}

nb::object rearrange_stacked(const Operands& srcs, const Regrouping& regrouping, Element element,
                             std::optional<Stream> given) {
  const Kind& kind = *srcs[0].kind;
  bool tracked = false;
  for (size_t i = 0; i < srcs.size(); ++i) {
    if (!srcs[i].kind->find_gradient({&srcs[i], 1})) continue;
    if (srcs[i].kind != &kind) {
      throw GradientError(text(srcs.label(i)) + " requires a gradient, but the result is of the " +
                          "kind of src[0], which cannot carry it; convert or detach() one of them");
    }
    tracked = true;
  }

  Stream stream = choose_stream(given, srcs);
  const Moves whole = one_move(regrouping, element);
  Results results(srcs, 1, stream, [&](size_t) -> const Layout& { return whole.layouts[0]; });
  {
    const GilRelease release(srcs.views());
    regroup_stacked(srcs.views(), regrouping, element, results.data()[0], stream);
  }
  nb::object result = results.take(Arity::one);
  if (!tracked) return result;

  if (&kind == &torch_kind()) {
    return record_stacked(srcs.objects(), result, tracked_in(srcs, kind), as_function(whole),
                          as_function(one_move(regrouping.inverse(), element)));
  }
  Gradients xs(srcs.size());
  for (size_t i = 0; i < srcs.size(); ++i) {
    if (const Tensor* x = tensor_in(srcs[i].object)) xs[i] = *x;
  }
  return nb::cast(record_stacked_regroup(array_of(*tensor_in(result)), xs, regrouping));
}

nb::object copy_in_order(const Operands& src, const Dims& order, Element element,
                         std::optional<Stream> stream) {
  const Layout& layout = src.views()[0].layout;
  const Moves there = move_into_order(layout.shape, order, element);
  nb::object results = run(src, there, stream);
  if (src.find_gradient()) {
    // The gradient comes back in the source's order, which is where a leaf keeps it.
    const Moves back =
        move_into_order(layout.shape, order_of(layout), materialized(layout.element));
    results = record_each(src.objects(), results, tracked_in(src, torch_kind()), as_function(there),
                          as_function(back));
  }
  return results[0];
}

}  // namespace restride::python
