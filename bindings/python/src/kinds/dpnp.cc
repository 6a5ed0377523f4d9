// dpnp's arrays, and the usm_ndarray under them. What is their own lives in restride/_dpnp.py.
#include "arguments.h"
#include "kinds/described.h"

namespace restride::python {
namespace {

const Imported describe("restride._dpnp", "describe");
const Imported allocate_array("restride._dpnp", "allocate");

class DpnpKind final : public Kind {
 public:
  // usm_ndarray moved from dpctl to dpnp in 2026.
  bool recognises(nb::handle object) const override {
    return is_instance_of(object, "dpnp", "ndarray") ||
           is_instance_of(object, "dpnp.tensor", "usm_ndarray") ||
           is_instance_of(object, "dpctl.tensor", "usm_ndarray");
  }

  void read(Operand& operand, View& view, Access, Label label) const override {
    read_described(describe, operand, view, label);
  }

  void allocate(std::span<Fresh> results, Stream stream) const override {
    for (Fresh& fresh : results) {
      const Layout& layout = *fresh.layout;
      const nb::object made = allocate_array(
          fresh.like->object, to_tuple(layout.shape), to_tuple(layout.byte_strides),
          concat(layout.element).c_str(), reinterpret_cast<uintptr_t>(stream), fresh.zeroed);
      if (made.is_none()) {
        fail(ErrorCode::type, "dpnp has no ", layout.element, " on ", fresh.device);
      }
      fresh.object = made[0];
      fresh.data = reinterpret_cast<void*>(nb::cast<uintptr_t>(made[1]));
    }
  }
};

constexpr DpnpKind kind;

}  // namespace

const Kind& dpnp_kind() { return kind; }

}  // namespace restride::python
