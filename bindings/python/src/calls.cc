#include "calls.h"

#include "restride/copy.h"
#include "results.h"
#include "tensor/objects.h"

namespace restride::python {
namespace {

// Made as the extension is loaded, which Python does with the GIL held.
const nb::handle zero = PyLong_FromLong(0), one = PyLong_FromLong(1);

}  // namespace

RunArguments::RunArguments(nb::handle alpha, nb::handle beta, nb::handle conj, nb::handle stream) {
  // Python has one object for each small integer, so the defaults need no parsing.
  if (!alpha.is(one)) options.alpha = parse_scalars(alpha, "alpha");
  if (!beta.is(zero)) options.beta = parse_scalars(beta, "beta");
  if (!conj.is(Py_False)) {
    this->conj = parse_flags(conj, "conj");
    options.conj = this->conj.shared() && this->conj[0] != 0;
  }
  if (!stream.is_none()) this->stream = parse_stream(stream);
}

std::span<const View> RunArguments::conjugated(const Operands& srcs) {
  if (conj.size() != srcs.size()) {
    fail(ErrorCode::value, "conj has ", conj.size(), " values for ", srcs.size(),
         " tensors; expected one for all, or one for each");
  }
  conjugated_.assign(srcs.views().begin(), srcs.views().end());
  for (size_t i = 0; i < srcs.size(); ++i) {
    Element& element = conjugated_[i].layout.element;
    element.conjugated ^= conj[i] != 0 && is_complex(element.dtype);
  }
  return conjugated_;
}

void RunArguments::check_recordable(const Operands& srcs) const {
  for (size_t i = 0; values && i < srcs.size(); ++i) {
    if (values->has_scale(i) && srcs[i].kind == &torch_kind() &&
        torch_kind().find_gradient({&srcs[i], 1})) {
      throw NeedsOperator(ErrorCode::type, "this call cannot record the gradient of a scale");
    }
  }
}

Tensor RunArguments::with_nodes(const Tensor& result, DType src, size_t item, const Dims& shape,
                                const std::function<Tensor(const Tensor&)>& link) const {
  if (!values || !values->has_scale(item)) return link(result);
  const ValueOptions& now = values->read();
  return detail::as_scaled(result, src,
                           {now.scale[item], now.scale_block[item], shape, options.stream}, link);
}

void RunArguments::check_fresh(const Operands& srcs, const Dtypes& dtypes) const {
  check_no_beta(options);
  check_recordable(srcs);
  const Scalars& alpha = options.alpha;
  if (values || (alpha.shared() ? alpha[0] == 1.0 : alpha.size() != srcs.size())) return;
  for (size_t i = 0; i < srcs.size(); ++i) {
    const DType own = srcs.views()[i].layout.element.dtype;
    if (alpha[i] == 1.0 || dtypes[i] || !(is_integer(own) || own == DType::boolean)) continue;
    fail(ErrorCode::type, srcs.label(i), " is ", Element(own),
         ", and alpha needs a float or complex result; pass one as dtype=, such as "
         "dtype=\"float32\"");
  }
}

Plan plan_fresh(std::span<const View> srcs, const Permutations& perms, const Dtypes& dtypes,
                Strategy strategy) {
  if (dtypes.shared()) {
    PlanOptions options{.strategy = strategy};
    if (dtypes[0]) options.dtype = dtypes[0]->element;
    return Plan::permute(srcs, perms, options);
  }
  const Plan unconverted = cached_permute_plan(srcs, perms);
  std::vector<View> dsts;
  dsts.reserve(srcs.size());
  for (size_t i = 0; i < srcs.size(); ++i) {
    const Layout& own = unconverted.dst_layout(i);
    dsts.emplace_back(dtypes[i] ? Layout::contiguous(own.shape, dtypes[i]->element) : own,
                      srcs[i].device);
  }
  return Plan::permute(srcs, perms, dsts, strategy);
}

std::optional<detail::Term> term_of(const Operands& srcs, size_t i, const RunArguments& run) {
  const Tensor* const x = tensor_in(srcs[i].object);
  if (x == nullptr || !detail::needs_node(*x)) return std::nullopt;
  return detail::Term{*x, run.options.alpha[i], run.conj[i] != 0};
}

const Kind* recorder_of(const Operands& srcs) {
  const Operand* const first = srcs.find_gradient();
  if (first == nullptr) return nullptr;
  for (const Operand& other : srcs.span()) {
    if (other.kind != first->kind && other.kind->find_gradient({&other, 1})) {
      refuse_gradient(srcs.label(*first), " and ", srcs.label(other),
                      " require gradients in different frameworks; copy them in two calls");
    }
  }
  return first->kind;
}

nb::object run_fresh(const Plan& plan, const Operands& srcs, const Permutations& perms,
                     const Dtypes& dtypes, RunArguments& run) {
  run.check_fresh(srcs, dtypes);
  const std::span<const View> sources = run.sources(srcs);
  run.choose_stream(srcs);
  const Kind* const recorder = recorder_of(srcs);
  Results results(srcs, srcs.size(), run.options.stream,
                  [&](size_t i) -> const Layout& { return plan.dst_layout(i); });
  run.read_values();
  {
    const GilRelease release(sources);
    plan.run_fresh(sources, results.data(), run.options);
  }
  if (recorder == nullptr) return finished(results.take(srcs.arity()), srcs.arity(), srcs, dtypes);

  const nb::object list = results.take(Arity::list);
  recorder->record_permute(list, srcs.objects(), perms, run.options.alpha, run.conj);
  for (size_t i = 0; i < srcs.size(); ++i) {
    const std::optional<detail::Term> term = term_of(srcs, i, run);
    if (!term) continue;
    const Tensor result = own_tensor(list[i]);
    list[i] =
        to_object(run.with_nodes(result, term->x.dtype(), i, result.shape(), [&](const Tensor& y) {
          return detail::as_permuted(y, *term, perms[i]);
        }));
  }
  return finished(srcs.arity() == Arity::one ? nb::object(list[0]) : list, srcs.arity(), srcs,
                  dtypes);
}

std::vector<View> rows_of(const View& batch, size_t count) {
  const Layout& whole = batch.layout;
  if (whole.rank() == 0 || whole.shape[0] != static_cast<int64_t>(count)) {
    fail(ErrorCode::value, "out has shape ", whole.shape, ", but its first axis must count the ",
         count, " sources");
  }
  View row = batch;
  row.layout.shape.assign(whole.shape.begin() + 1, whole.shape.end());
  row.layout.byte_strides.assign(whole.byte_strides.begin() + 1, whole.byte_strides.end());
  std::vector<View> rows(count, row);
  for (size_t i = 0; i < count && batch.data != nullptr; ++i) {
    rows[i].data = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(batch.data) +
                                           i * whole.byte_strides[0]);
  }
  return rows;
}

void check_no_beta(const RunOptions& options) {
  for (size_t i = 0; i < options.beta.size(); ++i) {
    if (options.beta[i] != 0.0) {
      fail(ErrorCode::value, "beta is not 0, but there is no `out` for it to scale");
    }
  }
}

}  // namespace restride::python
