// HPTT as a peer: one plan for each tensor, chosen by its performance model.
#include <hptt.h>

#include <complex>
#include <vector>

#include "peer.h"

namespace restride::bench {
namespace {

template <class T>
Task plan_as(const Item& item, const Operation& operation) {
  const std::vector<int> shape(item.shape.begin(), item.shape.end());
  const std::vector<int> perm(item.perm.begin(), item.perm.end());
  // A plan does nothing on an OpenMP thread that it was not told of.
  const int* thread_ids = operation.threads == 1 ? &operation.caller : nullptr;
  const auto transpose = hptt::create_plan(
      perm.data(), static_cast<int>(perm.size()), T(operation.alpha),
      static_cast<const T*>(item.src), shape.data(), nullptr, T(operation.beta),
      static_cast<T*>(item.dst), nullptr, hptt::ESTIMATE, operation.threads, thread_ids,
      /*useRowMajor=*/true);
  return [transpose] { transpose->execute(); };
}

}  // namespace

Task plan(const Item& item, const Operation& operation) {
  const std::string_view dtype = operation.src_dtype;
  if (operation.converts()) return {};
  if (dtype == "float32") return plan_as<float>(item, operation);
  if (dtype == "float64") return plan_as<double>(item, operation);
  if (dtype == "complex64") return plan_as<std::complex<float>>(item, operation);
  if (dtype == "complex128") return plan_as<std::complex<double>>(item, operation);
  return {};
}

std::string version() { return ""; }  // Its headers state none.

}  // namespace restride::bench
