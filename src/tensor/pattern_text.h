// The characters of an einops pattern: cutting them into tokens, and pointing at them in errors.
// Patterns get pasted from papers, chats and slides, so their typographic forms are read too.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "restride/detail/message.h"

namespace restride {

/// A range of bytes in a pattern.
struct Place {
  std::string_view in(std::string_view text) const { return text.substr(begin, end - begin); }

  size_t begin = 0;
  size_t end = 0;
};

struct Token {
  enum Kind : uint8_t { word, ellipsis, open, close, arrow, finish };

  Kind kind;
  Place place;
};

/// Ends with a `finish` token. Throws for a character that has no meaning in a pattern.
std::vector<Token> tokenize(std::string_view text);

/// Throws `complaint`, followed by the pattern with `place` underlined.
[[noreturn]] void fail_at(std::string_view text, Place place, const Message& complaint);

}  // namespace restride
