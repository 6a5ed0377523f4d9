#include "autograd/leaf_gradients.h"

#include <pthread.h>

#include <algorithm>
#include <complex>
#include <memory>
#include <mutex>
#include <utility>

#include "autograd/graph.h"
#include "plan/backend.h"
#include "restride/autograd.h"
#include "restride/copy.h"
#include "restride/detail/message.h"
#include "restride/detail/orders.h"

namespace restride {
namespace {

// No tensor may die under this lock: releasing foreign memory can wait for another lock, such as
// Python's, whose holder may be waiting for this one.
std::mutex gradients_mutex;

// A thread that holds the lock during a fork does not exist in the child.
[[maybe_unused]] const int frees_lock_in_child =
    pthread_atfork(nullptr, nullptr, [] { std::construct_at(&gradients_mutex); });

bool is_laid_out_for(const Tensor& leaf, const Tensor& gradient) {
  const View& view = gradient.view();
  return view.writable && view.layout.element == leaf.dtype() &&
         is_dense(view.layout, leaf.dim_order());
}

// The same memory, with the leaf's strides also where an extent of 1 leaves them open.
Tensor adopted(const Tensor& leaf, const Tensor& gradient) {
  return make_tensor(array_of(gradient).relabelled(leaf.dim_order()), node_of(gradient));
}

struct Additions {
  Device device;
  std::vector<View> srcs;
  std::vector<View> dsts;
  std::vector<std::complex<double>> betas;
};

void add_to(std::vector<Additions>& batches, const Tensor& total, const Tensor& x, double beta) {
  auto batch = std::ranges::find(batches, x.device(), &Additions::device);
  if (batch == batches.end()) batch = batches.insert(batch, {x.device(), {}, {}, {}});
  batch->srcs.push_back(array_of(x).view_on(nullptr));
  batch->dsts.push_back(array_of(total).view_on(nullptr));
  batch->betas.emplace_back(beta);
}

}  // namespace

void accumulate(const std::vector<LeafGradient>& gradients) {
  Gradients totals;  // The new gradients, and at the end the old ones, which die after the lock.
  totals.reserve(gradients.size());
  const KeepHeld keep_held;
  const std::lock_guard lock(gradients_mutex);
  std::vector<Additions> batches;
  for (const auto& [leaf, gradient] : gradients) {
    const std::optional<Tensor>& old = TensorState::of(leaf).grad;
    if (!old && is_reusable(gradient) && is_laid_out_for(leaf, gradient)) {
      totals.emplace_back(adopted(leaf, gradient));
    } else if (old && !grad_enabled() && !old->requires_grad() && is_laid_out_for(leaf, *old)) {
      add_to(batches, totals.emplace_back(old).value(), gradient, 1);
    } else if (old) {
      totals.emplace_back(adopted(leaf, (*old + gradient).contiguous(leaf.dim_order())));
    } else if (is_tracked(gradient)) {
      totals.emplace_back(gradient.clone(leaf.dim_order()));
    } else {
      const Tensor total = Tensor::empty_like(leaf, {.dtype = leaf.dtype()});
      add_to(batches, totals.emplace_back(total).value(), gradient, 0);
    }
  }
  for (Additions& batch : batches) {
    foreach_copy(batch.dsts, batch.srcs, {.beta = std::move(batch.betas)});
  }
  for (size_t i = 0; i < totals.size(); ++i) {
    totals[i].swap(TensorState::of(gradients[i].leaf).grad);
  }
}

std::optional<Tensor> Tensor::grad() const {
  const std::lock_guard lock(gradients_mutex);
  return state_->grad;
}

void Tensor::set_grad(std::optional<Tensor> gradient) const {
  if (gradient) {
    if (!requires_grad() || !is_leaf()) {
      throw GradientError("only a leaf that requires a gradient can keep one");
    }
    if (gradient->shape() != shape() || gradient->dtype() != dtype() ||
        gradient->device() != device()) {
      fail(ErrorCode::value, "the gradient is ", name_of(gradient->dtype()), " ", gradient->shape(),
           " on ", gradient->device(), ", but its tensor is ", name_of(dtype()), " ", shape(),
           " on ", device());
    }
    // A handle of its own, so that tensors which are each other's gradients make no cycle.
    gradient = make_tensor(array_of(*gradient), node_of(*gradient));
  }
  const std::lock_guard lock(gradients_mutex);
  gradient.swap(state_->grad);
}

}  // namespace restride
