// The binary interface of DLPack 1.x, and its dtypes and devices in our terms. It is declared here
// so that a program may include whichever version of DLPack's own header it has.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "restride/device.h"
#include "restride/dtype.h"

namespace restride::dlpack {

struct Version {
  uint32_t major;
  uint32_t minor;
};
inline constexpr Version version{1, 1};

enum class DeviceType : int32_t {
  cpu = 1,
  cuda = 2,
  cuda_host = 3,
  opencl = 4,
  rocm = 10,
  rocm_host = 11,
  cuda_managed = 13,
  oneapi = 14,
};

struct Place {
  DeviceType type;
  int32_t index;
};

struct DataType {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
};

struct Tensor {
  void* data;
  Place place;
  int32_t rank;
  DataType dtype;
  int64_t* shape;
  int64_t* strides;  ///< In elements. Null means C order.
  uint64_t byte_offset;
};

/// What a capsule named "dltensor" holds.
struct LegacyExport {
  Tensor tensor;
  void* context;
  void (*deleter)(LegacyExport*);
};

/// What a capsule named "dltensor_versioned" holds.
struct Export {
  static constexpr uint64_t read_only = 1, copied = 2;

  Version version;
  void* context;
  void (*deleter)(Export*);
  uint64_t flags;
  Tensor tensor;
};

/// What a Python type's __dlpack_c_exchange_api__ holds. We call one of its functions.
struct ExchangeApi {
  Version version;
  const ExchangeApi* older;
  void* allocate;
  void* export_object;
  void* import_object;
  int (*describe)(void* object, Tensor* tensor);  ///< 0, or sets a Python error. May be null.
  void* current_stream;
};

constexpr DataType data_type_of(DType dtype) noexcept {
  return {detail::facts_of(dtype).dlpack_code, static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

/// DType::opaque for one that we cannot convert.
constexpr DType dtype_of(DataType type) noexcept {
  return detail::find_dtype([type](const detail::DTypeFacts& facts) {
    return facts.dlpack_code == type.code && 8 * facts.size == type.bits && type.lanes == 1;
  });
}

constexpr Place place_of(Device device) noexcept {
  // In the order of DeviceKind.
  constexpr DeviceType types[] = {DeviceType::cpu, DeviceType::cuda, DeviceType::rocm,
                                  DeviceType::opencl, DeviceType::oneapi};
  return {types[static_cast<size_t>(device.kind)], device.index};
}

/// Nullopt for a kind of device that we cannot address.
constexpr std::optional<DeviceKind> kind_of(DeviceType type) noexcept {
  switch (type) {
    case DeviceType::cpu:
    case DeviceType::cuda_host:
    case DeviceType::rocm_host:
      return DeviceKind::cpu;
    case DeviceType::cuda:
    case DeviceType::cuda_managed:
      return DeviceKind::cuda;
    case DeviceType::rocm:
      return DeviceKind::hip;
    case DeviceType::opencl:
      return DeviceKind::opencl;
    case DeviceType::oneapi:
      return DeviceKind::xpu;
  }
  return std::nullopt;
}

constexpr std::optional<Device> device_of(Place place) noexcept {
  const std::optional<DeviceKind> kind = kind_of(place.type);
  if (kind == DeviceKind::cpu) return Device{};
  if (!kind || place.index < 0 || place.index > std::numeric_limits<int16_t>::max()) {
    return std::nullopt;
  }
  return Device{*kind, static_cast<int16_t>(place.index)};
}

}  // namespace restride::dlpack
