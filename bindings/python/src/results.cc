#include "results.h"

namespace restride::python {

void Results::allocate(Stream stream) {
  for (size_t start = 0, end = 0; start < results_.size(); start = end) {
    const Kind* const kind = results_[start].like->kind;
    while (++end < results_.size() && results_[end].like->kind == kind) continue;
    kind->allocate(results_.span().subspan(start, end - start), stream);
  }
  for (size_t i = 0; i < results_.size(); ++i) data_[i] = results_[i].data;
}

void Results::hold() const {
  std::vector<nb::object> objects;
  for (const Fresh& fresh : results_.span()) {
    if (fresh.like->queue != nullptr) objects.push_back(fresh.object);
  }
  if (!objects.empty()) hold_while_queued(results_[0].device, std::move(objects));
}

nb::object Results::take(Arity arity) {
  if (results_.size() != 0 && results_[0].device.kind != DeviceKind::cpu) hold();
  srcs_.finish();
  if (arity == Arity::one) return std::move(results_[0].object);
  nb::object list = checked(PyList_New(results_.size()));
  for (size_t i = 0; i < results_.size(); ++i) {
    PyList_SetItem(list.ptr(), i, results_[i].object.release().ptr());
  }
  return list;
}

nb::object finished(nb::object results, Arity arity, const Operands& srcs, const Dtypes& dtypes) {
  if (srcs.are_ordinary()) return results;
  const auto finish = [&](const nb::object& result, size_t i) {
    return srcs[i].kind->finish(result, srcs[i], dtypes[i] ? dtypes[i]->opaque.ptr() : nullptr);
  };
  if (arity == Arity::one) return finish(results, 0);
  for (size_t i = 0; i < srcs.size(); ++i) results[i] = finish(results[i], i);
  return results;
}

}  // namespace restride::python
