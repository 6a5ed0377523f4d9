// NumPy's arrays, read from their C structs. DLPack would cost more, and would not export
// ml_dtypes, swapped bytes or strides that are no multiple of the item size.
#include "kinds/numpy.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <array>
#include <limits>
#include <map>

#include "kind.h"
#include "kinds/slabs.h"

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

  // NumPy never forgets a dtype that has been registered under a number.
  if (descr->type_num < NPY_USERDEF || descr->type_num >= NPY_VSTRING) return DType::opaque;
  static auto& registered = *new std::map<size_t, DType>;
  if (const auto found = registered.find(number); found != registered.end()) return found->second;
  // ml_dtypes spells its names as we do.
  const std::string type(utf8_of(nb::type_name(reinterpret_cast<PyObject*>(descr->typeobj))));
  return registered[number] = detail::find_dtype([&type](const detail::DTypeFacts& facts) {
           return type == concat("ml_dtypes.", facts.name);
         });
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
  nb::object descr = extension_dtype(to_object(name_of(dtype)));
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

class NumpyKind : public Kind {
 public:
  bool recognises(nb::handle object) const override {
    return PyArray_Check(object.ptr()) || PyArray_IsScalar(object.ptr(), Generic);
  }

  void read(Operand& operand, View& view, Access access, Label label) const override {
    if (!PyArray_CheckExact(operand.object.ptr())) [[unlikely]] {
      prepare_other_type(operand, label);
    }
    read_array(operand, view, access, label);
  }

  bool can_move(const Operand& operand) const override {
    return PyArray_Check(operand.object.ptr());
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

  nb::object finish(nb::handle result, const Operand& src, nb::handle opaque) const override {
    if (!opaque.is_valid() || opaque.equal(src.opaque)) return nb::borrow(result);
    return result.attr("astype")(opaque);
  }

  // An array with a weak reference refuses resize(), even with refcheck=False. What could move
  // a view's memory is a resize() of the last array in its chain of bases.
  bool pin(Operand& operand, bool) const override {
    if (!PyArray_Check(operand.object.ptr())) return true;
    nb::handle owner = operand.object;
    for (PyObject* base = owner.ptr(); base != nullptr && PyArray_Check(base);
         base = PyArray_BASE(as_array(base))) {
      owner = base;
    }
    operand.keeper = nb::weakref(owner);
    return true;
  }

 protected:
  static void read_array(Operand& operand, View& view, Access access, Label label) {
    PyArrayObject* const array = array_of(operand);
    const Element* const usual = usual_element_of(PyArray_DESCR(array));
    view.layout.element = usual != nullptr ? *usual : read_other_dtype(operand, access, label);
    read_geometry(array, view);
    view.device = {};
    view.writable = PyArray_ISWRITEABLE(array);
  }

  // Units or a mask would be lost, or mixed up.
  static void refuse_own_meaning(nb::handle array, Label label) {
    static const Imported meaning_of("restride._numpy", "own_meaning");
    if (const nb::object meaning = meaning_of(array.type()); !meaning.is_none()) {
      fail(ErrorCode::type, label, " is a ", type_of(array), ", ", utf8_of(meaning),
           " that a copy of its memory would lose; pass np.asarray() of it for the bare numbers");
    }
  }

 private:
  static PyArrayObject* array_of(const Operand& operand) {
    return as_array(PyArray_Check(operand.object.ptr()) ? operand.object : operand.keeper);
  }

  static void prepare_other_type(Operand& operand, Label label) {
    if (!PyArray_Check(operand.object.ptr())) {
      operand.keeper = checked(PyArray_FromScalar(operand.object.ptr(), nullptr));
      PyArray_CLEARFLAGS(as_array(operand.keeper), NPY_ARRAY_WRITEABLE);
    } else {
      refuse_own_meaning(operand.object, label);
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

// Whatever NumPy can make an array of. That array may be a copy, so it is never written.
class ArrayLikeKind final : public NumpyKind {
 public:
  bool recognises(nb::handle object) const override {
    static const Imported is_array_like("restride._numpy", "is_array_like");
    return is_array_like(object).is(Py_True);
  }

  void read(Operand& operand, View& view, Access access, Label label) const override {
    static const Imported to_array("numpy", "asanyarray");
    ++callbacks;
    const nb::object array = to_array(operand.object);
    refuse_own_meaning(array, label);
    operand.keeper = checked(PyArray_View(as_array(array), nullptr, &PyArray_Type));
    read_array(operand, view, access, label);
    view.writable = false;
  }

  bool pin(Operand&, bool) const override { return false; }
};

constexpr NumpyKind kind;
constexpr ArrayLikeKind like_kind;

}  // namespace

const Kind& numpy_kind() { return kind; }
const Kind& array_like_kind() { return like_kind; }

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
  as_handle(descr).inc_ref();  // The constructor steals it.
  nb::object array = checked(PyArray_NewFromDescr(
      &PyArray_Type, descr, static_cast<int>(shape.size()),
      reinterpret_cast<const npy_intp*>(shape.data()), nullptr, nullptr, 0, nullptr));
  data = PyArray_DATA(as_array(array));
  return array;
}

nb::object array_in(const View& view, nb::object base) {
  const Layout& layout = view.layout;
  nb::object array = checked(PyArray_NewFromDescr(
      &PyArray_Type, as_descr(numpy_dtype_of(layout.element).release()),
      static_cast<int>(layout.rank()), reinterpret_cast<const npy_intp*>(layout.shape.data()),
      reinterpret_cast<const npy_intp*>(layout.byte_strides.data()), view.data,
      view.writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (base.is_valid() && PyArray_SetBaseObject(as_array(array), base.release().ptr()) != 0) {
    throw nb::python_error();
  }
  return array;
}

nb::object new_bytes(int64_t count, void*& data) {
  npy_intp length = count;
  nb::object array = checked(PyArray_SimpleNew(1, &length, NPY_UBYTE));
  data = PyArray_DATA(as_array(array));
  return array;
}

bool is_numpy_dtype(nb::handle object) { return PyArray_DescrCheck(object.ptr()); }

std::optional<Dtype> parse_numpy_dtype(nb::handle dtype) {
  PyArray_Descr* converted = nullptr;
  if (PyArray_DescrConverter(dtype.ptr(), &converted) != NPY_SUCCEED) {
    dismiss_error();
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
