// Sums and products, and their gradients. For complex values these follow PyTorch: a gradient is
// multiplied by the conjugate of the other factor.
#include <array>
#include <optional>
#include <utility>

#include "autograd/graph.h"
#include "autograd/rules.h"
#include "tensor/arithmetic.h"
#include "tensor/product.h"

namespace restride {
namespace {

template <class Rule, class... Arguments>
Tensor record_binary(Array result, const Tensor& a, const Tensor& b, Arguments&&... arguments) {
  if (!is_tracked(a) && !is_tracked(b)) return make_tensor(std::move(result));
  return attach(std::move(result), std::make_unique<Rule>(std::forward<Arguments>(arguments)...),
                {node_of(a), node_of(b)});
}

// Each factor's gradient needs the other factor, and only then is that one kept.
class Product : public Node {
 public:
  Product(std::string_view name, const Tensor& a, const Tensor& b) : Node(name) {
    if (b.requires_grad()) factors_[0].emplace(a);
    if (a.requires_grad()) factors_[1].emplace(b);
  }

  Gradients backward(const Tensor& gradient, const std::vector<bool>& wanted) const final {
    Gradients gradients(2);
    for (const size_t i : {0, 1}) {
      if (wanted[i]) gradients[i] = of_factor(i, gradient, conjugate(factors_[1 - i]->get(*this)));
    }
    return gradients;
  }

 private:
  virtual Tensor of_factor(size_t i, const Tensor& gradient, const Tensor& other) const = 0;

  std::array<std::optional<Saved>, 2> factors_;
};

class Multiply final : public Product {
 public:
  Multiply(const Tensor& a, const Tensor& b) : Product("mul", a, b) {}

 private:
  // The factor comes first, so that a broadcast gradient takes its layout.
  Tensor of_factor(size_t, const Tensor& gradient, const Tensor& other) const override {
    return other * gradient;
  }
};

class Matmul final : public Product {
 public:
  Matmul(const Tensor& a, const Tensor& b)
      : Product("matmul", a, b), column_major_{is_column_major(a), is_column_major(b)} {}

 private:
  static bool is_column_major(const Tensor& x) {
    return x.rank() >= 2 && x.dim_order().back() == static_cast<int64_t>(x.rank()) - 2;
  }

  Tensor of_factor(size_t i, const Tensor& gradient, const Tensor& other) const override {
    // Vectors become matrices again: a row on the left, a column on the right.
    const bool is_vector = inputs[i]->shape.size() == 1;
    const bool row_on_left = i == 0 ? is_vector : other.rank() == 1;
    const bool column_on_right = i == 1 ? is_vector : other.rank() == 1;
    Dims wide = shape;
    if (column_on_right) wide.push_back(1);
    if (row_on_left) wide.push_back(std::exchange(wide.back(), 1));
    const Tensor matrix = reshape(gradient, wide);

    const int64_t length = other.shape()[0];
    const Tensor flipped = other.rank() > 1 ? other.mT()
                           : i == 0         ? reshape(other, {1, length})
                                            : reshape(other, {length, 1});
    const Tensor& left = i == 0 ? matrix : flipped;
    const Tensor& right = i == 0 ? flipped : matrix;
    // The gradient of a vector has to be a row, to be summed to its shape.
    if (i == 1 && is_vector) return matmul(right.mT(), left.mT());
    // That of a transposed view comes out transposed, so that its leaf takes it with no copy.
    return column_major_[i] ? matmul(right.mT(), left.mT()).mT() : matmul(left, right);
  }

  std::array<bool, 2> column_major_;
};

class Scale final : public Node {
 public:
  explicit Scale(Number factor) : Node("mul"), factor_(factor) {
    if (auto* value = std::get_if<std::complex<double>>(&factor_.value)) *value = std::conj(*value);
  }

  Gradients backward(const Tensor& gradient, const std::vector<bool>&) const override {
    return {gradient * factor_};
  }

 private:
  Number factor_;
};

struct Sum final : Node {
  Sum() : Node("sum") {}

  Gradients backward(const Tensor& gradient, const std::vector<bool>&) const override {
    return {record(array_of(gradient).broadcast(inputs[0]->shape), gradient, "expand")};
  }
};

}  // namespace

Tensor operator+(const Tensor& a, const Tensor& b) {
  return record_binary<Node>(add(array_of(a), array_of(b)), a, b, "add");
}

Tensor operator+(const Tensor& a, Number b) { return record(add(array_of(a), b), a, "add"); }

Tensor operator*(const Tensor& a, const Tensor& b) {
  return record_binary<Multiply>(multiply(array_of(a), array_of(b)), a, b, a, b);
}

Tensor operator*(const Tensor& a, Number b) {
  return record<Scale>(multiply(array_of(a), b), a, b);
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  return record_binary<Matmul>(matmul(array_of(a), array_of(b)), a, b, a, b);
}

Tensor sum_to(const Tensor& x, const Dims& shape) {
  return record<Sum>(sum_to(array_of(x), shape), x);
}

Tensor Tensor::sum() const { return sum_to(*this, {}); }

}  // namespace restride
