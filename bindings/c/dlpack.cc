// Reads a DLPack tensor as a view.
#include "restride/detail/dlpack.h"

#include <cstddef>
#include <cstring>

#include "arguments.h"
#include "restride/c_api.h"
#include "restride/detail/message.h"
#include "status.h"

namespace restride::c {
namespace {

restride_view view_of(const dlpack::Tensor& tensor) {
  const DType dtype = dlpack::dtype_of(tensor.dtype);
  if (dtype == DType::opaque) {
    fail(ErrorCode::type, "no dtype has DLPack's code ", +tensor.dtype.code, " with ",
         +tensor.dtype.bits, " bits and ", tensor.dtype.lanes, " lanes");
  }
  // On OpenCL, DLPack passes a cl_mem, which is no address.
  const std::optional<DeviceKind> kind = dlpack::kind_of(tensor.place.type);
  if (!kind || kind == DeviceKind::opencl) {
    fail(ErrorCode::value, "DLPack's device type ", static_cast<int>(tensor.place.type),
         " is none of CPU, CUDA, ROCm and oneAPI");
  }
  restride_view view{};
  if (tensor.data != nullptr) view.data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  view.dtype = static_cast<restride_dtype>(dtype);
  view.rank = tensor.rank;
  view.shape = tensor.shape;
  view.strides = tensor.strides;
  view.device_kind = static_cast<restride_device_kind>(*kind);
  view.device_index = kind == DeviceKind::cpu ? 0 : tensor.place.index;
  return view;
}

}  // namespace
}  // namespace restride::c

restride_status restride_view_from_dlpack(const void* dl_tensor, restride_view* view) {
  using namespace restride::c;
  return guarded(__func__, [&] {
    require(dl_tensor, "dl_tensor");
    require(view, "view");
    restride::dlpack::Tensor tensor;
    std::memcpy(&tensor, dl_tensor, sizeof tensor);
    *view = view_of(tensor);
  });
}
