// Gradients of tensors, beyond Tensor::backward.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "restride/error.h"
#include "restride/export.h"
#include "restride/tensor.h"

namespace restride {

/// A gradient that does not exist, or that would be wrong.
class RESTRIDE_API GradientError : public Error {
 public:
  explicit GradientError(const std::string& message) : Error(ErrorCode::value, message) {}
  explicit GradientError(std::vector<Part> parts) : Error(ErrorCode::value, std::move(parts)) {}
};

/// While it lives, this thread records no nodes.
class RESTRIDE_API NoGrad {
 public:
  NoGrad() noexcept;
  ~NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;

 private:
  bool was_enabled_;
};

/// The gradient of `outputs` with respect to each of `inputs`; zeros for an input that they do not
/// depend on. No Tensor::grad changes. `grad_outputs` is empty or has an entry for each output.
RESTRIDE_API std::vector<Tensor> grad(std::span<const Tensor> outputs,
                                      std::span<const Tensor> inputs,
                                      std::span<const std::optional<Tensor>> grad_outputs = {},
                                      bool create_graph = false);

/// The graph behind a tensor as Graphviz text, with names, permutations and shapes.
RESTRIDE_API std::string graph_dot(const Tensor& tensor);

}  // namespace restride
