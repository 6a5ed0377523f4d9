// The operations that move no data, and their gradients, which move none either.
#include <algorithm>
#include <utility>

#include "autograd/graph.h"
#include "autograd/rules.h"
#include "core/permutation.h"
#include "restride/detail/message.h"
#include "restride/detail/orders.h"
#include "tensor/promotion.h"

namespace restride {
namespace {

class Permute final : public Node {
 public:
  explicit Permute(Dims perm) : Node("permute"), perm_(std::move(perm)) {}

  Gradients backward(const Tensor& gradient, const std::vector<bool>&) const override {
    return {gradient.permute(inverse_permutation(perm_))};
  }
  std::string detail() const override { return concat(perm_); }

 private:
  Dims perm_;
};

// The transposed map of alpha * permute(x) scales by the conjugate of alpha. With `conj` it scales
// by alpha itself, after conjugating.
class PermuteCopy final : public Node {
 public:
  PermuteCopy(Dims perm, std::complex<double> alpha, bool conj)
      : Node("permute_copy"), perm_(std::move(perm)), alpha_(alpha), conj_(conj) {}

  Gradients backward(const Tensor& gradient, const std::vector<bool>&) const override {
    Tensor result = gradient.permute(inverse_permutation(perm_));
    if (alpha_ != 1.0) {
      result = result.to({.dtype = promote(dtype, inputs[0]->dtype)}) *
               (alpha_.imag() == 0 ? Number(alpha_.real()) : Number(std::conj(alpha_)));
    }
    return {conj_ ? conjugate(result) : result};
  }
  std::string detail() const override { return concat(perm_); }

 private:
  Dims perm_;
  std::complex<double> alpha_;
  bool conj_;
};

struct Conjugate final : Node {
  Conjugate() : Node("conj") {}

  Gradients backward(const Tensor& gradient, const std::vector<bool>&) const override {
    return {conjugate(gradient)};
  }
};

struct Reshape final : Node {
  Reshape() : Node("reshape") {}

  Gradients backward(const Tensor& gradient, const std::vector<bool>&) const override {
    return {reshape(gradient, inputs[0]->shape)};
  }
};

// Expects a checked permutation.
Tensor permuted(const Tensor& x, const Dims& perm) {
  return record<Permute>(array_of(x).permuted(perm), x, perm);
}

int64_t checked_axis(int64_t axis, const Dims& shape) {
  const auto rank = static_cast<int64_t>(shape.size());
  if (axis < -rank || axis >= rank) {
    fail(ErrorCode::axis, "axis ", axis, " is out of range: the tensor with shape ", shape,
         " has axes in [", -rank, ", ", rank, ")");
  }
  return axis < 0 ? axis + rank : axis;
}

}  // namespace

Tensor Tensor::permute(const Dims& perm) const {
  return permuted(*this, checked_permutation(perm, shape(), lone_tensor));
}

Tensor Tensor::transpose(int64_t a, int64_t b) const {
  Dims perm = c_order(rank());
  const int64_t first = checked_axis(a, shape());
  std::swap(perm[first], perm[checked_axis(b, shape())]);
  return permuted(*this, perm);
}

Tensor Tensor::T() const {
  Dims perm = c_order(rank());
  std::ranges::reverse(perm);
  return permuted(*this, perm);
}

Tensor Tensor::mT() const {
  if (rank() < 2) {
    fail(ErrorCode::value, "a matrix transpose needs two axes, but the shape is ", shape());
  }
  return transpose(-2, -1);
}

Tensor conjugate(const Tensor& x) {
  return is_complex(x.dtype()) ? record<Conjugate>(array_of(x).conjugated(), x) : x;
}

Tensor reshape(const Tensor& x, const Dims& shape) {
  return shape == x.shape() ? x : record<Reshape>(array_of(x).split(shape), x);
}

Tensor record_permute_copy(Array result, const Tensor& x, const Dims& perm,
                           std::complex<double> alpha, bool conj) {
  return record<PermuteCopy>(std::move(result), x,
                             checked_permutation(perm, x.shape(), lone_tensor), alpha, conj);
}

}  // namespace restride
