#include "status.h"

#include <cstdio>
#include <cstring>
#include <exception>
#include <iterator>
#include <new>
#include <string_view>

#include "restride/error.h"

namespace restride::c {
namespace {

// Of a fixed size, since "no memory" must be recorded without any. It holds two shapes of rank 64.
using Text = char[2048];

struct LastError {
  // Where the text names a source, a destination, a block or a group.
  struct Place {
    size_t begin;
    size_t end;
    size_t index;
    const char* list;
  };

  Text text;
  size_t cause;  // Where the text goes on after the function's name.
  Place places[8];
  size_t place_count;
  Text reworded;
};
thread_local LastError last;

void find_places(const Error& error) noexcept {
  size_t at = last.cause;
  for (const Error::Part& part : error.parts()) {
    const auto* const mention = std::get_if<Error::Mention>(&part);
    if (mention == nullptr) {
      at += std::get_if<std::string>(&part)->size();
      continue;
    }
    const size_t name_end = at + mention->list.size();
    at += std::snprintf(nullptr, 0, "%s[%zu]", mention->list.c_str(), mention->index);
    if (at > std::strlen(last.text) || last.place_count == std::size(last.places)) return;
    for (const char* const list : {"src", "dst", "blocks", "groups"}) {
      if (!mention->list.ends_with(list)) continue;
      last.places[last.place_count++] = {name_end - std::strlen(list), at, mention->index, list};
    }
  }
}

restride_status status_of(ErrorCode code) noexcept {
  switch (code) {
    case ErrorCode::axis:
      return RESTRIDE_ERROR_AXIS;
    case ErrorCode::value:
      return RESTRIDE_ERROR_VALUE;
    case ErrorCode::type:
      return RESTRIDE_ERROR_TYPE;
    case ErrorCode::memory:
      return RESTRIDE_ERROR_MEMORY;
    case ErrorCode::device:
      return RESTRIDE_ERROR_DEVICE;
  }
  return RESTRIDE_ERROR_INTERNAL;
}

}  // namespace

restride_status record_exception(const char* function) noexcept {
  const auto record = [function](restride_status status, const char* why) {
    std::snprintf(last.text, sizeof last.text, "%s: %s", function, why);
    last.cause = std::strlen(function) + 2;
    last.place_count = 0;
    return status;
  };
  try {
    throw;
  } catch (const Error& error) {
    const restride_status status = record(status_of(error.code()), error.what());
    find_places(error);
    return status;
  } catch (const std::bad_alloc&) {
    return record(RESTRIDE_ERROR_MEMORY, "no memory");
  } catch (const std::exception& error) {
    return record(RESTRIDE_ERROR_INTERNAL, error.what());
  } catch (...) {
    return record(RESTRIDE_ERROR_INTERNAL, "an unknown failure");
  }
}

}  // namespace restride::c

const char* restride_last_error() { return restride::c::last.text; }

const char* restride_last_error_cause(const char* srcs, const char* dsts, size_t first_index) {
  using std::string_view_literals::operator""sv;
  auto& last = restride::c::last;
  size_t from = last.cause, used = 0;
  for (size_t i = 0; i < last.place_count; ++i) {
    const auto& [begin, end, index, list] = last.places[i];
    const char* const given = list == "dst"sv ? dsts : list == "src"sv ? srcs : nullptr;
    used += std::snprintf(last.reworded + used, sizeof last.reworded - used, "%.*s%s[%zu]",
                          static_cast<int>(begin - from), last.text + from,
                          given != nullptr ? given : list, first_index + index);
    if (used >= sizeof last.reworded) return last.reworded;
    from = end;
  }
  std::snprintf(last.reworded + used, sizeof last.reworded - used, "%s", last.text + from);
  return last.reworded;
}
