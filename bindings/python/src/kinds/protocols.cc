// Objects that we know only by a protocol: DLPack, or Python's buffers. Their results are our own
// tensors.
#include <dlfcn.h>

#include <bit>
#include <memory>

#include "dlpack.h"
#include "kind.h"

namespace restride::python {
namespace {

using namespace nb::literals;

const Imported wait_for_producer("restride._streams", "wait_for_producer");

class ProtocolKind : public Kind {
 public:
  void allocate(std::span<Fresh> results, Stream stream) const final {
    tensor_kind().allocate(results, stream);
  }

 protected:
  ~ProtocolKind() = default;
};

std::string name_of(dlpack::Place place) {
  // By DLPack's number.
  constexpr const char* names[] = {"",       "cpu",       "cuda",    "cuda_host",    "opencl",
                                   "",       "",          "vulkan",  "metal",        "vpi",
                                   "rocm",   "rocm_host", "ext_dev", "cuda_managed", "xpu",
                                   "webgpu", "hexagon",   "maia",    "trainium"};
  const auto type = static_cast<size_t>(place.type);
  const bool named = type < std::size(names) && *names[type] != '\0';
  return concat(named ? names[type] : concat("of DLPack type ", type), ':', place.index);
}

bool is_in_this_library(const void* function) {
  Dl_info theirs, ours;
  return dladdr(function, &theirs) != 0 &&
         dladdr(reinterpret_cast<const void*>(&is_in_this_library), &ours) != 0 &&
         theirs.dli_fbase == ours.dli_fbase;
}

// The capsule is kept but not consumed, so it calls the producer's deleter when it goes.
class DlpackKind final : public ProtocolKind {
 public:
  bool recognises(nb::handle object) const override {
    return !PyType_Check(object.ptr()) && has_attribute(object, "__dlpack__");
  }

  void read(Operand& operand, View& view, Access access, Label label) const override {
    operand.keeper = export_on(operand.object, nb::none(), label);
    PyObject* const capsule = operand.keeper.ptr();
    if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
      const auto& exported =
          *static_cast<dlpack::Export*>(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
      if (exported.version.major != dlpack::version.major) {
        fail(ErrorCode::type, label, " exports DLPack ", exported.version.major,
             "; expected version ", dlpack::version.major);
      }
      read(exported.tensor, reinterpret_cast<void*>(exported.deleter), operand, view, label);
      // A write into the producer's copy would be lost.
      view.writable = (exported.flags & (dlpack::Export::read_only | dlpack::Export::copied)) == 0;
    } else if (PyCapsule_IsValid(capsule, "dltensor")) {
      const auto& exported =
          *static_cast<dlpack::LegacyExport*>(PyCapsule_GetPointer(capsule, "dltensor"));
      read(exported.tensor, reinterpret_cast<void*>(exported.deleter), operand, view, label);
      view.writable = true;
    } else {
      fail(ErrorCode::type, label, ".__dlpack__() returned ", operand.keeper,
           ", which is no unused DLPack capsule");
    }
    // The older capsule has no flags, and JAX uses it for arrays that must never change.
    static const Imported is_immutable("restride._numpy", "is_immutable");
    if (access == Access::write && view.writable) {
      view.writable = is_immutable(operand.object, reinterpret_cast<uintptr_t>(view.data),
                                   view.device == Device{})
                          .is(Py_False);
    }
  }

  // The first export ordered the default stream; another one orders this.
  void hand_over(const Operand& operand, Device device, Stream stream) const override {
    if (stream == nullptr) return;
    if (device.kind != DeviceKind::cuda && device.kind != DeviceKind::hip) return;
    export_on(operand.object, nb::int_(reinterpret_cast<uintptr_t>(stream)), lone_tensor);
  }

  bool is_lent(const Operand&) const override { return true; }

  void hand_over_again(const Operand& operand, Device device, Stream) const override {
    ++callbacks;
    wait_for_producer(operand.object, device.index);
  }

 private:
  static nb::object export_on(nb::handle object, nb::handle stream, Label label) {
    ++callbacks;
    const auto method = [&object](auto&&... keywords) {
      return or_sleep(
          [&] { return object.attr("__dlpack__")(std::forward<decltype(keywords)>(keywords)...); });
    };
    const dlpack::OwnRequest request;
    try {
      try {
        const auto version = nb::make_tuple(dlpack::version.major, dlpack::version.minor);
        return method("stream"_a = stream, "max_version"_a = version, "copy"_a = false);
      } catch (const nb::python_error& error) {
        if (!error.matches(PyExc_TypeError)) throw;
        // A producer from before DLPack 1.0.
        return stream.is_none() ? method() : method("stream"_a = stream);
      }
    } catch (const nb::python_error& error) {
      if (!stream.is_none() || !error.matches(PyExc_BufferError)) throw;
      fail(ErrorCode::type, label,
           " cannot be shared through DLPack: ", utf8_of(nb::str(error.value())));
    }
  }

  static void read(const dlpack::Tensor& tensor, const void* deleter, Operand& operand, View& view,
                   Label label) {
    const std::optional<Device> device = dlpack::device_of(tensor.place);
    if (!device) {
      fail(ErrorCode::value, label, " is on the device ", name_of(tensor.place),
           ", which restride cannot address");
    }
    // Other producers give a cl_mem of a context of their own, where we need an address in ours.
    if (device->kind == DeviceKind::opencl && !is_in_this_library(deleter)) {
      fail(ErrorCode::value, label, " is on ", *device,
           " in another library's context, which restride cannot address");
    }
    // SYCL has no default queue that the export could have ordered.
    if (device->kind == DeviceKind::xpu && !is_in_this_library(deleter)) {
      wait_for_producer(operand.object, device->index);
    }
    const dlpack::DataType dtype = tensor.dtype;
    const std::optional<Element> element = dlpack::element_of(dtype);
    if (!element) {
      fail(ErrorCode::type, label, " has elements of ", +dtype.bits, " bits; expected whole bytes");
    }
    if (element->dtype == DType::opaque) {
      operand.opaque = nb::make_tuple("DLPack", dtype.code, dtype.bits, dtype.lanes);
    }
    dlpack::read_layout(tensor, *element, view, label);
    view.device = *device;
  }
};

// An element by its format in Python's struct module. The buffer gives the size.
std::optional<Element> element_of(std::string_view format, Py_ssize_t size) {
  bool swapped = false;
  if (!format.empty() && std::string_view("@=<>!").find(format[0]) != std::string_view::npos) {
    swapped = std::endian::native == std::endian::little ? format[0] == '>' || format[0] == '!'
                                                         : format[0] == '<';
    format.remove_prefix(1);
  }
  const bool complex = format.starts_with('Z');
  if (format.size() != (complex ? 2 : 1)) return std::nullopt;

  using detail::Family;
  const auto is_among = [&](std::string_view letters) {
    return letters.find(format.back()) != std::string_view::npos;
  };
  const Family family = is_among(complex ? "efd" : "FD") ? Family::complex
                        : complex                        ? Family::opaque
                        : is_among("?")                  ? Family::boolean
                        : is_among("bhilqn")             ? Family::signed_integer
                        : is_among("cBHILQN")            ? Family::unsigned_integer
                        : is_among("efd")                ? Family::real
                                                         : Family::opaque;
  // Of two dtypes of one size, IEEE's comes first.
  Element element = detail::find_dtype([&](const detail::DTypeFacts& facts) {
    return facts.family == family && facts.size == size;
  });
  if (element.dtype == DType::opaque) return std::nullopt;
  element.swapped = swapped && size > 1;
  return element;
}

class BufferKind final : public ProtocolKind {
 public:
  bool recognises(nb::handle object) const override { return PyObject_CheckBuffer(object.ptr()); }

  void read(Operand& operand, View& view, Access, Label label) const override {
    // While this memoryview lives, the exporter neither moves nor frees its memory.
    ++callbacks;
    operand.keeper = nb::steal(PyMemoryView_FromObject(operand.object.ptr()));
    Py_buffer buffer;
    if (!operand.keeper.is_valid() ||
        PyObject_GetBuffer(operand.keeper.ptr(), &buffer, PyBUF_FULL_RO) != 0) {
      if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw nb::python_error();
      const nb::python_error error;
      fail(ErrorCode::value, label, " gives no buffer: ", utf8_of(nb::str(error.value())));
    }
    const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(&buffer, PyBuffer_Release);
    const std::optional<Element> element = element_of(buffer.format, buffer.itemsize);
    if (!element) {
      fail(ErrorCode::type, label, " is a buffer of format \"", buffer.format,
           "\"; expected numbers. For records, pass numpy.asarray() of it");
    }
    if (buffer.suboffsets != nullptr) {
      fail(ErrorCode::type, label, " is a buffer of pointers (suboffsets); expected strides");
    }
    view.data = buffer.buf;
    view.layout.element = *element;
    view.layout.shape.assign(buffer.shape, buffer.shape + buffer.ndim);
    view.layout.byte_strides.assign(buffer.strides, buffer.strides + buffer.ndim);
    view.device = {};
    view.writable = buffer.readonly == 0;
  }
};

constexpr DlpackKind the_dlpack_kind;
constexpr BufferKind the_buffer_kind;

}  // namespace

const Kind& dlpack_kind() { return the_dlpack_kind; }
const Kind& buffer_kind() { return the_buffer_kind; }

}  // namespace restride::python
