#include "core/message.h"

namespace restride {

std::ostream& operator<<(std::ostream& out, Label label) {
  if (label.list == nullptr) return out << "the tensor";
  return out << label.list << '[' << label.index << ']';
}

std::ostream& operator<<(std::ostream& out, const Dims& dims) {
  out << '(';
  for (size_t i = 0; i < dims.size(); ++i) out << (i == 0 ? "" : ", ") << dims[i];
  return out << (dims.size() == 1 ? ",)" : ")");
}

std::ostream& operator<<(std::ostream& out, Element element) {
  if (element.dtype == DType::opaque) return out << "records of " << element.size << " bytes";
  return out << (element.swapped ? "byte-swapped " : "") << name_of(element.dtype);
}

std::ostream& operator<<(std::ostream& out, Device device) { return out << name_of(device); }

}  // namespace restride
