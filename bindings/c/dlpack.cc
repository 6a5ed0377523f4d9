// Reads a DLPack tensor as a view. The C interface includes no DLPack header, so that a program
// may use whichever version it has: DLTensor is the same in all of them.
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>

#include "arguments.h"
#include "restride/c_api.h"
#include "restride/error.h"
#include "status.h"

namespace restride::c {
namespace {

using std::to_string;

// The fields of DLTensor, flattened.
struct DlTensor {
  std::byte* data;
  int32_t device_type;
  int32_t device_id;
  int32_t rank;
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
  const int64_t* shape;
  const int64_t* strides;
  uint64_t byte_offset;
};

restride_dtype dtype_of(const DlTensor& tensor) {
  // DLPack's type code for each dtype, from RESTRIDE_BOOL on.
  constexpr uint8_t codes[] = {6, 0, 0, 0, 0, 1, 1, 1, 1, 10, 12, 2, 4, 2, 2, 5, 5, 5};
  for (restride_dtype dtype = RESTRIDE_BOOL; dtype <= RESTRIDE_COMPLEX128; ++dtype) {
    if (tensor.code == codes[dtype - RESTRIDE_BOOL] && tensor.lanes == 1 &&
        tensor.bits == 8 * size_of(to_dtype(dtype))) {
      return dtype;
    }
  }
  throw Error(ErrorCode::type, "no dtype has DLPack's code " + to_string(tensor.code) + " with " +
                                   to_string(tensor.bits) + " bits and " + to_string(tensor.lanes) +
                                   " lanes");
}

// OpenCL is missing because DLPack passes a cl_mem there, which is no address.
restride_device_kind device_kind_of(const DlTensor& tensor) {
  enum { cpu = 1, cuda = 2, cuda_host = 3, rocm = 10, rocm_host = 11, cuda_managed = 13 };
  switch (tensor.device_type) {
    case cpu:
    case cuda_host:
    case rocm_host:
      return RESTRIDE_CPU;
    case cuda:
    case cuda_managed:
      return RESTRIDE_CUDA;
    case rocm:
      return RESTRIDE_HIP;
    default:
      throw Error(ErrorCode::value, "DLPack's device type " + to_string(tensor.device_type) +
                                        " is none of CPU, CUDA and ROCm");
  }
}

restride_view view_of(const DlTensor& tensor) {
  restride_view view{};
  view.data = tensor.data == nullptr ? nullptr : tensor.data + tensor.byte_offset;
  view.dtype = dtype_of(tensor);
  view.rank = tensor.rank;
  view.shape = tensor.shape;
  view.strides = tensor.strides;
  view.device_kind = device_kind_of(tensor);
  view.device_index = view.device_kind == RESTRIDE_CPU ? 0 : tensor.device_id;
  return view;
}

}  // namespace
}  // namespace restride::c

restride_status restride_view_from_dlpack(const void* dl_tensor, restride_view* view) {
  using namespace restride::c;
  return guarded(__func__, [&] {
    require(dl_tensor, "dl_tensor");
    require(view, "view");
    DlTensor tensor{};
    std::memcpy(&tensor, dl_tensor, sizeof tensor);
    *view = view_of(tensor);
  });
}
