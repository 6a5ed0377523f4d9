// CuPy's arrays. What is CuPy's own lives in restride/_cupy.py.
#include "kinds/described.h"
#include "kinds/numpy.h"

namespace restride::python {
namespace {

const Imported describe("restride._cupy", "describe");
const Imported allocate_array("restride._cupy", "allocate");
const Imported stream_of("restride._cupy", "current_stream");

class CupyKind final : public Kind {
 public:
  bool recognises(nb::handle object) const override {
    return is_instance_of(object, "cupy", "ndarray");
  }

  void read(Operand& operand, View& view, Access, Label label) const override {
    read_described(describe, operand, view, label);
  }

  void allocate(std::span<Fresh> results, Stream stream) const override {
    for (Fresh& fresh : results) {
      const Layout& layout = *fresh.layout;
      if (layout.element.swapped) fail(ErrorCode::type, "CuPy has no ", layout.element);
      fresh.object =
          allocate_array(to_tuple(layout.shape), to_tuple(layout.byte_strides),
                         numpy_dtype_of(layout.element, fresh.like->opaque), fresh.device.index,
                         reinterpret_cast<uintptr_t>(stream), fresh.zeroed);
      fresh.data =
          reinterpret_cast<void*>(nb::cast<uintptr_t>(fresh.object.attr("data").attr("ptr")));
    }
  }

  std::optional<Stream> current_stream(const Operand&, Device device) const override {
    return parse_stream(stream_of(device.index));
  }
};

constexpr CupyKind kind;

}  // namespace

const Kind& cupy_kind() { return kind; }

}  // namespace restride::python
