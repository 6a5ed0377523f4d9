// Memory with a layout and a share in its ownership: all of a tensor that is not its gradient.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "restride/layout.h"

namespace restride {

class Array {
 public:
  /// Dense in `order`, which has been resolved. As in Backend::allocate, it is for work on
  /// `stream`.
  static Array empty(const Dims& shape, const Dims& order, Element element, Device device,
                     std::optional<Stream> stream = Stream{});
  /// For layouts that are dense. A device allocates once for them all.
  static std::vector<Array> empty_each(std::span<const Layout* const> layouts, Device device,
                                       Stream stream);
  static Array host_zeros(const Dims& shape, const Dims& order, Element element);
  /// `stream` is where the work that fills the memory was queued.
  static Array wrap(const View& view, std::shared_ptr<const void> owner, Stream stream = nullptr);

  const View& view() const noexcept { return view_; }
  const Layout& layout() const noexcept { return view_.layout; }
  const Dims& shape() const noexcept { return view_.layout.shape; }
  size_t rank() const noexcept { return shape().size(); }
  Element element() const noexcept { return view_.layout.element; }
  DType dtype() const noexcept { return element().dtype; }
  Device device() const noexcept { return view_.device; }
  bool on_host() const noexcept { return device().kind == DeviceKind::cpu; }
  /// The bytes of the elements, gaps left out.
  int64_t bytes() const noexcept { return layout().count() * element().size; }
  /// The axes from outermost to innermost. It is carried along, not read from the strides, which do
  /// not tell where an extent of 1 lies.
  const Dims& order() const noexcept { return order_; }

  /// The view, for work that is about to be queued on `stream`: that stream now waits for the work
  /// that was queued on this memory before.
  const View& view_on(Stream stream) const;
  /// Makes `stream` wait likewise, for a reader that restride will not hear from again.
  void publish_to(Stream stream) const;

  /// What keeps the memory alive.
  const std::shared_ptr<const void>& owner() const noexcept;
  /// True if restride allocated the memory and nothing else refers to it, so it may be reused.
  bool is_sole_owner() const noexcept;

  /// Views. Each expects arguments that have been checked.
  Array permuted(const Dims& perm) const;
  Array broadcast(const Dims& shape) const;
  /// `shape` may split axes, and add or drop extents of 1.
  Array split(const Dims& shape) const;
  Array sliced(size_t axis, int64_t start, int64_t count) const;
  Array conjugated() const;
  /// With the strides of Array::empty for an order in which this is dense.
  Array relabelled(const Dims& order) const;

 private:
  struct Storage;
  Array(View view, Dims order, std::shared_ptr<Storage> storage) noexcept
      : view_(std::move(view)), order_(std::move(order)), storage_(std::move(storage)) {}
  Array with_layout(Layout layout, Dims order) const;

  View view_;
  Dims order_;
  std::shared_ptr<Storage> storage_;
};

}  // namespace restride
