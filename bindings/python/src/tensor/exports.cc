// Lending a restride.Tensor's memory to other libraries: to NumPy, and to any through DLPack.
#include <cstring>
#include <memory>
#include <tuple>
#include <type_traits>
#include <utility>

#include "dlpack.h"
#include "kinds/numpy.h"
#include "restride/detail/devices.h"
#include "restride/detail/orders.h"
#include "restride/matmul.h"
#include "tensor/objects.h"

namespace restride::python {
namespace {

[[noreturn]] void refuse(PyObject* exception, const std::string& message) {
  PyErr_SetString(exception, message.c_str());
  throw nb::python_error();
}

Tensor copied(const Tensor& x, Device device, Element element) {
  return unlocked(x, [&] { return detail::untracked_copy(x, device, element); });
}

bool numpy_can_share(const Tensor& x) {
  const Element element = x.view().layout.element;
  return x.device() == Device{} && element == materialized(element);
}

// None if it would take a copy that is not allowed.
nb::object to_numpy(nb::handle self, nb::handle may_copy) {
  const Tensor& x = own_tensor(self);
  if (!numpy_can_share(x) && !may_copy.is(Py_True)) return nb::none();
  // The base holds the memory, but not the graph.
  const Tensor base =
      numpy_can_share(x) ? x.detach() : copied(x, {}, materialized(x.view().layout.element));
  return array_in(base.view(), to_object(base));
}

// The values in the order of the tensor's own memory, with no gaps and in this host's byte order.
nb::object to_bytes(nb::handle self) {
  const Tensor& x = own_tensor(self);
  const Tensor dense = copied(x, {}, x.dtype());
  return nb::bytes(dense.view().data, dense.view().layout.count() * size_of(x.dtype()));
}

nb::object from_bytes(nb::handle bytes, nb::handle shape, nb::handle layout, nb::handle dtype) {
  const auto values = nb::cast<nb::bytes>(bytes);
  const Tensor x = Tensor::empty(parse_dims(shape, "shape"),
                                 {parse_dims(layout, "layout"), dtype_named(utf8_of(dtype))});
  if (std::cmp_not_equal(values.size(), x.view().layout.count() * size_of(x.dtype()))) {
    fail(ErrorCode::value, "the stored tensor is damaged");
  }
  std::memcpy(x.view().data, values.data(), values.size());
  return to_object(x);
}

void numpy_matmul(const View& a, const View& b, const View& out) {
  static const Imported matmul("numpy", "matmul");
  const GilHold gil;
  matmul(array_in(a), array_in(b), array_in(out));
}

// DLPack has no byte order, no lazy flags, and strides that count elements.
bool dlpack_can_share(const Layout& x) {
  if (x.element != x.element.dtype) return false;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (x.shape[axis] > 1 && x.byte_strides[axis] % x.element.size != 0) return false;
  }
  return true;
}

// What a capsule points at, with all that it refers to.
template <class Export>
struct Loan {
  static constexpr const char* capsule_name =
      std::is_same_v<Export, dlpack::Export> ? "dltensor_versioned" : "dltensor";

  explicit Loan(const Tensor& lent)
      : tensor(lent.detach()), shape(lent.shape()), strides(lent.strides()) {
    exported.tensor = {tensor.view().data,
                       dlpack::place_of(tensor.device()),
                       static_cast<int32_t>(tensor.rank()),
                       dlpack::data_type_of(tensor.dtype()),
                       shape.data(),
                       strides.data(),
                       0};
    exported.context = this;
    exported.deleter = [](Export* done) { delete static_cast<Loan*>(done->context); };
  }

  // A consumer renames the capsule, and then calls the deleter itself.
  static nb::object capsule_of(std::unique_ptr<Loan> loan) {
    nb::object capsule = checked(PyCapsule_New(&loan->exported, capsule_name, [](PyObject* self) {
      if (PyCapsule_IsValid(self, capsule_name) == 0) return;
      auto* const unused = static_cast<Export*>(PyCapsule_GetPointer(self, capsule_name));
      const nb::error_scope pending;
      unused->deleter(unused);
    }));
    std::ignore = loan.release();
    return capsule;
  }

  Export exported{};  // NOLINT(bugprone-invalid-enum-default-initialization): set above.
  Tensor tensor;
  Dims shape;
  Dims strides;
};

Device requested_device(const Tensor& self, nb::handle dl_device) {
  if (dl_device.is_none()) return self.device();
  const Dims pair = parse_dims(dl_device, "dl_device");
  const std::optional<Device> device =
      pair.size() != 2 ? std::nullopt
                       : dlpack::device_of({static_cast<dlpack::DeviceType>(pair[0]),
                                            static_cast<int32_t>(pair[1])});
  if (!device || static_cast<int64_t>(dlpack::place_of(*device).type) != pair[0]) {
    refuse(PyExc_BufferError, concat("restride cannot export to the DLPack device ", pair));
  }
  return *device;
}

// DLPack can name only a whole device, in the default context.
void check_context(Device device) {
  if (!detail::is_in_other_context(device)) return;
  refuse(PyExc_BufferError, concat("DLPack cannot name the SYCL context of ", device,
                                   "; copy the tensor to another device with to()"));
}

// Nullopt if the consumer asks for no ordering.
std::optional<Stream> consumer_stream(Device device, nb::handle stream) {
  const bool is_queue = device.kind == DeviceKind::xpu && !PyLong_Check(stream.ptr());
  const int64_t number = stream.is_none() || is_queue ? 0 : parse_integer(stream, "stream");
  if (number == -1) return std::nullopt;
  if (device.kind == DeviceKind::xpu) return stream_on(device, parse_stream(stream));
  const bool has_streams = device.kind == DeviceKind::cuda || device.kind == DeviceKind::hip;
  if (number < 0 || (number != 0 && !has_streams)) {
    fail(ErrorCode::value, "stream ", number, " is no stream of ", device);
  }
  // To DLPack, 1 is CUDA's default stream. 2, the thread's own, is also its handle in the driver.
  return number == 1 ? nullptr : reinterpret_cast<Stream>(number);
}

nb::object to_dlpack(nb::handle object, nb::handle stream, nb::handle max_version,
                     nb::handle dl_device, nb::handle copy) {
  const Tensor& self = own_tensor(object);
  const bool must_copy = parse_flag(copy, "copy"), may_copy = must_copy || copy.is_none();
  if (detail::needs_node(self)) {
    refuse(PyExc_BufferError,
           "the tensor requires a gradient, which DLPack would lose; detach() it");
  }
  const Device device = requested_device(self, dl_device);
  // To DLPack, OpenCL's memory is a cl_mem. Ours is an address in a context of our own.
  if (device.kind == DeviceKind::opencl && !dlpack::OwnRequest::is_open()) {
    refuse(PyExc_BufferError, "no other library can address restride's memory on " +
                                  name_of(device) + "; copy the tensor with to(\"cpu\")");
  }
  check_context(device);
  const std::optional<Stream> consumer = consumer_stream(device, stream);
  const bool shares = device == self.device() && dlpack_can_share(self.view().layout);
  if (!shares && !may_copy) {
    refuse(PyExc_BufferError, "this tensor's device, strides or storage need a copy for DLPack");
  }
  const bool copies = !shares || must_copy;
  const Tensor lent = copies ? copied(self, device, self.dtype()) : self;
  if (consumer) detail::publish_to(lent, *consumer);
  // No other library can order its work after our default queue, so that is done first.
  if (device.kind == DeviceKind::xpu && consumer == Stream{}) wait_without_gil(device, nullptr);

  const Dims version = max_version.is_none() ? Dims{} : parse_dims(max_version, "max_version");
  if (version.empty() || version[0] < 1) {
    if (!lent.view().writable) {
      refuse(PyExc_BufferError, "the tensor is read-only, which DLPack before 1.0 cannot say");
    }
    return Loan<dlpack::LegacyExport>::capsule_of(
        std::make_unique<Loan<dlpack::LegacyExport>>(lent));
  }
  auto loan = std::make_unique<Loan<dlpack::Export>>(lent);
  loan->exported.version = dlpack::version;
  loan->exported.flags = (lent.view().writable ? 0 : dlpack::Export::read_only) |
                         (copies ? dlpack::Export::copied : 0);
  return Loan<dlpack::Export>::capsule_of(std::move(loan));
}

nb::object dlpack_place(nb::handle self) {
  check_context(own_tensor(self).device());
  const dlpack::Place place = dlpack::place_of(own_tensor(self).device());
  return nb::make_tuple(static_cast<int>(place.type), place.index);
}

}  // namespace

void bind_exports(nb::module_& module) {
  set_matmul_hook(numpy_matmul);
  define<to_numpy>(module, "tensor_numpy");
  define<to_bytes>(module, "tensor_bytes");
  define<from_bytes>(module, "tensor_from_bytes");
  define<to_dlpack>(module, "tensor_dlpack");
  define<dlpack_place>(module, "tensor_dlpack_device");
}

}  // namespace restride::python
