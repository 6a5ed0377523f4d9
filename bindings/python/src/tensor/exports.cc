// Lending a restride.Tensor's memory to other libraries: to NumPy, and to any through DLPack.
#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <Python.h>
#include <numpy/arrayobject.h>

#include <memory>
#include <tuple>
#include <type_traits>
#include <utility>

#include "autograd/graph.h"
#include "dlpack.h"
#include "imports.h"
#include "kinds/numpy.h"
#include "restride/matmul.h"
#include "tensor/convert.h"
#include "tensor/objects.h"
#include "tensor/order.h"

namespace restride::python {
namespace {

using namespace nb::literals;

[[noreturn]] void refuse(PyObject* exception, const std::string& message) {
  PyErr_SetString(exception, message.c_str());
  throw nb::python_error();
}

Array copied(const Tensor& x, Device device, Element element) {
  return unlocked(x, [&] { return copy_to(array_of(x), device, x.dim_order(), element); });
}

// The caller keeps the memory alive.
nb::object numpy_view(const View& view) {
  const Layout& layout = view.layout;
  auto* const descr =
      reinterpret_cast<PyArray_Descr*>(numpy_dtype_of(layout.element).release().ptr());
  return checked(PyArray_NewFromDescr(&PyArray_Type, descr, static_cast<int>(layout.rank()),
                                      reinterpret_cast<const npy_intp*>(layout.shape.data()),
                                      reinterpret_cast<const npy_intp*>(layout.byte_strides.data()),
                                      view.data, view.writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
}

bool numpy_can_share(const Array& x) {
  return x.on_host() && x.element() == materialized(x.element());
}

nb::object to_numpy(const Tensor& self) {
  const Array& own = array_of(self);
  const Array array = numpy_can_share(own) ? own : copied(self, {}, materialized(own.element()));
  nb::object result = numpy_view(array.view());
  // The base holds the memory, but not the graph.
  if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(result.ptr()),
                            nb::cast(make_tensor(array)).release().ptr()) != 0) {
    throw nb::python_error();
  }
  return result;
}

nb::object to_array(const Tensor& self, nb::handle dtype, nb::handle copy) {
  static const Imported make_array("numpy", "array");
  // NumPy's functions come here unseen, and would drop the gradient in silence.
  if (is_tracked(self)) {
    throw GradientError(
        "the tensor requires a gradient, which NumPy would lose; call detach() or numpy() first");
  }
  if (copy.is(Py_False) && !numpy_can_share(array_of(self))) {
    fail(ErrorCode::value, "NumPy cannot see this tensor without a copy");
  }
  nb::object array = to_numpy(self);
  if (dtype.is_none() && copy.is_none()) return array;
  return make_array(array, dtype, "copy"_a = copy);
}

nb::object only_value(const Tensor& self) {
  if (self.view().layout.count() != 1) {
    fail(ErrorCode::value, "the tensor has shape ", self.shape(), ", so it is no single number");
  }
  return to_numpy(self).attr("item")();
}

void numpy_matmul(const View& a, const View& b, const View& out) {
  static const Imported matmul("numpy", "matmul");
  const nb::gil_scoped_acquire gil;
  matmul(numpy_view(a), numpy_view(b), numpy_view(out));
}

// DLPack has no byte order, no lazy flags, and strides that count elements.
bool dlpack_can_share(const Array& x) {
  if (x.element() != x.dtype()) return false;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] > 1 && x.layout().byte_strides[axis] % x.element().size != 0) return false;
  }
  return true;
}

// What a capsule points at, with all that it refers to.
template <class Export>
struct Loan {
  static constexpr const char* capsule_name =
      std::is_same_v<Export, dlpack::Export> ? "dltensor_versioned" : "dltensor";

  explicit Loan(const Tensor& lent)
      : array(array_of(lent)), shape(lent.shape()), strides(lent.strides()) {
    exported.tensor = {array.view().data,
                       dlpack::place_of(array.device()),
                       static_cast<int32_t>(array.rank()),
                       dlpack::data_type_of(array.dtype()),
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
  Array array;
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
    refuse(PyExc_BufferError, "restride cannot export to the DLPack device " + text(pair));
  }
  return *device;
}

// Nullopt if the consumer asks for no ordering.
std::optional<Stream> consumer_stream(Device device, nb::handle stream) {
  const int64_t number = stream.is_none() ? 0 : parse_integer(stream, "stream");
  if (number == -1) return std::nullopt;
  const bool has_streams = device.kind == DeviceKind::cuda || device.kind == DeviceKind::hip;
  if (number < 0 || (number != 0 && !has_streams)) {
    fail(ErrorCode::value, "stream ", number, " is no stream of ", device);
  }
  // To DLPack, 1 is CUDA's default stream. 2, the thread's own, is also its handle in the driver.
  return number == 1 ? nullptr : reinterpret_cast<Stream>(number);
}

nb::object to_dlpack(const Tensor& self, nb::handle stream, nb::handle max_version,
                     nb::handle dl_device, nb::handle copy) {
  if (is_tracked(self)) {
    refuse(PyExc_BufferError,
           "the tensor requires a gradient, which DLPack would lose; detach() it");
  }
  const Device device = requested_device(self, dl_device);
  // To DLPack, OpenCL's memory is a cl_mem. Ours is an address in a context of our own.
  if (device.kind == DeviceKind::opencl && !dlpack::OwnRequest::is_open()) {
    refuse(PyExc_BufferError, "no other library can address restride's memory on " + text(device) +
                                  "; copy the tensor with to(\"cpu\")");
  }
  const std::optional<Stream> consumer = consumer_stream(device, stream);
  const bool shares = device == self.device() && dlpack_can_share(array_of(self));
  if (!shares && copy.is(Py_False)) {
    refuse(PyExc_BufferError, "this tensor's device, strides or storage need a copy for DLPack");
  }
  const bool copies = !shares || copy.is(Py_True);
  const Tensor lent = copies ? make_tensor(copied(self, device, self.dtype())) : self;
  if (consumer) array_of(lent).publish_to(*consumer);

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

const char* const numpy_doc = R"(The values as a NumPy array, outside any graph.

On the CPU it shares this tensor's memory. From a device it is a copy.

>>> t = rs.zeros((2, 3), layout="fortran")
>>> t.numpy().flags.f_contiguous, np.shares_memory(t.numpy(), t.T.numpy())
(True, True)
)";

}  // namespace

void bind_exports(nb::class_<Tensor>& tensor) {
  if (_import_array() < 0) throw nb::python_error();  // Each file has its own table of NumPy's.
  set_matmul_hook(numpy_matmul);
  tensor.def("numpy", &to_numpy, numpy_doc)
      .def("__array__", &to_array, "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__bool__", [](const Tensor& self) { return nb::bool_(only_value(self)); })
      .def("__float__", [](const Tensor& self) { return nb::float_(only_value(self)); })
      .def("__dlpack__", &to_dlpack, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none(),
           "A DLPack capsule. The consumer's `stream` waits for the work queued on this tensor.")
      .def("__dlpack_device__", [](const Tensor& self) {
        const dlpack::Place place = dlpack::place_of(self.device());
        return nb::make_tuple(static_cast<int>(place.type), place.index);
      });
}

}  // namespace restride::python
