// The binary interface of DLPack 1.x, and its dtypes and devices in our terms.
#pragma once

#include <cstdint>
#include <optional>

#include "errors.h"
#include "restride/layout.h"

namespace restride::python::dlpack {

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
};

struct Place {
  DeviceType type;
  int32_t index;
};

struct DataType {
  bool operator==(const DataType&) const = default;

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

/// What a type's __dlpack_c_exchange_api__ holds. We call one of its functions.
struct ExchangeApi {
  Version version;
  const ExchangeApi* older;
  void* allocate;
  void* export_object;
  void* import_object;
  int (*describe)(PyObject* object, Tensor* tensor);  ///< 0, or sets a Python error. May be null.
  void* current_stream;
};

/// Lives while restride asks a producer for a capsule, which may hand the request on to a
/// restride.Tensor. That is how a Tensor knows its consumer.
class OwnRequest {
 public:
  OwnRequest() noexcept { ++depth_; }
  ~OwnRequest() { --depth_; }
  OwnRequest(const OwnRequest&) = delete;
  OwnRequest& operator=(const OwnRequest&) = delete;

  static bool is_open() noexcept { return depth_ > 0; }

 private:
  static inline thread_local int depth_ = 0;
};

/// Throws Error for DType::opaque.
DataType data_type_of(DType dtype);
/// Element::opaque for a dtype that we can only move; nullopt if it is no whole number of bytes.
std::optional<Element> element_of(DataType dtype) noexcept;

Place place_of(Device device) noexcept;
/// Nullopt for a device that we cannot address.
std::optional<Device> device_of(Place place) noexcept;

/// Sets view.data and view.layout.
void read_layout(const Tensor& tensor, Element element, View& view, Label label);

}  // namespace restride::python::dlpack
