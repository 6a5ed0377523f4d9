#include "cpu/settings.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <string>
#include <vector>

#include "cpu/lazy.h"
#include "restride/detail/message.h"

namespace restride::cpu {
namespace {

constinit Lazy<Settings> usual;
std::atomic<const Settings*> in_use = nullptr;

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view space = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(space)));
  return text.substr(0, text.find_last_not_of(space) + 1);
}

size_t index_of(std::string_view word, const std::vector<std::string>& known,
                std::string_view what) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  std::string listed;
  for (size_t i = 0; i < known.size(); ++i) {
    if (std::ranges::equal(trimmed(word), known[i], {}, lower, lower)) return i;
    listed += concat(i == 0 ? "" : ", ", known[i]);
  }
  fail(ErrorCode::value, what, " is '", word, "'; expected one of ", listed);
}

const Kernels* kernels_named(std::string_view name, std::string_view what) {
  std::vector<std::string> names;
  for (const Kernels& table : all_kernels()) names.emplace_back(table.name);
  return &all_kernels()[index_of(name, names, what)];
}

void set(Settings& settings, std::string_view key, std::string_view value) {
  Forcing& forcing = settings.forcing;
  std::vector<std::string> names;
  switch (index_of(key, {"simd", "method", "size", "prefetch", "stores"}, "a key")) {
    case 0:
      settings.kernels = kernels_named(value, key);
      break;
    case 1:
      for (const Method* method : methods()) names.emplace_back(method->name);
      forcing.method = methods()[index_of(value, names, key)];
      break;
    case 2:
      for (size_t size = 0; size < size_count; ++size) names.push_back(std::to_string(size));
      forcing.size = index_of(value, names, key);
      break;
    case 3:
      forcing.prefetch = index_of(value, {"off", "on"}, key) == 1;
      break;
    default:
      forcing.stream = index_of(value, {"cached", "streaming"}, key) == 1;
  }
}

}  // namespace

const Settings& usual_settings() {
  return usual.get([] {
    const char* const name = std::getenv("RESTRIDE_SIMD");
    const bool is_named = name != nullptr && !trimmed(name).empty();
    return Settings{is_named ? kernels_named(name, "RESTRIDE_SIMD") : &all_kernels().front(),
                    &usual_tuning()};
  });
}

const Settings& settings() {
  const Settings* const chosen = in_use;
  return chosen != nullptr ? *chosen : usual_settings();
}

void use_settings(const Settings* settings) { in_use = settings; }

Settings parse_settings(std::string_view text) {
  Settings settings = usual_settings();
  while (!trimmed(text).empty()) {
    const std::string_view pair = text.substr(0, text.find(','));
    text.remove_prefix(std::min(text.size(), pair.size() + 1));
    const std::string_view key = pair.substr(0, pair.find('='));
    set(settings, key, pair.substr(std::min(pair.size(), key.size() + 1)));
  }
  return settings;
}

std::string to_text(const Settings& settings) {
  const auto& [method, size, prefetch, stream] = settings.forcing;
  std::string text = concat("simd=", settings.kernels->name);
  if (method != nullptr) text += concat(",method=", method->name);
  if (size) text += concat(",size=", *size);
  if (prefetch) text += *prefetch ? ",prefetch=on" : ",prefetch=off";
  if (stream) text += *stream ? ",stores=streaming" : ",stores=cached";
  return text;
}

}  // namespace restride::cpu
