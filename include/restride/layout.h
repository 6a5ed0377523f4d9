// How a tensor lies in memory, as a value apart from the memory itself.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "restride/device.h"
#include "restride/dtype.h"
#include "restride/export.h"
#include "restride/small_vector.h"

namespace restride {

inline constexpr size_t max_rank = 64;

/// A shape, strides or a list of axes.
using Dims = SmallVector<int64_t, 6>;

/// Element (i, j, ...) lies i * byte_strides[0] + j * byte_strides[1] + ... bytes from element
/// (0, 0, ...). Strides may be negative or unaligned, and in a source zero.
struct RESTRIDE_API Layout {
  /// Row-major (C order), with no gaps. Throws Error for a shape that no tensor can have.
  static Layout contiguous(Dims shape, Element element);
  /// With strides that count elements.
  static Layout strided(Dims shape, const Dims& strides, Element element);

  size_t rank() const noexcept { return shape.size(); }
  /// The number of elements.
  int64_t count() const noexcept {
    uint64_t product = 1;
    for (const int64_t extent : shape) product *= static_cast<uint64_t>(extent);
    return static_cast<int64_t>(product);
  }

  bool operator==(const Layout&) const = default;

  Element element;
  Dims shape;
  Dims byte_strides;
};

/// A tensor in memory that the caller owns. A view of const data cannot be a destination.
struct View {
  View() noexcept {}  // NOLINT(modernize-use-equals-default): `{}` need not zero the inline Dims.
  /// With no data: enough to build a Plan.
  View(Layout layout, Device device = {}) : layout(std::move(layout)), device(device) {}
  View(void* data, Layout layout, Device device = {})
      : data(data), layout(std::move(layout)), device(device) {}
  View(const void* data, Layout layout, Device device = {})
      : data(const_cast<void*>(data)), layout(std::move(layout)), device(device), writable(false) {}

  void* data = nullptr;  ///< The address of element (0, 0, ...).
  Layout layout;
  Device device;
  bool writable = true;
};

}  // namespace restride
