#include "tensor/pattern_text.h"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <span>

#include "restride/detail/message.h"

namespace restride {
namespace {

constexpr char32_t malformed = 0xFFFD;

struct Range {
  char32_t first;
  char32_t last;
};

constexpr Range invisible_spaces[] = {
    {0x200B, 0x200F}, {0x202A, 0x202E}, {0x2060, 0x2069}, {0xFEFF, 0xFEFF}};
constexpr Range spaces[] = {{'\t', '\r'},     {' ', ' '},       {0x85, 0x85},     {0xA0, 0xA0},
                            {0x1680, 0x1680}, {0x2000, 0x200A}, {0x2028, 0x2029}, {0x202F, 0x202F},
                            {0x205F, 0x205F}, {0x3000, 0x3000}};
// What may stand in a name: ASCII's letters, digits and underscore, and the blocks of Unicode that
// hold scripts and not punctuation or symbols.
constexpr Range letters[] = {
    {'0', '9'},         {'A', 'Z'},        {'_', '_'},       {'a', 'z'},       {0xAA, 0xAA},
    {0xB5, 0xB5},       {0xBA, 0xBA},      {0xC0, 0xD6},     {0xD8, 0xF6},     {0xF8, 0x167F},
    {0x1681, 0x1FFF},   {0x2070, 0x209F},  {0x2100, 0x214F}, {0x2C00, 0x2DFF}, {0x3005, 0x3007},
    {0x3040, 0xD7FF},   {0xF900, 0xFDFF},  {0xFF21, 0xFF3A}, {0xFF41, 0xFF5A}, {0xFF66, 0xFFDC},
    {0x10000, 0x1EFFF}, {0x20000, 0x3FFFF}};
// What a writer may take for the arrow, or for a part of it.
constexpr Range arrow_like[] = {{'-', '-'},       {'<', '>'},       {0x2010, 0x2015},
                                {0x2190, 0x21FF}, {0x2794, 0x27BF}, {0x27F0, 0x27FF},
                                {0xFF0D, 0xFF0D}};
constexpr Range unprintable[] = {{0, 0x1F}, {0x7F, 0x9F}, {0xAD, 0xAD}, {malformed, malformed}};
// The characters that take two columns of a terminal.
constexpr Range wide[] = {{0x2E80, 0xD7A3}, {0xF900, 0xFAFF}, {0xFF01, 0xFF60}, {0x1F300, 0x3FFFF}};

struct Spelling {
  std::string_view text;
  Token::Kind kind;
};

// Editors turn "->" into an arrow or its hyphen into a dash, and "..." into one character.
constexpr Spelling spellings[] = {
    {"(", Token::open},        {")", Token::close},         {"->", Token::arrow},
    {"...", Token::ellipsis},  {"\uFF08", Token::open},     {"\uFF09", Token::close},
    {"\u2192", Token::arrow},  {"\u27F6", Token::arrow},    {"\u2010>", Token::arrow},
    {"\u2011>", Token::arrow}, {"\u2013>", Token::arrow},   {"\u2014>", Token::arrow},
    {"\u2212>", Token::arrow}, {"\u2026", Token::ellipsis}, {"\u22EF", Token::ellipsis}};

bool is_in(std::span<const Range> ranges, char32_t code) {
  return std::ranges::any_of(ranges, [code](Range r) { return r.first <= code && code <= r.last; });
}

struct Character {
  char32_t code;
  size_t size;
};

// The first character of UTF-8 text that is not empty.
Character decode(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const auto size = static_cast<size_t>(std::countl_one(lead));
  if (size == 0) return {lead, 1};
  if (size == 1 || size > 4 || size > text.size()) return {malformed, 1};
  char32_t code = lead & 0x7F >> size;
  for (size_t i = 1; i < size; ++i) {
    if ((text[i] & 0xC0) != 0x80) return {malformed, 1};
    code = code << 6 | (text[i] & 0x3F);
  }
  constexpr char32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool valid = code >= least[size] && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
  return valid ? Character{code, size} : Character{malformed, 1};
}

std::string complaint_about(char32_t code) {
  if (code == ',') return "axes are separated by spaces, not commas";
  if (code == '.') return "an ellipsis is three dots";
  if (is_in(arrow_like, code)) return "the arrow between the sides is \"->\"";
  if (code == '[' || code == ']' || code == '{' || code == '}' || code == '*') {
    return "axes are grouped by round parentheses, as in (h w)";
  }
  if (code == malformed) return "the pattern is not valid UTF-8";
  // Beyond ASCII, a character may look like another.
  char name[16];
  std::snprintf(name, sizeof name, code > ' ' && code < 0x7F ? "%c" : "U+%04X",
                static_cast<unsigned>(code));
  return concat("the character ", name, " has no meaning in a pattern");
}

}  // namespace

std::vector<Token> tokenize(std::string_view text) {
  std::vector<Token> tokens;
  tokens.reserve(text.size() / 2 + 2);
  for (size_t at = 0; at < text.size();) {
    const std::string_view rest = text.substr(at);
    auto [code, size] = decode(rest);
    if (is_in(spaces, code) || is_in(invisible_spaces, code)) {
      // Only separates.
    } else if (is_in(letters, code)) {
      const bool goes_on =
          !tokens.empty() && tokens.back().kind == Token::word && tokens.back().place.end == at;
      if (!goes_on) tokens.push_back({Token::word, {at, at}});
      tokens.back().place.end += size;
    } else {
      const Spelling* const found = std::ranges::find_if(
          spellings, [rest](const Spelling& each) { return rest.starts_with(each.text); });
      if (found == std::end(spellings))
        fail_at(text, {at, at + size}, message_of(complaint_about(code)));
      size = found->text.size();
      tokens.push_back({found->kind, {at, at + size}});
    }
    at += size;
  }
  tokens.push_back({Token::finish, {text.size(), text.size()}});
  return tokens;
}

void fail_at(std::string_view text, Place place, const Message& complaint) {
  std::string line;
  std::string marks;
  for (size_t at = 0; at < text.size();) {
    const auto [code, size] = decode(text.substr(at));
    // One printable line, whatever the pattern holds, so that the marks stay under their place.
    const bool blank = is_in(spaces, code) || is_in(invisible_spaces, code);
    const std::string_view shown = is_in(unprintable, code) ? "?" : text.substr(at, size);
    line += blank ? " " : shown;
    if (at < place.end) {
      marks.append(!blank && is_in(wide, code) ? 2 : 1, at < place.begin ? ' ' : '^');
    }
    at += size;
  }
  if (place.begin == place.end) marks += '^';
  fail(ErrorCode::value, complaint, "\n    ", line, "\n    ", marks);
}

}  // namespace restride
