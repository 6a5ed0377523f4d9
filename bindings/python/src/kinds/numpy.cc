// NumPy's arrays, read from their C structs. DLPack would cost more, and would not export
// ml_dtypes, swapped bytes or strides that are no multiple of the item size.
#include "kinds/numpy.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <array>
#include <bit>
#include <limits>

#include "imports.h"
#include "kind.h"
#include "kinds/plain_array.h"

namespace restride::python {
namespace {

static_assert(sizeof(npy_intp) == sizeof(int64_t));

PyArrayObject* as_array(nb::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}
PyArray_Descr* as_descr(nb::handle object) {
  return reinterpret_cast<PyArray_Descr*>(object.ptr());
}
nb::handle as_handle(PyArray_Descr* descr) { return reinterpret_cast<PyObject*>(descr); }

struct Builtin {
  int number;
  DType dtype;
};
// Both `long` and `long long` have 64 bits.
constexpr Builtin builtins[] = {
    {NPY_FLOAT, DType::float32},    {NPY_DOUBLE, DType::float64},     {NPY_HALF, DType::float16},
    {NPY_CFLOAT, DType::complex64}, {NPY_CDOUBLE, DType::complex128}, {NPY_BOOL, DType::boolean},
    {NPY_BYTE, DType::int8},        {NPY_UBYTE, DType::uint8},        {NPY_SHORT, DType::int16},
    {NPY_USHORT, DType::uint16},    {NPY_INT, DType::int32},          {NPY_UINT, DType::uint32},
    {NPY_LONG, DType::int64},       {NPY_ULONG, DType::uint64},       {NPY_LONGLONG, DType::int64},
    {NPY_ULONGLONG, DType::uint64}};

constexpr auto element_by_number = [] {
  std::array<Element, NPY_HALF + 1> table;
  table.fill(DType::opaque);
  for (const Builtin& builtin : builtins) table[builtin.number] = builtin.dtype;
  return table;
}();

// The usual case, NumPy's own numbers in this host's byte order; else null.
const Element* usual_element_of(const PyArray_Descr* descr) {
  const auto number = static_cast<size_t>(descr->type_num);
  if (number >= element_by_number.size() || !PyArray_ISNBO(descr->byteorder)) return nullptr;
  return element_by_number[number].dtype == DType::opaque ? nullptr : &element_by_number[number];
}

DType dtype_of(const PyArray_Descr* descr) {
  const auto number = static_cast<size_t>(descr->type_num);
  if (number < element_by_number.size()) return element_by_number[number].dtype;

  // ml_dtypes spells its names as we do.
  constexpr std::string_view package = "ml_dtypes.";
  const std::string_view type = descr->typeobj->tp_name;
  if (!type.starts_with(package)) return DType::opaque;
  for (const DType dtype :
       {DType::bfloat16, DType::float8_e4m3fn, DType::float8_e5m2, DType::complex32}) {
    if (type.substr(package.size()) == name_of(dtype)) return dtype;
  }
  return DType::opaque;
}

// Nullopt unless the dtype is plain data.
std::optional<Element> element_of(PyArray_Descr* descr) {
  Element element = dtype_of(descr);
  if (element.dtype != DType::opaque) [[likely]] {
    element.swapped = !PyArray_ISNBO(descr->byteorder) && element.size > 1;
    return element;
  }
  const npy_intp size = PyDataType_ELSIZE(descr);
  if ((PyDataType_FLAGS(descr) & (NPY_ITEM_REFCOUNT | NPY_ITEM_IS_POINTER)) != 0 ||
      size > std::numeric_limits<int32_t>::max()) {
    return std::nullopt;
  }
  return Element::opaque(static_cast<int32_t>(size));
}

nb::object native_dtype_of(DType dtype) {
  for (const Builtin& builtin : builtins) {
    if (builtin.dtype == dtype) {
      return checked(as_handle(PyArray_DescrFromType(builtin.number)).ptr());
    }
  }
  static const Imported extension_dtype("restride._numpy", "extension_dtype");
  nb::object descr = extension_dtype(text(name_of(dtype)).c_str());
  if (descr.is_none()) {
    fail(ErrorCode::type, "NumPy has no ", Element(dtype), "; install or upgrade ml_dtypes");
  }
  return descr;
}

void read_geometry(PyArrayObject* array, View& view) {
  const int rank = PyArray_NDIM(array);
  view.data = PyArray_DATA(array);
  view.layout.shape.assign(PyArray_DIMS(array), PyArray_DIMS(array) + rank);
  view.layout.byte_strides.assign(PyArray_STRIDES(array), PyArray_STRIDES(array) + rank);
}

// Hands out results from shared buffers, each aligned to a cache line so that the kernels can
// stream whole lines. Together, a batch of middling tensors fills huge pages, and so takes a few
// page faults instead of thousands.
class Slabs {
 public:
  explicit Slabs(std::span<const Fresh> results) : results_(results) {
    int64_t total = 0;
    for (size_t i = 0; i < results.size() && total < least_batch; ++i) total += room_for(i);
    in_use_ = total >= least_batch;
  }

  /// The place of result i, to be asked in order; null if it is better off with its own memory.
  char* place(size_t i) {
    const int64_t room = in_use_ ? room_for(i) : 0;
    if (room == 0) return nullptr;
    if (room > left_) open(i);
    left_ -= room;
    return std::exchange(next_, next_ + room);
  }
  /// The array that owns the last place.
  nb::object owner() const { return slab_; }

 private:
  static constexpr int64_t line = 64;
  static constexpr int64_t huge_page = 2 << 20;
  static constexpr int64_t least_result = 1 << 10;  // Below it NumPy keeps freed blocks at hand.
  static constexpr int64_t least_batch = 64 << 10;  // Below it a slab costs more than it saves.
  static constexpr int64_t most_shared = 8 << 20;   // What one small result can keep alive.
  static constexpr int64_t most_result = int64_t{1} << 62;  // NumPy reports anything larger.

  int64_t room_for(size_t i) const {
    const int64_t bytes = results_[i].layout->count() * results_[i].layout->element.size;
    if (results_[i].zeroed || bytes < least_result || bytes > most_result) return 0;
    return (bytes + line - 1) / line * line;
  }

  void open(size_t first) {
    left_ = room_for(first);
    for (size_t i = first + 1; i < results_.size() && room_for(i) <= most_shared - left_; ++i) {
      left_ += room_for(i);
    }
    // NumPy asks for huge pages from 4 MiB up. The padding is never touched.
    const int64_t alignment = left_ >= huge_page ? huge_page : line;
    npy_intp bytes = (left_ + alignment - 1) / alignment * alignment + alignment;
    slab_ = checked(PyArray_SimpleNew(1, &bytes, NPY_UBYTE));
    next_ = PyArray_BYTES(as_array(slab_));
    next_ += -reinterpret_cast<uintptr_t>(next_) & (alignment - 1);
  }

  std::span<const Fresh> results_;
  bool in_use_;
  nb::object slab_;
  char* next_ = nullptr;
  int64_t left_ = 0;
};

class NumpyKind final : public Kind {
 public:
  bool recognises(nb::handle object) const override {
    return PyArray_Check(object.ptr()) || PyArray_IsScalar(object.ptr(), Generic);
  }

  void read(Operand& operand, View& view, Access access, Label label) const override {
    if (!PyArray_CheckExact(operand.object.ptr())) [[unlikely]] {
      prepare_other_type(operand, label);
    }
    PyArrayObject* const array = array_of(operand);
    const Element* const usual = usual_element_of(PyArray_DESCR(array));
    view.layout.element = usual != nullptr ? *usual : read_other_dtype(operand, access, label);
    read_geometry(array, view);
    view.device = {};
    view.writable = PyArray_ISWRITEABLE(array);
  }

  void allocate(std::span<Fresh> results, Stream) const override {
    Slabs slabs(results);
    for (size_t i = 0; i < results.size(); ++i) {
      Fresh& fresh = results[i];
      const Layout& layout = *fresh.layout;
      const auto rank = static_cast<int>(layout.rank());
      const auto* const shape = reinterpret_cast<const npy_intp*>(layout.shape.data());
      const auto* const strides = reinterpret_cast<const npy_intp*>(layout.byte_strides.data());
      char* const place = slabs.place(i);
      // The constructors steal the dtype.
      PyArray_Descr* const descr = as_descr(dtype_for(fresh).release());
      fresh.object = checked(
          fresh.zeroed ? PyArray_Zeros(rank, shape, descr, 0)
                       : PyArray_NewFromDescr(&PyArray_Type, descr, rank, shape, strides, place,
                                              place != nullptr ? NPY_ARRAY_WRITEABLE : 0, nullptr));
      if (place != nullptr &&
          PyArray_SetBaseObject(as_array(fresh.object), slabs.owner().release().ptr()) != 0) {
        throw nb::python_error();
      }
      fresh.data = PyArray_DATA(as_array(fresh.object));
    }
  }

  // An array with a weak reference refuses resize(), even with refcheck=False. What could move
  // a view's memory is a resize() of the last array in its chain of bases.
  bool pin(Operand& operand) const override {
    if (!PyArray_Check(operand.object.ptr())) return true;
    nb::handle owner = operand.object;
    for (PyObject* base = owner.ptr(); base != nullptr && PyArray_Check(base);
         base = PyArray_BASE(as_array(base))) {
      owner = base;
    }
    operand.keeper = nb::weakref(owner);
    return true;
  }

 private:
  static PyArrayObject* array_of(const Operand& operand) {
    return as_array(PyArray_Check(operand.object.ptr()) ? operand.object : operand.keeper);
  }

  static void prepare_other_type(Operand& operand, Label label) {
    if (!PyArray_Check(operand.object.ptr())) {
      operand.keeper = checked(PyArray_FromScalar(operand.object.ptr(), nullptr));
      PyArray_CLEARFLAGS(as_array(operand.keeper), NPY_ARRAY_WRITEABLE);
    } else if (is_instance_of(operand.object, "numpy.ma", "MaskedArray")) {
      fail(ErrorCode::type, label, " is a masked array, whose mask would be lost; pass its data");
    }
  }

  static Element read_other_dtype(Operand& operand, Access access, Label label) {
    PyArrayObject* const array = array_of(operand);
    const nb::handle dtype = as_handle(PyArray_DESCR(array));
    const std::optional<Element> element = element_of(as_descr(dtype));
    if (!element) {
      fail(ErrorCode::type, label, " has ", dtype,
           ", which holds objects; only plain data can be copied");
    }
    if (element->dtype == DType::opaque) {
      operand.opaque = nb::borrow(dtype);
      if (access == Access::write) refuse_hidden_fields(array, label);
    }
    return *element;
  }

  // Records move whole, so a[["x", "z"]] cannot be written without writing a["y"].
  static void refuse_hidden_fields(PyArrayObject* array, Label label) {
    static const Imported hides_fields("restride._numpy", "hides_fields");
    if (PyArray_BASE(array) != nullptr && PyDataType_HASFIELDS(PyArray_DESCR(array)) &&
        hides_fields(nb::handle(reinterpret_cast<PyObject*>(array))).is(Py_True)) {
      fail(ErrorCode::value, label,
           " is a view of only some of its records' fields; copy each field by itself");
    }
  }

  // The source's own dtype where it serves, which keeps its metadata.
  static nb::object dtype_for(const Fresh& fresh) {
    PyArray_Descr* const descr = PyArray_DESCR(array_of(*fresh.like));
    const Element& wanted = fresh.layout->element;
    const Element* const usual = usual_element_of(descr);
    if (usual != nullptr ? *usual == wanted : element_of(descr) == wanted) {
      return nb::borrow(as_handle(descr));
    }
    return numpy_dtype_of(wanted, fresh.like->opaque);
  }
};

constexpr NumpyKind kind;

}  // namespace

const Kind& numpy_kind() { return kind; }

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

bool read_plain_array(nb::handle object, View& view) {
  if (!PyArray_CheckExact(object.ptr())) return false;
  const Element* const element = usual_element_of(PyArray_DESCR(as_array(object)));
  if (element == nullptr) return false;
  view.layout.element = *element;
  read_geometry(as_array(object), view);
  return true;
}

nb::object new_plain_array(nb::handle like, const Dims& shape, void*& data) {
  PyArray_Descr* const descr = PyArray_DESCR(as_array(like));
  Py_INCREF(descr);  // The constructor steals it.
  nb::object array = checked(PyArray_NewFromDescr(
      &PyArray_Type, descr, static_cast<int>(shape.size()),
      reinterpret_cast<const npy_intp*>(shape.data()), nullptr, nullptr, 0, nullptr));
  data = PyArray_DATA(as_array(array));
  return array;
}

std::optional<Dtype> parse_numpy_dtype(nb::handle dtype) {
  PyArray_Descr* converted = nullptr;
  if (PyArray_DescrConverter(dtype.ptr(), &converted) != NPY_SUCCEED) {
    PyErr_Clear();
    return std::nullopt;
  }
  const nb::object descr = nb::steal(as_handle(converted));
  const std::optional<Element> element = element_of(converted);
  if (!element) fail(ErrorCode::type, descr, " holds objects; only plain data can be copied");
  return Dtype{*element, element->dtype == DType::opaque ? descr : nb::object()};
}

nb::object numpy_dtype_of(Element element, nb::handle opaque) {
  if (element.dtype == DType::opaque) {
    if (opaque.is_valid() && PyArray_DescrCheck(opaque.ptr())) return nb::borrow(opaque);
    fail(ErrorCode::type, "NumPy has no dtype for these ", element);
  }
  nb::object native = native_dtype_of(element.dtype);
  if (!element.swapped) return native;
  return checked(as_handle(PyArray_DescrNewByteorder(as_descr(native), NPY_SWAP)).ptr());
}

}  // namespace restride::python
