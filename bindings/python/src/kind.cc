#include "kind.h"

#include <array>

namespace restride::python {
namespace {

// The types seen last. Each is kept alive, so that no other type takes its address.
struct KnownType {
  PyTypeObject* type;
  const Kind* kind;
};
std::array<KnownType, 16> known_types{};
size_t next_known_type = 0;

[[gnu::noinline]] const Kind* find_kind_of_new_type(nb::handle object) {
  ++callbacks;
  // The protocols come last, since the others speak them too.
  for (const Kind* kind : {&tensor_kind(), &numpy_kind(), &torch_kind(), &cupy_kind(), &dpnp_kind(),
                           &dlpack_kind(), &buffer_kind()}) {
    if (!kind->recognises(object)) continue;
    KnownType& slot = known_types[next_known_type++ % known_types.size()];
    const nb::object evicted = nb::steal(reinterpret_cast<PyObject*>(slot.type));
    slot = {reinterpret_cast<PyTypeObject*>(object.type().inc_ref().ptr()), kind};
    return kind;
  }
  // Not remembered, since one object of a type may have the attribute and another not.
  return array_like_kind().recognises(object) ? &array_like_kind() : nullptr;
}

}  // namespace

const Kind* find_kind(nb::handle object) {
  for (const KnownType& known : known_types) {
    if (known.type == Py_TYPE(object.ptr())) return known.kind;
  }
  return find_kind_of_new_type(object);
}

void read_tensor(nb::handle object, Operand& operand, View& view, Access access, Label label) {
  operand.object = nb::borrow(object);
  operand.kind = find_kind(object);
  if (operand.kind == nullptr) {
    fail(ErrorCode::type, label, " has the type ", type_of(object),
         ", which is no tensor; expected an array, or an object with DLPack, the buffer "
         "protocol or __array__");
  }
  operand.kind->read(operand, view, access, label);
}

}  // namespace restride::python
