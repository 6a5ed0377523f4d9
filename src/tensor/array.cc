#include "tensor/array.h"

#include <algorithm>
#include <atomic>
#include <cstddef>

#include "core/layout.h"
#include "core/permutation.h"
#include "engine/backends.h"
#include "restride/detail/devices.h"
#include "restride/detail/orders.h"
#include "restride/detail/regrouping.h"

namespace restride {

namespace {

// Even an empty tensor gets an address, which the libraries that it is exported to expect.
int64_t bytes_for(const Layout& layout) {
  return std::max<int64_t>(layout.count() * layout.element.size, 1);
}

}  // namespace

struct Array::Storage {
  Storage(std::shared_ptr<const void> owner, Stream stream, bool allocated, Device device = {})
      : owner(std::move(owner)),
        last(id_of(stream)),
        allocated(allocated),
        device(device),
        lenders_queue(device.kind == DeviceKind::xpu ? stream : nullptr) {}
  // A lender knows nothing of our queued work.
  ~Storage() {
    if (!allocated && owner && device.kind != DeviceKind::cpu) detail::hold(device, owner);
  }
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  const std::shared_ptr<const void> owner;
  std::atomic<StreamId> last;  ///< Has waited for all work that restride queued on this memory.
  const bool allocated;
  const Device device;         ///< Only of memory that is lent.
  const Stream lenders_queue;  ///< On xpu, each use follows what the lender has queued by then.
};

Array Array::empty(const Dims& shape, const Dims& order, Element element, Device device,
                   std::optional<Stream> stream) {
  Layout layout = dense_layout(shape, order, element);
  std::shared_ptr<void> memory = backend_for(device).allocate(bytes_for(layout), stream);
  View view(memory.get(), std::move(layout), device);
  return {std::move(view), order,
          std::make_shared<Storage>(std::move(memory), stream.value_or(nullptr), true)};
}

std::vector<Array> Array::empty_each(std::span<const Layout* const> layouts, Device device,
                                     Stream stream) {
  std::vector<int64_t> bytes(layouts.size());
  std::ranges::transform(layouts, bytes.begin(),
                         [](const Layout* each) { return bytes_for(*each); });
  std::vector<Array> arrays;
  arrays.reserve(layouts.size());
  for (std::shared_ptr<void>& memory : backend_for(device).allocate_each(bytes, stream)) {
    const Layout& layout = *layouts[arrays.size()];
    const Dims order = order_of(layout);
    View view(memory.get(), dense_layout(layout.shape, order, layout.element), device);
    arrays.push_back(
        {std::move(view), order, std::make_shared<Storage>(std::move(memory), stream, true)});
  }
  return arrays;
}

Array Array::host_zeros(const Dims& shape, const Dims& order, Element element) {
  Layout layout = dense_layout(shape, order, element);
  std::shared_ptr<void> memory = allocate_host_zeros(layout.count() * element.size);
  View view(memory.get(), std::move(layout));
  return {std::move(view), order, std::make_shared<Storage>(std::move(memory), nullptr, true)};
}

Array Array::wrap(const View& view, std::shared_ptr<const void> owner, Stream stream) {
  check_layout(view.layout, lone_tensor);
  if (view.data == nullptr && view.layout.count() != 0) {
    fail(ErrorCode::value, "the tensor has shape ", view.layout.shape, " but no data");
  }
  if (stream != nullptr) backend_for(view.device).note(stream);
  return {view, order_of(view.layout),
          std::make_shared<Storage>(std::move(owner), stream, false, view.device)};
}

const View& Array::view_on(Stream stream) const {
  if (!on_host()) {
    publish_to(stream);
    storage_->last = id_of(stream);
  }
  return view_;
}

void Array::publish_to(Stream stream) const {
  if (on_host()) return;
  const StreamId last = storage_->last;
  if (last != id_of(stream)) backend_for(device()).order(last, stream);
  Stream queue = storage_->lenders_queue;
  if (queue != nullptr && queue != stream && id_of(queue) != last) {
    backend_for(device()).order(id_of(queue), stream);
  }
}

const std::shared_ptr<const void>& Array::owner() const noexcept { return storage_->owner; }

bool Array::is_sole_owner() const noexcept {
  return storage_->allocated && storage_.use_count() == 1;
}

Array Array::with_layout(Layout layout, Dims order) const {
  View view(view_.data, std::move(layout), view_.device);
  view.writable = view_.writable;
  return {std::move(view), std::move(order), storage_};
}

Array Array::permuted(const Dims& perm) const {
  return with_layout(restride::permuted(layout(), perm),
                     restride::permuted(inverse_permutation(perm), order_));
}

Array Array::broadcast(const Dims& shape) const {
  if (shape == this->shape()) return *this;
  const Layout wide = broadcast_to(layout(), shape, lone_tensor);
  check_layout(wide, lone_tensor);
  Array result = with_layout(wide, order_of(wide));
  result.view_.writable = false;
  return result;
}

Array Array::split(const Dims& shape) const {
  if (shape == this->shape()) return *this;
  const Layout finer = split_axes(layout(), shape);
  return with_layout(finer, order_of(finer));
}

Array Array::sliced(size_t axis, int64_t start, int64_t count) const {
  Array result = *this;
  result.view_.layout.shape[axis] = count;
  result.view_.data = static_cast<std::byte*>(view_.data) + start * layout().byte_strides[axis];
  return result;
}

Array Array::relabelled(const Dims& order) const {
  return with_layout(dense_layout(shape(), order, element()), order);
}

Array Array::conjugated() const {
  Array result = *this;
  result.view_.layout.element.conjugated ^= is_complex(dtype());
  return result;
}

}  // namespace restride
