#include "planned.h"

namespace restride::python {

nb::object to_stored(const Dtype& dtype) {
  const Element& element = dtype.element;
  return nb::make_tuple(to_object(name_of(element.dtype)), element.size, element.swapped,
                        element.conjugated, element.negated,
                        dtype.opaque.is_valid() ? dtype.opaque : nb::none());
}

Dtype parse_stored_dtype(nb::handle stored) {
  const nb::object name = stored[0], opaque = stored[5];
  Element element = utf8_of(name) == name_of(DType::opaque)
                        ? Element::opaque(nb::cast<int32_t>(stored[1]))
                        : dtype_named(utf8_of(name));
  element.swapped = nb::cast<bool>(stored[2]);
  element.conjugated = nb::cast<bool>(stored[3]);
  element.negated = nb::cast<bool>(stored[4]);
  if (!opaque.is_none()) {  // It may be one that we have since learnt to convert.
    const nb::object own = nb::str(opaque).attr("removeprefix")("torch.");
    const DType known = detail::find_dtype(
        [&own](const detail::DTypeFacts& facts) { return facts.name == utf8_of(own); });
    if (known != DType::opaque && size_of(known) == element.size) return {known};
  }
  if (opaque.is_none() == (element.dtype == DType::opaque)) {
    fail(ErrorCode::value, "the stored dtype ", stored, " is damaged");
  }
  return {element, opaque.is_none() ? nb::object() : opaque};
}

}  // namespace restride::python
