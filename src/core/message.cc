#include "restride/detail/message.h"

#include <utility>

namespace restride {
namespace {

std::string text_of(const Message& message) {
  std::string text;
  for (const Error::Part& part : message) {
    const auto* const mention = std::get_if<Error::Mention>(&part);
    text += mention != nullptr ? concat(mention->list, '[', mention->index, ']')
                               : std::get<std::string>(part);
  }
  return text;
}

}  // namespace

Error::Error(ErrorCode code, const std::string& message) : Error(code, Message{Part(message)}) {}

Error::Error(ErrorCode code, std::vector<Part> parts)
    : std::runtime_error(text_of(parts)),
      code_(code),
      parts_(std::make_shared<const Message>(std::move(parts))) {}

void append(Message& message, std::string_view words) { message.emplace_back(std::string(words)); }

void append(Message& message, Label label) {
  if (label.list == nullptr) return append(message, "the tensor");
  message.emplace_back(Error::Mention{label.list, label.index});
}

void append(Message& message, const Message& more) {
  message.insert(message.end(), more.begin(), more.end());
}

void append(Message& message, const Error& error) {
  message.insert(message.end(), error.parts().begin(), error.parts().end());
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
