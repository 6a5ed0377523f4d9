// Tensors that own or share their memory, in any physical layout, with lazy views and gradients.
#pragma once

#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>

#include "restride/export.h"
#include "restride/layout.h"
#include "restride/order.h"

namespace restride {

struct TensorOptions {
  Order layout = Format::contiguous;
  DType dtype = DType::float32;
  Device device = {};
  bool requires_grad = false;
};

/// What Tensor::to changes. Whatever is left out stays as it is.
struct Conversion {
  std::optional<DType> dtype = std::nullopt;
  std::optional<Device> device = std::nullopt;
  Order layout = Format::preserve;
  Stream stream = nullptr;
};

/// A cheap handle: copies of it are the same tensor.
///
///   const Tensor x = Tensor::zeros({8, 3, 32, 32}, {.layout = Format::channels_last});
///   const Tensor nhwc = x.permute({0, 2, 3, 1});  // A view; no data moves.
///   const Tensor same = nhwc.contiguous();        // Dense already, so again none moves.
///
/// An operation on a tensor that requires a gradient records one node; see autograd.h.
class RESTRIDE_API Tensor {
 public:
  /// A leaf that owns its memory. Its strides are those of PyTorch's empty_permuted.
  static Tensor empty(const Dims& shape, const TensorOptions& options = {});
  static Tensor zeros(const Dims& shape, const TensorOptions& options = {});
  /// Uninitialised, with the shape of `other`, and like it in all that `changes` leaves out.
  static Tensor empty_like(const Tensor& other, const Conversion& changes = {});
  /// Shares memory that is there already. `owner` is kept for as long as any view needs it.
  static Tensor wrap(const View& view, std::shared_ptr<const void> owner = nullptr);

  /// The memory, for the calls of copy.h and plan.h. They record no gradient.
  const View& view() const noexcept;
  const Dims& shape() const noexcept { return view().layout.shape; }
  /// In elements. Throws Error if a stride of wrapped memory is no multiple of the element's size.
  Dims strides() const;
  size_t rank() const noexcept { return shape().size(); }
  DType dtype() const noexcept { return view().layout.element.dtype; }
  Device device() const noexcept { return view().device; }
  /// The axes from outermost to innermost.
  const Dims& dim_order() const noexcept;
  /// True if the elements lie in this order with no gaps.
  bool is_contiguous(const Order& layout = Format::contiguous) const;

  /// Views. Axis k of the result is axis perm[k]; negative axes count from the end.
  Tensor permute(const Dims& perm) const;
  Tensor transpose(int64_t a, int64_t b) const;
  /// With all axes reversed.
  Tensor T() const;
  /// With the last two axes swapped.
  Tensor mT() const;

  /// This very tensor if it is dense in that order and has that dtype, else one copy that is.
  Tensor contiguous(const Order& layout = Format::contiguous,
                    std::optional<Element> dtype = std::nullopt, Stream stream = nullptr) const;
  /// This very tensor if nothing has to change, else a dense copy.
  Tensor to(const Conversion& changes) const;
  /// Always a dense copy.
  Tensor clone(const Order& layout = Format::preserve, Stream stream = nullptr) const;

  /// The sum of all elements, with rank 0. Integers and booleans give int64.
  Tensor sum() const;

  bool requires_grad() const noexcept;
  bool is_leaf() const noexcept { return !grad_fn(); }
  /// The name of the operation that made this tensor, if it was recorded.
  std::optional<std::string_view> grad_fn() const noexcept;
  /// What backward() has accumulated for this leaf, in the leaf's layout.
  std::optional<Tensor> grad() const;
  void set_grad(std::optional<Tensor> gradient) const;
  /// A new leaf in the same memory.
  Tensor detach(bool requires_grad = false) const;
  /// Adds this tensor's gradient to the grad() of each leaf behind it. `gradient` may be left out
  /// for one real element. With `create_graph`, the gradients can be differentiated in turn.
  void backward(const std::optional<Tensor>& gradient = std::nullopt,
                bool create_graph = false) const;

  /// True for two handles of one tensor.
  bool is(const Tensor& other) const noexcept { return state_ == other.state_; }

 private:
  friend struct TensorState;
  explicit Tensor(std::shared_ptr<struct TensorState> state) : state_(std::move(state)) {}

  std::shared_ptr<TensorState> state_;
};

/// A number beside a tensor. It changes the tensor's dtype only to a higher kind: from integer to
/// float32, or from real to complex.
struct Number {
  template <std::integral Integer>
  Number(Integer number) noexcept : value(static_cast<int64_t>(number)) {}
  Number(double number) noexcept : value(number) {}
  Number(std::complex<double> number) noexcept : value(number) {}

  std::variant<int64_t, double, std::complex<double>> value;
};

/// Shapes broadcast as in NumPy, and dtypes promote as in PyTorch.
RESTRIDE_API Tensor operator+(const Tensor& a, const Tensor& b);
RESTRIDE_API Tensor operator*(const Tensor& a, const Tensor& b);
RESTRIDE_API Tensor operator+(const Tensor& a, Number b);
RESTRIDE_API Tensor operator*(const Tensor& a, Number b);
inline Tensor operator+(Number a, const Tensor& b) { return b + a; }
inline Tensor operator*(Number a, const Tensor& b) { return b * a; }

/// NumPy's matmul, through the hook of matmul.h. A transposed operand is not copied.
RESTRIDE_API Tensor matmul(const Tensor& a, const Tensor& b);

}  // namespace restride
