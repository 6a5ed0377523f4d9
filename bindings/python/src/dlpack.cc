#include "dlpack.h"

#include <array>
#include <limits>

namespace restride::python::dlpack {
namespace {

enum Code : uint8_t {
  signed_int = 0,
  unsigned_int = 1,
  ieee_float = 2,
  handle = 3,
  brain_float = 4,
  complex = 5,
  boolean = 6,
  e4m3fn = 10,
  e5m2 = 12,
};

// In the order of DType.
constexpr Code codes[] = {handle,     boolean,      signed_int,   signed_int,   signed_int,
                          signed_int, unsigned_int, unsigned_int, unsigned_int, unsigned_int,
                          e4m3fn,     e5m2,         ieee_float,   brain_float,  ieee_float,
                          ieee_float, complex,      complex,      complex};

// The inverse, by code and by bytes.
constexpr auto dtypes = [] {
  std::array<std::array<DType, 17>, e5m2 + 1> table{};
  for (size_t i = 1; i < std::size(codes); ++i) {
    const auto dtype = static_cast<DType>(i);
    table[codes[i]][size_of(dtype)] = dtype;
  }
  return table;
}();

}  // namespace

DataType data_type_of(DType dtype) {
  if (dtype == DType::opaque) fail(ErrorCode::type, "DLPack has no dtype for opaque records");
  return {codes[static_cast<size_t>(dtype)], static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

std::optional<Element> element_of(DataType dtype) noexcept {
  const size_t bytes = dtype.bits / 8;
  if (dtype.bits % 8 != 0 || bytes == 0 || dtype.lanes == 0) return std::nullopt;
  if (dtype.lanes == 1 && dtype.code < dtypes.size() && bytes < dtypes[0].size()) {
    if (const DType known = dtypes[dtype.code][bytes]; known != DType::opaque) return known;
  }
  return Element::opaque(static_cast<int32_t>(bytes * dtype.lanes));
}

Place place_of(Device device) noexcept {
  // In the order of DeviceKind.
  constexpr DeviceType types[] = {DeviceType::cpu, DeviceType::cuda, DeviceType::rocm,
                                  DeviceType::opencl};
  return {types[static_cast<size_t>(device.kind)], device.index};
}

std::optional<Device> device_of(Place place) noexcept {
  const auto numbered = [&](DeviceKind kind) -> std::optional<Device> {
    if (place.index < 0 || place.index > std::numeric_limits<int16_t>::max()) return std::nullopt;
    return Device{kind, static_cast<int16_t>(place.index)};
  };
  switch (place.type) {
    case DeviceType::cpu:
    case DeviceType::cuda_host:
    case DeviceType::rocm_host:
      return Device{};
    case DeviceType::cuda:
    case DeviceType::cuda_managed:
      return numbered(DeviceKind::cuda);
    case DeviceType::rocm:
      return numbered(DeviceKind::hip);
    case DeviceType::opencl:
      return numbered(DeviceKind::opencl);
  }
  return std::nullopt;
}

void read_layout(const Tensor& tensor, Element element, View& view, Label label) {
  if (tensor.rank < 0 || tensor.rank > static_cast<int32_t>(max_rank)) {
    fail(ErrorCode::value, label, " has rank ", tensor.rank, "; the most is ", max_rank);
  }
  view.data =
      reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset);
  Layout& layout = view.layout;
  layout.element = element;
  layout.shape.assign(tensor.shape, tensor.shape + tensor.rank);
  if (tensor.strides == nullptr) {
    layout = Layout::contiguous(layout.shape, element);
    return;
  }
  layout.byte_strides.resize(tensor.rank);
  for (int32_t axis = 0; axis < tensor.rank; ++axis) {
    if (__builtin_mul_overflow(tensor.strides[axis], element.size, &layout.byte_strides[axis])) {
      fail(ErrorCode::value, label, " has a stride that overflows 63 bits");
    }
  }
}

}  // namespace restride::python::dlpack
